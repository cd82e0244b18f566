#!/usr/bin/env bash
# Installs what is missing, builds, and runs the CUDA tests, the checks under torch and the
# benchmarks on real hardware. Without a GPU it fails. See docs/contributing/testing.md.
#
#   [PYTHON=python-with-torch] tests/gpu/run.sh [LOG_FOLDER]
#
# suite.sh lists the steps, with the most telling first. LOG_FOLDER, by default a temporary one,
# gets summary.txt, passed.log, failed.log and latest.log while the run goes on. A missed benchmark
# target shows in the summary and does not fail the run.
#
#   RANKMETER_GPU_SECONDS  the time limit after the build, 510. A step may take a quarter of it.
#                          One that needs more, or finds none left, fails.
#   PYTHON                 a Python with torch; by default that of tests/run.sh
#   COMPUTE_SANITIZER      the memory checker, compute-sanitizer. It runs last, if time is left.
#   RANKMETER_BUILD        a finished build to use, in place of making one
#
# NCCL comes from the loader's path, or else from pip's nvidia-nccl. With fewer GPUs than ranks,
# each rank gets its own NCCL_HOSTID, and NCCL connects them over loopback. NCCL does not support
# that, so it is for tests only, and a flush that is timed on one GPU says little about NCCL.
set -euo pipefail
# shellcheck source=tests/gpu/build.sh
source "$(dirname "$0")/build.sh"

if [[ -z ${PYTHON-} ]]; then
  install_packages "${test_packages[@]}"
  install_python
  export PYTHON=$venv/bin/python
fi
build=${RANKMETER_BUILD-}
[[ -n $build ]] || build_gpu_programs "$PYTHON"
build=$(realpath "$build")
copy_pytest "$build/pytest"
exec "$root/tests/gpu/suite.sh" "$build/bin" "$build/python:$build/pytest" "$@"
