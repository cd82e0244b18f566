#!/usr/bin/env bash
# Runs rankmeter's GPU tests and benchmarks from this folder, which tests/gpu/bundle.sh made. The
# machine needs bash, coreutils, NVIDIA's driver, NCCL, and torch in the bundle's version of Python.
#
#   [PYTHON=python3] run.sh [LOG_FOLDER]
set -euo pipefail
bundle=$(dirname "$(realpath "$0")")

# The programs bring their own C library. They name its loader by a path relative to the current
# folder, which is the only way for an ELF file to find one that moves with it.
export RANKMETER_LOADER=$bundle/lib/ld.so

export OPAL_PREFIX=$bundle OPAL_SYSCONFDIR=$bundle/share OPAL_PKGDATADIR=$bundle/share/openmpi
export OMPI_MCA_mca_base_component_path=$bundle/lib/openmpi
# No plug-in of the machine's own PMIx or hwloc may be loaded.
export PMIX_MCA_mca_base_component_disable_dlopen=1 HWLOC_PLUGINS_PATH=$bundle/lib/hwloc
export MPIEXEC=$bundle/bin/mpiexec
exec "$BASH" "$bundle/tests/gpu/suite.sh" "$bundle/bin" "$bundle/python" "$@"
