# shellcheck shell=bash
# Sourced by run.sh and bundle.sh.

# shellcheck source=launch/packages.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../launch/packages.sh"

gpu_programs=(gpu_probe cuda_tests_real contract_tests_real gpu_benchmarks)

install_python_tools() {
  make_venv
  "$venv/bin/python" -c 'import nanobind, pytest' 2>/dev/null && return
  say "Installing from PyPI into $venv: nanobind pytest"
  "$venv/bin/python" -m pip install -q --disable-pip-version-check nanobind pytest
}

# copy_pytest FOLDER: it is pure Python, so one copy serves the Python that runs the checks too.
copy_pytest() {
  local packages name parts=(_pytest py.py)
  install_python_tools
  packages=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  for name in pytest pluggy iniconfig packaging pygments; do
    parts+=("$name" "$(basename "$packages/$name"-*.dist-info)")
  done
  copy_sources "$packages" "$1" "${parts[@]}"
  # pytest colours only Python and diffs, and the other languages take 4 MB.
  find "$1/pygments/lexers" -type f ! -name __init__.py ! -name _mapping.py ! -name python.py \
    ! -name diff.py -delete
}

# copy_sources FROM TO PATH...: follows links, and leaves compiled Python out.
copy_sources() {
  mkdir -p "$2"
  tar -C "$1" --dereference --exclude __pycache__ -c "${@:3}" | tar -C "$2" -x
}

# build_gpu_programs PYTHON: sets $build to a folder whose bin/ holds those programs, and whose
# python/ holds the package for that Python.
build_gpu_programs() {
  install_packages "${test_packages[@]}"
  install_cuda
  install_python_tools
  use_compiler_cache "$root"
  build=$root/build/gpu-$("$1" -c 'import sys; print(sys.implementation.cache_tag)')
  # The flags are those of tests/run.sh, so that the two share the compiler's cache.
  local settings=(-DRANKMETER_{CUDA,MPI,PYTHON,TESTS,BENCHMARKS,WERROR}"=ON"
    -DCMAKE_CXX_FLAGS_RELEASE=-O2 -DPython_EXECUTABLE="$("$1" -c 'import sys; print(sys.executable)')"
    -Dnanobind_DIR="$("$venv/bin/python" -m nanobind --cmake_dir)")
  if command -v ccache >/dev/null; then settings+=(-DCMAKE_{CXX,CUDA}_COMPILER_LAUNCHER"=ccache"); fi
  configure_build "$build" -S "$root" -G Ninja --log-level=WARNING "${settings[@]}" >&2
  cmake --build "$build" --parallel "$(build_jobs)" --target "${gpu_programs[@]}" rankmeter_python >&2
}
