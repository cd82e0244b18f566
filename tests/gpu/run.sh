#!/usr/bin/env bash
# Installs what is missing, builds, and runs the CUDA tests, the checks under torch and the
# benchmarks on real hardware. Without a GPU it fails. See docs/testing-cuda.md.
#
#   [PYTHON=python-with-torch] tests/gpu/run.sh [LOG_FOLDER]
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
