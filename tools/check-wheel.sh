#!/usr/bin/env bash
# Installs wheels outside the checkout and tests them: what they hold, a job on RHEL 8's glibc and C++
# runtime, and a trainer on two ranks.
#
#   tools/check-wheel.sh            builds one wheel, for the tests' Python, and tests that
#   tools/check-wheel.sh FOLDER     tests what `tools/build-wheel.sh --all FOLDER` has built
set -euo pipefail
# shellcheck source=launch/packages.sh
source "$(dirname "$0")/../launch/packages.sh"

if (($#)) && [[ $# != 1 || ! -f $(printf '%s\n' "$1"/rankmeter-*.whl | head -1) ]]; then
  say "Name one folder that holds rankmeter's wheels, or none to build a wheel."
  exit 2
fi

install_packages "${test_packages[@]}"
install_python
install_data
conda_install "$cache/wheels/rhel-8" sysroot_linux-64=2.28 libstdcxx-ng=8.5 libgcc-ng=8.5
# Other versions than the wheel's.
conda_install "$cache/wheels/others" libprotobuf=3.21 libhwy=1.1 simdjson=3.10 spdlog=1.14 libpng \
  cuda-cuobjdump=12.9

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
(($#)) || PYTHON=$venv/bin/python "$root/tools/build-wheel.sh" "$scratch/dist"
for python in "$cache"/wheels/python-*/bin/python; do
  "$python" -I -m pip install -q --disable-pip-version-check --root-user-action ignore numpy pytest
done

unset PYTHONPATH
RANKMETER_WHEELS=$(realpath "${1:-$scratch/dist}") RANKMETER_WHEEL_TOOLS=$cache/wheels RANKMETER_BIN='' \
  GLOO_SOCKET_IFNAME=lo RES_OPTIONS=attempts:0 OMP_NUM_THREADS=1 \
  "$venv/bin/python" -m pytest -q -p no:cacheprovider --basetemp "$scratch/tests" \
  "$root/tests/end_to_end/wheel"
