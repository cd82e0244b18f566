#!/usr/bin/env bash
# Checks the given files and folders, or all that git does not ignore: clang-format and clang-tidy
# for C++, ShellCheck for scripts, ruff for Python, and mypy for the Python package. The layout of
# the whole tree is checked too.
#
#   tools/lint.sh [--quick] [PATH...]
#
# --quick leaves out clang-tidy, which also checks the locks.
# clang-tidy reads the build in $RANKMETER_BUILD, by default the one that tests/run.sh makes.
set -euo pipefail
# shellcheck source=launch/packages.sh
source "$(dirname "$0")/../launch/packages.sh"

quick=false
paths=()
for argument; do
  if [[ $argument == --quick ]]; then
    quick=true
  elif [[ -e $argument ]]; then
    paths+=("$(realpath -- "$argument")")
  else
    say "$argument is no file or folder. Use: tools/lint.sh [--quick] [PATH...]"
    exit 2
  fi
done

install_packages "${lint_packages[@]}"
install_python
if on_conda; then
  # clang-tidy takes the standard headers from the compiler beside it.
  conda_install "$cache/conda-lint" "${conda_compiler[@]}" clang-tools=19 clang-19 shellcheck=0.9
  PATH=$toolchain/bin:$cache/conda-lint/bin:$PATH
fi

build=$(realpath -m "${RANKMETER_BUILD:-$root/build/test}")
cd "$root"
listing=$(git --literal-pathspecs ls-files --cached --others --exclude-standard -- "${paths[@]}")

failed=()
# check NAME PATTERN COMMAND...: runs the command on the files that match, if any do.
check() {
  local name=$1 pattern=$2 file files=()
  shift 2
  while read -r file; do
    if [[ $file =~ $pattern && -f $file ]]; then files+=("$file"); fi
  done <<<"$listing"
  ((${#files[@]})) || return 0
  say "$name on ${#files[@]} files"
  "$@" "${files[@]}" || failed+=("$name")
}

# shellcheck disable=SC2317  # Called through `check`.
tidy() {
  [[ -f $build/compile_commands.json ]] || tests/run.sh --show-only --quiet || return
  if on_conda; then local -x CPLUS_INCLUDE_PATH=$toolchain/include; fi
  "$venv/bin/python" tools/tidy.py --build "$build" --cache "$cache/tidy" --jobs "$(build_jobs)" "$@"
}

# shellcheck disable=SC2317  # The package is checked as a whole, whichever of its files is named.
types() { "$venv/bin/mypy" --strict --cache-dir "$cache/mypy" python/{rankmeter,toolchain}; }

"$venv/bin/python" tools/check_layout.py || failed+=(layout)
check clang-format '\.(c|h|cpp|hpp|cu|cuh)$' clang-format-19 --dry-run --Werror
check shellcheck '\.(sh|sbatch)$|^\.ci/run$' shellcheck --external-sources
check 'ruff format' '\.pyi?$' "$venv/bin/ruff" format --diff --quiet
check 'ruff check' '\.pyi?$' "$venv/bin/ruff" check --quiet
check mypy '^python/.*\.pyi?$' types
$quick || check clang-tidy '\.(cpp|cu)$' tidy

if ((${#failed[@]})); then
  say "Lint failed: ${failed[*]}"
  exit 1
fi
