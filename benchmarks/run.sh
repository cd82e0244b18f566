#!/usr/bin/env bash
# Installs what is missing, builds, and measures rankmeter beside its peers.
#
#   benchmarks/run.sh [--chart FILE] [--quick | --write-docs] [PART...]
#
# docs/performance.md describes the parts. Run it on an idle machine.
set -euo pipefail
# shellcheck source=launch/packages.sh
source "$(dirname "$0")/../launch/packages.sh"

install_packages "${test_packages[@]}"
install_python
install_olmo_core

build=$root/build/benchmarks
use_compiler_cache "$root"
settings=(-DRANKMETER_MPI=ON -DRANKMETER_PYTHON=ON -DRANKMETER_BENCHMARKS=ON
  -DRANKMETER_CUDA=OFF -DPython_EXECUTABLE="$venv/bin/python")
if command -v ccache >/dev/null; then settings+=(-DCMAKE_{CXX,CUDA}_COMPILER_LAUNCHER=ccache); fi
configure_build "$build" -S "$root" -G Ninja --log-level=WARNING "${settings[@]}" >&2
cmake --build "$build" --parallel "$(build_jobs)" >&2

# Open MPI may run as root and with more ranks than cores. All traffic stays on this machine.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
export OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader
export OMPI_MCA_btl_vader_single_copy_mechanism=none OMPI_MCA_oob_tcp_if_include=lo
export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe # These three are for Open MPI 5.
export PRTE_MCA_hwloc_default_binding_policy=none OMPI_MCA_smsc=^cma
export RES_OPTIONS=attempts:0 # torch asks a name server about every connection, even on loopback.
export GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1 RANKMETER_BIN=$build/bin PYTHONPATH=$build/python
exec "$venv/bin/python" "$root/benchmarks/main.py" "$@"
