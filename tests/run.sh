#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests.
#
#   tests/run.sh [CTEST_ARGUMENT...]                                       all of them
#   tests/run.sh --folder FOLDER [CTEST_ARGUMENT...]                       one folder's quick ones
#   tests/run.sh --sanitize address,undefined|thread [CTEST_ARGUMENT...]
#
# The status is CTest's 8 if a test fails, and another if the tests could not be built.
set -euo pipefail
# shellcheck source=launch/packages.sh
source "$(dirname "$0")/../launch/packages.sh"

# part_of PATH: the folder of tests/ that mirrors a file or folder of src/, kernels/ or python/.
part_of() {
  local path=$1
  if [[ -e $path ]]; then
    path=$(realpath --relative-to "$root" "$path")
  elif [[ $path == */* && ! -e $root/$path ]]; then
    return 1
  fi
  case $path in
    kernels/cuda*) path=cuda ;;
    src/comm/c10d*) path=torch ;;
    src/comm/mpi*) path=contract ;;
  esac
  path=${path#src/} && path=${path#tests/} && path=${path#end_to_end/} && path=${path%%/*}
  [[ -f $root/tests/$path/CMakeLists.txt || -f $root/tests/end_to_end/$path/CMakeLists.txt ]] &&
    [[ ! $path =~ ^(|\.+|end_to_end|support)$ ]] && echo "$path"
}

targets=()
case ${1-} in
  --sanitize)
    if [[ ${2-} != address,undefined && ${2-} != thread ]]; then
      say "--sanitize takes address,undefined or thread"
      exit 2
    fi
    preset=${2%,*}
    shift 2
    ;;
  --folder)
    if ! part=$(part_of "${2-}"); then
      say "--folder takes a folder of src/ or tests/, or kernels or python, such as src/window." \
        "For include/ or tests/support, name a folder that uses what you changed."
      exit 2
    fi
    preset=dev
    targets=(--target "tests.$part")
    # Tests of whole jobs may use anything that is built.
    if [[ $part == gpu || ($part != contract && -d $root/tests/end_to_end/$part) ]]; then
      preset="test" targets=()
    fi
    set -- --label-regex "^$part\$" "${@:3}"
    ;;
  *) preset="test" ;;
esac

install_packages "${test_packages[@]}"
install_python
install_cuda
# Without these, only the tests that use them fail.
if [[ $preset == test ]]; then
  install_data || true
  install_neighbours || true
fi

use_compiler_cache "$root"
settings=(-DPython_EXECUTABLE="$venv/bin/python")
if command -v ccache >/dev/null; then settings+=(-DCMAKE_{CXX,CUDA}_COMPILER_LAUNCHER"=ccache"); fi

cd "$root"
# Configuring takes seconds, so the quick build does it only when its settings have changed.
configured=build/$preset/settings.txt
wanted=$(cat CMakePresets.json && echo "${settings[@]}")
if [[ $preset != dev || ! -f $configured || $(<"$configured") != "$wanted" ]]; then
  configure_build "build/$preset" --preset "$preset" "${settings[@]}"
  echo "$wanted" >"$configured"
fi
cmake --build --preset "$preset" "${targets[@]}" --parallel "$(build_jobs)" || exit 1
exec ctest --preset "$preset" --parallel "$(nproc)" "$@"
