#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests.
#
#   tests/run.sh [CTEST_ARGUMENT...]                                       all of them
#   tests/run.sh --folder FOLDER [CTEST_ARGUMENT...]                       one folder's quick ones
#   tests/run.sh --sanitize address,undefined|thread [CTEST_ARGUMENT...]
#
# The status is CTest's 8 if a test fails, and another if the tests could not be built.
#
# A test's label, as in `-L torch_cuda`, is the name of its folder. The builds are the presets of
# CMakePresets.json; warnings are errors, and all but `release` have assertions on. All tests build
# in build/test. --folder builds only what it needs in build/dev (up to 1.5 GB), unless its tests
# run whole jobs, and leaves out the label `slow`. --sanitize runs the label `sanitize`.
#
# Wall times on a virtual machine with 2 cores, from a new clone and an empty cache:
#
#   tests/run.sh                            37 min, 22 of them to test; the aim is 35
#   ASan and UBSan; TSan                    15 min; 12 min, with their builds
#   tools/lint.sh                           24 min
#   tools/check-wheel.sh                    about 10 min, and 1 once compiled
#   .ci/run, as their sum                   98 min; the aim is 70
#   --folder, after an edit to one source   2 to 17 s; the aim is 30
#     to a header of most of the core       12 to 20 s; the aim is 30
#     to a header of all the CUDA side      33 to 42 s
#
# The scripts install only what is missing, and say so first. RANKMETER_CONDA=1 takes the tools from
# conda-forge even on Debian, which needs glibc 2.28. RANKMETER_CONDA=0 forbids that: the scripts
# then list what they need, and try the build. With conda-forge they ignore the compiler, MPI and
# Python of a loaded module or an active environment, but use the machine's nvcc if it is 12.0 or
# later and has its own headers. To run ctest, cmake or launch/mpirun.sh by hand with the same
# tools:
#
#   source launch/packages.sh && use_conda && install_data
#
# $XDG_CACHE_HOME/rankmeter, by default ~/.cache/rankmeter, serves every clone and can be deleted:
#
#   venv                           the Python packages of tests/requirements.txt
#   conda, conda-lint, conda-venv  conda-forge's packages, and the venv that goes with them
#   fashion-mnist                  the data, with conda-forge; FASHION_MNIST names a copy of yours
#   cuda-13.0, nccl-2.28           NVIDIA's wheels, if the machine has no nvcc or no nccl.h
#   neighbours                     other versions of spdlog, fmt and protobuf, as a trainer has
#   ccache, tidy, mypy             compiled objects, and the linters' results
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
  install_olmo_core || true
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
