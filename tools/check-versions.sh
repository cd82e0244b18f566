#!/usr/bin/env bash
# Runs the Python tests at both ends of the versions that we support, and prints what it tried.
# It needs no root. CI does not run it: a row takes half an hour of one core, and 7 GB of the cache.
#
#   tools/check-versions.sh [oldest|newest|TORCH_VERSION] [CTEST_ARGUMENT...]
#
# A version such as 2.10 tests that torch on Python 3.12. Such rows share one folder of the cache.
# They take the oldest transformers, since the newest needs a recent torch.
# PYTEST_ADDOPTS reaches pytest.
#
# The oldest row leaves out 36 of about 1,500 tests, which need something that torch 2.4 lacks. Its
# jobs of several ranks also leave out FSDP2, torch's pipeline schedules and DDP's cuts in a watched
# graph. Accelerate 1.0.0 has been run once by itself.
set -euo pipefail
# shellcheck source=launch/packages.sh
source "$(dirname "$0")/../launch/packages.sh"
cd "$root"

# The first releases that pyproject.toml's extras allow together, and a NumPy and a TensorBoard of
# their day. transformers 4.57.0 was withdrawn.
oldest=(torch==2.4.0 accelerate==1.3.0 lightning==2.5.0 pytorch-lightning==2.5.0 mlflow==2.20.0
  pandas==1.5.0 transformers==4.57.1 wandb==0.19.0 'numpy<2' tensorboard==2.17.0 moviepy==1.0.3)
tests='^(python\.|transports\.(python|meeting|launchers)|compatibility\.(pickles|stored_run))'

mapfile -t packages < <(sed '/^#/d; s/==.*//' tests/requirements.txt)
name=${1-}
case $name in
  oldest) version=3.10 packages+=("${oldest[@]}") ;;
  2.[0-9]*) version=3.12 name=between packages+=("torch==$1.*" transformers==4.57.1) ;;
  newest) version=3.14 packages=(-r tests/requirements.txt) ;;
  -h | --help) sed -n '2,/^[^#]/s/^# \?//p' tools/check-versions.sh && exit ;;
  [!-]*) say "There is no row $1. Name oldest, newest or a version of torch." && exit 2 ;;
  *)
    status=0
    for row in oldest newest; do tools/check-versions.sh "$row" "$@" || status=$?; done
    exit "$status"
    ;;
esac
python=$cache/versions-$name/bin/python
build=build/versions-$name
shift

install_packages "${test_packages[@]}"
install_cuda
install_data
conda_install "${python%/bin/*}" "python=$version" pip
say "Installing from PyPI for $python, unless there already: ${packages[*]}"
"$python" -m pip install -q --disable-pip-version-check --no-cache-dir "${packages[@]}"

# With the test preset's flags and a folder of the same depth, the library comes from the cache.
use_compiler_cache "$root"
configure_build "$build" --preset test -DPython_EXECUTABLE="$python" \
  -DRANKMETER_{TORCH,EXAMPLES,BENCHMARKS}=OFF -DCMAKE_{CXX,CUDA}_COMPILER_LAUNCHER=ccache >/dev/null
cmake --build "$build" --target tests.python --parallel "$(build_jobs)"

status=0
ctest --test-dir "$build" --tests-regex "$tests" --exclude-regex '^python\.install$' \
  --no-tests=error --output-on-failure --parallel "$(nproc)" "$@" || status=$?

"$python" --version
"$python" -m pip freeze | grep -E "^($(printf '%s|' "${oldest[@]%%[=<]*}"))=="
grep -E ' in [0-9.]+s' "$build/Testing/Temporary/LastTest.log" |
  grep -oE '[0-9]+ (passed|failed|errors?|deselected)' |
  awk '{ tests[$2] += $1 } END { for (outcome in tests) print tests[outcome], outcome }'
exit "$status"
