# shellcheck shell=bash
# The installer that launch/demo.sh, tests/run.sh and the other scripts source. Each function says what
# it is about to install, and installs only what is missing.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/rankmeter
venv=$cache/venv
toolchain=$cache/conda
neighbours=$cache/neighbours

# Debian 12's packages.
library_packages=(g++ cmake ninja-build libfmt-dev libspdlog-dev libhwy-dev libpng-dev
  libprotobuf-dev)
python_packages=(python3-dev python3-venv libsimdjson-dev)
demo_packages=("${library_packages[@]}" libopenmpi-dev openmpi-bin libcli11-dev zlib1g-dev
  dataset-fashion-mnist)
# shellcheck disable=SC2034  # For the scripts that source this one.
test_packages=("${demo_packages[@]}" "${python_packages[@]}" git ccache patchelf libgtest-dev
  libgmock-dev librapidcheck-dev libbenchmark-dev libboost-context-dev nlohmann-json3-dev
  protobuf-compiler util-linux mount hostname pkg-config clang-19)
# shellcheck disable=SC2034
lint_packages=(git clang-format-19 clang-tidy-19 shellcheck python3-venv)

# conda-forge's, for the demo and the tests alike. Every nvcc from 12.0 on accepts GCC 12, and with
# that sysroot its programs run on RHEL 8. Older spdlogs bring a fmt of their own.
conda_compiler=(gxx=12 conda-gcc-specs binutils "sysroot_linux-${HOSTTYPE/x86_/}=2.28")
conda_packages=("${conda_compiler[@]}" cmake ninja fmt 'spdlog>=1.15' libhwy libpng libprotobuf
  openmpi=5 cli11 zlib curl python=3.12 simdjson git ccache patchelf gtest gmock rapidcheck
  benchmark libboost-devel nlohmann_json pkg-config clang-19)

nvcc_wheels=(nvidia-cuda-nvcc==13.0.88 nvidia-cuda-crt==13.0.88 nvidia-nvvm==13.0.88
  nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85 nvidia-cuda-culibos==13.0.85)
nccl_wheel=nvidia-nccl-cu13==2.28.9

say() { printf 'rankmeter: %s\n' "$*" >&2; }

# shellcheck source=launch/conda.sh
source "$root/launch/conda.sh"
# shellcheck source=launch/fashion-mnist.sh
source "$root/launch/fashion-mnist.sh"

is_debian_12() { grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release; }

# Only a member of the group sudo is asked for a password. Others would be refused, and reported.
may_use_sudo() {
  sudo -n true 2>/dev/null || { [[ " $(id -nG) " == *" sudo "* ]] && sudo -v; }
}

on_conda() { [[ ${RANKMETER_CONDA-} == 1 ]]; }

# install_packages DEBIAN_PACKAGE...: if some are missing and apt-get cannot install them, all comes
# from conda-forge instead. RANKMETER_CONDA=1 asks for that in any case, and 0 forbids it.
install_packages() {
  case ${RANKMETER_CONDA-} in
    1) use_conda; return ;;
    0 | '') ;;
    *) say "RANKMETER_CONDA is $RANKMETER_CONDA, and takes 1 or 0."; return 2 ;;
  esac
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  (($(id -u) == 0)) || as_root=(sudo)
  if is_debian_12 && { ((${#as_root[@]} == 0)) || may_use_sudo; }; then
    say "Installing with apt-get: ${missing[*]}"
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=600)
    "${apt[@]}" update || say "apt-get update failed; trying with the lists that are here."
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
  elif [[ ${RANKMETER_CONDA-} == 0 ]]; then
    say "Nothing is installed. You need the equivalents of Debian 12's ${missing[*]}"
  else
    use_conda
  fi
}

# From here on this script, and those that it starts, build with $toolchain.
use_conda() {
  [[ $venv == "$toolchain-venv" ]] && return
  conda_install "$toolchain" "${conda_packages[@]}" || return
  venv=$toolchain-venv
  # A loaded module or an active environment sets these for another compiler, MPI or Python.
  # LD_LIBRARY_PATH may be how the driver is found, and the toolchain's own libraries outrank it.
  unset {C,CPP,CXX,LD}FLAGS CPATH {C,CPLUS}_INCLUDE_PATH LIBRARY_PATH GCC_EXEC_PREFIX \
    CMAKE_{ARGS,TOOLCHAIN_FILE,INCLUDE_PATH,LIBRARY_PATH} PKG_CONFIG_PATH CONDA_{PREFIX,BUILD_SYSROOT} \
    NVCC_{PRE,AP}PEND_FLAGS PYTHON{HOME,PATH} {MPI,I_MPI,Boost,BOOST,ZLIB}_ROOT MPI_HOME \
    "${!OMPI_@}" "${!OPAL_@}" "${!PMIX_@}" "${!PRTE_@}"
  export RANKMETER_CONDA=1 PATH=$toolchain/bin:$PATH CMAKE_PREFIX_PATH=$toolchain
  export CC=$toolchain/bin/gcc CXX=$toolchain/bin/g++ CUDAHOSTCXX=$toolchain/bin/g++
}

# configure_build FOLDER CMAKE_ARGUMENT...: CMake remembers the compiler and the libraries, so it
# starts afresh in a folder that another route, or another cache, has configured.
configure_build() {
  local was fresh=()
  was=$(grep -s '^CMAKE_CXX_COMPILER:' "$1/CMakeCache.txt") || true
  if on_conda; then
    [[ ${was#*=} -ef $toolchain/bin/g++ ]] || fresh=(--fresh)
  elif [[ $was == */rankmeter/conda/bin/g++ ]]; then
    fresh=(--fresh)
  fi
  cmake "${fresh[@]}" -B "$@"
}

make_venv() {
  install_packages python3-venv
  [[ -x $venv/bin/pip ]] && "$venv/bin/python" -c '' && return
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

# Other versions of our libraries, as a trainer might have them. conda-forge calls protobuf 25 4.25.
install_neighbours() { conda_install "$neighbours" spdlog=1.14 fmt=11 libprotobuf=4.25.3 zlib; }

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

# A peer in the benchmarks. It asks for an older torch than ours, so it stays out of $venv.
install_olmo_core() {
  unpack_wheels "$cache/olmo-core-3.0" ai2-olmo-core==3.0.0 bettermap==1.3.1 \
    dataclass-extensions==0.5.0 dill==0.4.0 importlib-resources==7.1.0
}

# conda-forge's compiler does not see /usr/include, where a distribution's nvcc has its headers. The
# trial also passes over an nvcc before 12.0, which knows no C++20.
find_nvcc() {
  local nvcc
  nvcc=$(command -v "${CUDACXX:-nvcc}" || command -v /usr/local/cuda/bin/nvcc) || return
  if on_conda; then "$nvcc" -ccbin "$CXX" -std=c++20 -E -x cu /dev/null &>/dev/null || return; fi
  echo "$nvcc"
}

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

  if [[ ! -f ${nvcc%/*}/../include/nccl.h ]] && { on_conda || [[ ! -f /usr/include/nccl.h ]]; }; then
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
