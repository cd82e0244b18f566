#!/usr/bin/env bash
# Packs what tests/gpu/run.sh runs into a folder that can be moved to an offline GPU machine, and
# started there by DIR/run.sh. It holds all but the driver, NCCL, Python and torch. See
# docs/contributing/testing.md.
#
#   [PYTHON=python3.12] tests/gpu/bundle.sh DIR      # the version that the GPU machine has
#
# It needs Debian 12's packages, and no GPU. The folder holds the programs, Open MPI, their
# libraries down to the C library, the Python package, its checks and pytest. It must stay under 60
# MB. check_bundle.sh tries it on a bare system; CTest only checks which libraries it loads.
#
# The GPU machine needs the same architecture, bash, coreutils, a driver for the build's version of
# CUDA, and NCCL. The checks under torch need Python 3.12 with torch, on a system as new as Ubuntu
# 22.04, and mode="reduce-overhead" needs a C compiler and Python's headers for Triton. For another
# Python from 3.11 on, name one in PYTHON. Without it this takes python3.12, or fetches one with
# micromamba.
set -euo pipefail
# shellcheck source=tests/gpu/build.sh
source "$(dirname "$0")/build.sh"

if (($# != 1)) || [[ $1 == -* || -f $1 || -n $(ls -A "$1" 2>/dev/null) ]]; then
  say "usage: tests/gpu/bundle.sh DIR, where DIR is new or empty"
  exit 2
fi
install_packages "${test_packages[@]}"
if on_conda; then
  say "A bundle is packed from Debian 12's packages, and they are not installed or not in use here."
  exit 2
fi
bundle=$1
limit_bytes=60000000

# The plug-ins that Open MPI needs on one machine. The others would bring the libraries of every
# kind of network.
components=(allocator_basic allocator_bucket bml_r2 btl_self btl_vader coll_basic coll_inter
  coll_libnbc coll_self coll_tuned errmgr_default_app errmgr_default_hnp ess_hnp ess_pmi
  grpcomm_direct iof_hnp odls_default oob_tcp plm_isolated pmix_ext3x pml_ob1 reachable_weighted
  regx_fwd rmaps_round_robin rml_oob routed_direct routed_radix schizo_ompi schizo_orte shmem_mmap
  state_app state_hnp)
# The driver and NCCL need these, which must be of the same C library as the rest.
c_library_parts=(libdl.so.2 libpthread.so.0 librt.so.1)

mpi_folder() { ompi_info --path "$1" --parsable | cut -d: -f3-; }

# libraries_of FILE...: the paths of all that they load, but the loader.
libraries_of() { ldd "$@" | sed -n 's/.* => \(\/.*\) (0x.*/\1/p' | sort -u; }

# Sets $PYTHON to a Python 3.12: the machine's, or else conda-forge's.
find_python() {
  PYTHON=python3.12
  "$PYTHON" -c '' 2>/dev/null && return
  PYTHON=$cache/python-3.12/bin/python
  [[ -x $PYTHON ]] && return
  if ! command -v micromamba >/dev/null; then
    say "There is no python3.12, and no micromamba to fetch one. Set PYTHON to an interpreter of" \
      "the GPU machine's version, with its headers."
    exit 1
  fi
  say "Installing from conda-forge into $cache/python-3.12: python=3.12"
  micromamba create --quiet --yes --prefix "$cache/python-3.12" --channel conda-forge python=3.12
}

# The extension runs in the machine's Python, and so with the machine's C and C++ libraries.
pack_python() {
  local own
  copy_sources "$build/python" "$bundle/python" rankmeter
  copy_pytest "$bundle/python"
  copy_sources "$root" "$bundle" pytest.ini \
    tests/{gpu/suite.sh,launching.py,python/{definitions,recording,watched}.py,end_to_end/torch_cuda}
  local extension=("$bundle"/python/rankmeter/_core.*.so)
  mapfile -t own < <(libraries_of "${extension[@]}" | grep -Ev '/lib(c|m|stdc\+\+|gcc_s)\.so')
  install -Dt "$bundle/python/rankmeter.libs" "${own[@]}"
  strip "${extension[@]}"
  # shellcheck disable=SC2016  # The loader expands it.
  patchelf --force-rpath --set-rpath '$ORIGIN/../rankmeter.libs' "${extension[@]}"
}

build=${RANKMETER_BUILD-}
if [[ -z $build ]]; then
  [[ -n ${PYTHON-} ]] || find_python
  build_gpu_programs "$PYTHON"
fi
programs=("${gpu_programs[@]/#/$build/bin/}" "$(command -v mpiexec)")
plugin_folder=$(mpi_folder pkglibdir)
plugins=("${components[@]/#/$plugin_folder/mca_}")
plugins=("${plugins[@]/%/.so}")
mapfile -t libraries < <(libraries_of "${programs[@]}" "${plugins[@]}")
loader=$(realpath "$(patchelf --print-interpreter "${programs[0]}")")

mkdir -p "$bundle"/{bin,lib/{openmpi,hwloc},share}
install -t "$bundle/bin" --strip "${programs[@]}"
install -t "$bundle/lib" "${libraries[@]}" "${c_library_parts[@]/#/${loader%/*}/}"
install -t "$bundle/lib/openmpi" "${plugins[@]}"
install "$loader" "$bundle/lib/ld.so"
cp -rL "$(mpi_folder pkgdatadir)" "$bundle/share/openmpi"
install "$root/tests/gpu/bundle_run.sh" "$bundle/run.sh"
pack_python

# A program's RPATH comes before LD_LIBRARY_PATH, and serves each library that has no path itself.
for library in "$bundle"/lib/{lib*,openmpi/*}; do
  [[ -z $(patchelf --print-rpath "$library") ]] || patchelf --remove-rpath "$library"
done
for program in "$bundle"/bin/*; do
  for part in "${c_library_parts[@]}"; do patchelf --add-needed "$part" "$program"; done
  # shellcheck disable=SC2016  # The loader expands it.
  patchelf --force-rpath --set-rpath '$ORIGIN/../lib' "$program"
  patchelf --set-interpreter ./ld.so "$program"
done

bytes=$(du -sb "$bundle" | cut -f1)
if ((bytes >= limit_bytes)); then
  say "The bundle has $bytes bytes, and must have under $limit_bytes."
  exit 1
fi
say "Packed $((bytes / 1000000)) MB. Copy $bundle to the GPU machine, and start its run.sh."
