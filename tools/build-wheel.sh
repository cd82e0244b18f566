#!/usr/bin/env bash
# Builds manylinux_2_28 wheels, which need no system package and run with or without a CUDA driver,
# NCCL, MPI and torch. It needs neither root nor Docker: the tools come from conda-forge and PyPI.
#
#   [PYTHON=python3.12] tools/build-wheel.sh [FOLDER]    one wheel, for that version of Python
#   tools/build-wheel.sh --all [FOLDER]                  one for each version, and the sdist
#
# FOLDER is dist/ by default.
#
# A wheel takes 9.1 MB, and about 80 ms to import on a 2-core virtual machine; the import loads
# neither torch nor NumPy. It holds the CUDA 12.9 runtime, libstdc++, protobuf, spdlog, fmt,
# Highway, libpng and simdjson, whose licences are in its THIRD_PARTY_NOTICES.txt.
set -euo pipefail
# shellcheck source=launch/packages.sh
source "$(dirname "$0")/../launch/packages.sh"

all=false folders=()
for argument; do
  case $argument in
    --all) all=true ;;
    -h | --help) sed -n '2,/^[^#]/s/^# \?//p' "$0" && exit ;;
    -*) say "There is no option $argument. Try --help." && exit 2 ;;
    *) folders+=("$argument") ;;
  esac
done
((${#folders[@]} < 2)) || { say "Name one folder, not ${#folders[@]}. Try --help." && exit 2; }
folder=${folders[0]:-$root/dist}

versions=(3.10 3.11 3.12 3.13 3.14)
if ! $all; then
  versions=("$("${PYTHON:-python3}" -c 'import sys; print("%d.%d" % sys.version_info[:2] + sys.abiflags)')")
  if [[ ! ${versions[0]} =~ ^3\.[1-9][0-9]t?$ ]]; then
    say "rankmeter needs Python 3.10 or later, not ${versions[0]}. Set PYTHON, or pass --all."
    exit 2
  fi
fi

# Runs share their tools and their build folder. A file system without locks gives another status.
mkdir -p "$folder" "$cache"
exec 9>"$cache/wheels.lock"
flock --nonblock --conflict-exit-code 3 9 || (($? != 3)) || { say "Waiting for another build" && flock 9; }

# The wheels must not depend on what this shell has loaded. python/toolchain/Use.cmake drops the flags.
unset CC CXX CUDACXX CUDAARCHS CMAKE_PREFIX_PATH CUDAToolkit_ROOT PYTHONPATH
export RANKMETER_TOOLCHAIN=$cache/wheels/toolchain PIP_DISABLE_PIP_VERSION_CHECK=1
export CMAKE_ARGS="-DRANKMETER_CUDA=ON ${CMAKE_ARGS-}"
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(build_jobs)}
if command -v ccache >/dev/null; then
  use_compiler_cache "$root"
  export CMAKE_{CXX,CUDA}_COMPILER_LAUNCHER=ccache
fi
# One folder serves every version, so that the library is compiled once.
export SKBUILD_BUILD_DIR=$root/build/wheel
rm -rf "$SKBUILD_BUILD_DIR"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

mapfile -t packages < <(grep -v '^#' "$root/python/toolchain/packages.txt")
conda_install "$RANKMETER_TOOLCHAIN" "${packages[@]}"

for version in "${versions[@]}"; do
  tools=$cache/wheels/python-$version
  conda_install "$tools" "python=${version%t}" "python_abi=*=*_cp${version/./}" pip
  python=("$tools/bin/python" -I)
  "${python[@]}" -m pip install -q --root-user-action ignore -r "$root/python/toolchain/requirements.txt"
  "${python[@]}" "$root/python/toolchain/notices.py" "$RANKMETER_TOOLCHAIN"

  say "Building the wheel for Python $version"
  export PATH=$tools/bin:$PATH
  "${python[@]}" -m build --wheel --no-isolation --outdir "$scratch/$version" "$root"
  "${python[@]}" -m auditwheel repair --plat "manylinux_2_28_$(uname -m)" --only-plat \
    --wheel-dir "$folder" "$scratch/$version"/*.whl
done
if $all; then "${python[@]}" -m build --sdist --no-isolation --outdir "$folder" "$root"; fi
