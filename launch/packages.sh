# shellcheck shell=bash
# The installer that launch/demo.sh, tests/run.sh and tools/lint.sh source. Each function says what
# it is about to install, and installs only what is missing.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/rankmeter
venv=$cache/venv

library_packages=(g++ cmake ninja-build libfmt-dev libspdlog-dev libhwy-dev libpng-dev
  libprotobuf-dev protobuf-compiler)
python_packages=(python3-dev python3-venv libsimdjson-dev)
demo_packages=("${library_packages[@]}" libopenmpi-dev openmpi-bin libcli11-dev zlib1g-dev
  dataset-fashion-mnist)
# shellcheck disable=SC2034  # For the scripts that source this one.
test_packages=("${demo_packages[@]}" "${python_packages[@]}" git ccache mold patchelf libgtest-dev
  locales libgmock-dev librapidcheck-dev libbenchmark-dev libboost-context-dev nlohmann-json3-dev
  iproute2 util-linux mount hostname)
# shellcheck disable=SC2034
lint_packages=(git clang-format-19 clang-tidy-19 shellcheck python3-venv)

nvcc_wheels=(nvidia-cuda-nvcc==13.0.88 nvidia-cuda-crt==13.0.88 nvidia-nvvm==13.0.88
  nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85 nvidia-cuda-culibos==13.0.85)
nccl_wheel=nvidia-nccl-cu13==2.28.9

say() { printf 'rankmeter: %s\n' "$*" >&2; }

# shellcheck source=launch/conda.sh
source "$root/launch/conda.sh"

is_debian_12() { grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release; }

# install_packages PACKAGE...: on another system than Debian 12 it lists them, and the build then
# names any that it cannot find.
install_packages() {
  if ! is_debian_12; then
    say "This is not Debian 12, so no system package is installed. You need the equivalents of: $*"
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  if (($(id -u) != 0)); then
    if ! command -v sudo >/dev/null; then
      say "There is no sudo here. As root, run: apt-get install ${missing[*]}"
      return 1
    fi
    as_root=(sudo)
  fi
  say "Installing with apt-get: ${missing[*]}"
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=600)
  "${apt[@]}" update || say "apt-get update failed; trying with the lists that are here."
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
}

make_venv() {
  [[ -x $venv/bin/pip ]] && "$venv/bin/python" -c '' && return
  install_packages python3-venv
  say "Making a Python environment in $venv"
  python3 -m venv --clear "$venv"
}

# Brings $venv up to tests/requirements.txt.
install_python() {
  local wanted=$root/tests/requirements.txt
  make_venv
  cmp -s "$wanted" "$venv/requirements.txt" && return
  say "Installing from PyPI into $venv, unless there already:" \
    "$(grep -v '^#' "$wanted" | paste -sd ' ')"
  "$venv/bin/python" -m pip install -q --disable-pip-version-check -r "$wanted"
  cp "$wanted" "$venv/requirements.txt"
}

# unpack_wheels FOLDER WHEEL...: the folder appears only once it is complete.
unpack_wheels() {
  local folder=$1
  shift
  [[ -d $folder ]] && return
  make_venv
  say "Installing from PyPI into $folder: $*"
  rm -rf "$folder.part"
  "$venv/bin/python" -m pip install -q --disable-pip-version-check --no-deps \
    --target "$folder.part" "$@"
  mv "$folder.part" "$folder"
}

find_nvcc() { command -v "${CUDACXX:-nvcc}" || command -v /usr/local/cuda/bin/nvcc; }

# Lets CMake find nvcc and nccl.h: the machine's own, or else NVIDIA's wheels.
install_cuda() {
  local nvcc toolkit
  if ! nvcc=$(find_nvcc); then
    unpack_wheels "$cache/cuda-13.0" "${nvcc_wheels[@]}"
    toolkit=$cache/cuda-13.0/nvidia/cu13
    # Wheels hold no links, and nvcc and CMake look for these two.
    ln -sfn lib "$toolkit/lib64"
    ln -sf libcudart.so.13 "$toolkit/lib/libcudart.so"
    nvcc=$toolkit/bin/nvcc
    export CUDAToolkit_ROOT=$toolkit
  fi
  export CUDACXX=$nvcc
  PATH=$PATH:${nvcc%/*}

  if [[ ! -f ${nvcc%/*}/../include/nccl.h && ! -f /usr/include/nccl.h ]]; then
    unpack_wheels "$cache/nccl-2.28" "$nccl_wheel"
    local nccl=$cache/nccl-2.28/nvidia/nccl
    export CMAKE_INCLUDE_PATH=$nccl/include${CMAKE_INCLUDE_PATH:+:$CMAKE_INCLUDE_PATH}
    # shellcheck disable=SC2034  # For a program without torch, whose own NCCL this would shadow.
    fetched_nccl=$nccl/lib
  fi
}

# use_compiler_cache SOURCE_FOLDER: paths reach the cache relative to it, so every copy is served.
use_compiler_cache() { export CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$1 CCACHE_NOHASHDIR=1; }

# As many compilers as there are cores, and as fit in memory at 2 GiB each.
build_jobs() {
  local cores fit
  cores=$(OMP_NUM_THREADS='' nproc)
  fit=$(awk '/^MemTotal/ { print int($2 / 2^21) }' /proc/meminfo)
  echo $((fit < 1 ? 1 : fit < cores ? fit : cores))
}
