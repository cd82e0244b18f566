# shellcheck shell=bash
# Installs from conda-forge, which needs no root and serves every distribution. packages.sh sources it.

# Prints the machine's micromamba, mamba or conda, which knows the site's mirrors, or else fetches one.
find_conda() {
  local folder=${cache:?}/micromamba
  type -P micromamba || type -P mamba || type -P conda || type -P "$folder/bin/micromamba" && return
  say "Installing micromamba from conda-forge into $folder, with py-rattler from PyPI"
  if ! fetch_micromamba "$folder" >&2; then
    say "That failed. Put micromamba, mamba or conda on the PATH; a cluster often has a module for one."
    return 1
  fi
  echo "$folder/bin/micromamba"
}

fetch_micromamba() {
  python3 -m venv --clear "$1/venv" &&
    "$1/venv/bin/python" -m pip install -q --disable-pip-version-check --only-binary :all: py-rattler &&
    "$1/venv/bin/python" - "$1" <<'END'
import asyncio, sys, rattler
machine = rattler.VirtualPackage.detect()
packages = asyncio.run(rattler.solve(["conda-forge"], ["micromamba"], virtual_packages=machine))
asyncio.run(rattler.install(packages, sys.argv[1], show_progress=False))
END
}

# conda_install FOLDER PACKAGE...: makes an environment of these, unless the folder is one already.
conda_install() {
  local folder=$1 conda
  shift
  [[ -f $folder/packages.txt && $(<"$folder/packages.txt") == "$*" ]] && return
  conda=$(find_conda) || return
  say "Installing from conda-forge into $folder: $*"
  rm -rf "$folder"
  "$conda" create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@" >&2 &&
    echo "$*" >"$folder/packages.txt"
}
