#!/usr/bin/env bash
# Checks the C++ library with conda-forge's newest compilers and current libraries, without root.
#
#   tools/check-dependencies.sh [gcc] [clang]      # GCC with Open MPI, Clang with MPICH, or both
#
# Each builds the library and the Python extension with warnings as errors, runs the tests that bear
# on the dependencies, and runs a user's project on four ranks against an installation. The code is
# unoptimised, unless CMAKE_ARGS=-DCMAKE_CXX_FLAGS_RELEASE=-O2. JOBS limits the compilers.
set -euo pipefail
# shellcheck source=launch/packages.sh
source "$(dirname "$0")/../launch/packages.sh"

declare -A toolchains=([gcc]='gxx openmpi=5' [clang]='clangxx mpich')
declare -A compilers=([gcc]=g++ [clang]=clang++)
libraries=(fmt=12 spdlog=1.17 libprotobuf=6 libhwy=1.4 libpng simdjson cmake=4)
others=(sysroot_linux-64=2.28 ninja zlib gtest gmock rapidcheck libboost-devel python pip)
programs=(sinks_tests scripted_trainer kernels_tests print_buckets contract_tests readback_job)
tests='sinks|sinks.contents|kernels|kernels.numpy|contract.host|readback.host'

check() (
  local row=$1 tools=$cache/dependencies/$1 build=$root/build/dependencies/$1 toolchain extra
  read -ra toolchain <<<"${toolchains[$row]}"
  read -ra extra <<<"${CMAKE_ARGS-}"
  conda_install "$tools" "${toolchain[@]}" "${libraries[@]}" "${others[@]}"
  # conda-forge's spdlog holds fmt back at 12.1. 12.2 has the same soname, and stricter headers.
  compgen -G "$tools/conda-meta/fmt-12.2.*" >/dev/null ||
    "$(find_conda)" install -qy -p "$tools" --override-channels -c conda-forge --no-deps fmt=12.2
  export PATH=$tools/bin:$PATH CXX=$tools/bin/${compilers[$row]}
  export CMAKE_PREFIX_PATH=$tools:$tools/$HOSTTYPE-conda-linux-gnu/sysroot/usr
  export CMAKE_GENERATOR=Ninja CMAKE_BUILD_PARALLEL_LEVEL=${JOBS:-$(build_jobs)}
  python -m pip install -q --disable-pip-version-check --root-user-action ignore \
    -c "$root/tests/requirements.txt" nanobind pillow pytest tensorboard

  # nvcc refuses these compilers, so of the CUDA side they compile what runs on the host.
  cmake -S "$root" -B "$build" -Werror=author -DCMAKE_CXX_FLAGS_RELEASE=-O0 \
    -DRANKMETER_{WERROR,MPI,PYTHON,TESTS}=ON -DRANKMETER_CUDA=OFF \
    -DPython_EXECUTABLE="$tools/bin/python" "${extra[@]}"
  cmake --build "$build" -t rankmeter_{mpi,shared_mpi,python,cuda_host_side} "${programs[@]}"
  ctest --test-dir "$build" --output-on-failure --no-tests=error -R "^($tests)$"

  rm -rf "$build/user"
  cmake --install "$build" --prefix "$build/user/prefix" >/dev/null
  cmake -S "$root/tests/end_to_end/install/project" -B "$build/user" -Werror=author -DPARTS=mpi \
    -Drankmeter_ROOT="$build/user/prefix"
  cmake --build "$build/user"
  cd "$build/user"
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,sm \
    PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe mpiexec -n 4 ./job_mpi
  PYTHONPATH=$root/tests:$build/python python -c '
import pathlib, rankmeter, readers
assert readers.scalars(pathlib.Path("run"))["rank"] == [(1, 1.5)]'

  local package versions=()
  for package in "${toolchain[@]}" "${libraries[@]}" libabseil python; do
    versions+=("$(basename "$tools/conda-meta/${package%=*}"-[0-9]*.json | sed 's/-[^-]*$//')")
  done
  say "$row passed with ${versions[*]}"
)

(($#)) || set -- gcc clang
for row; do
  [[ -n $row && -v toolchains[$row] ]] || { say "usage: $0 [gcc] [clang]" && exit 2; }
done
install_cuda
for row; do check "$row"; done
