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

# RHEL 8's python3 is too old for py-rattler, and often has a newer one beside it.
fetch_micromamba() {
  "$(type -P python3.{14..8} python3 | head -1)" -m venv --clear "$1/venv" &&
    "$1/venv/bin/python" -m pip install -q --disable-pip-version-check --only-binary :all: py-rattler &&
    "$1/venv/bin/python" - "$1" <<'END'
import asyncio, os, sys, rattler
machine = rattler.VirtualPackage.detect()
packages = asyncio.run(rattler.solve(["conda-forge"], ["micromamba"], virtual_packages=machine))
asyncio.run(rattler.install(packages, sys.argv[1], show_progress=False))
os._exit(0)  # With py-rattler loaded, Python's own exit now and then crashes.
END
}

# conda_install FOLDER PACKAGE...: makes an environment of these, unless the folder is one already.
conda_install() {
  local folder=$1 conda log
  shift
  [[ -f $folder/packages.txt && $(<"$folder/packages.txt") == "$*" ]] && return
  conda=$(find_conda) || return
  say "Installing from conda-forge into $folder: $*"
  rm -rf "$folder"
  # micromamba's --quiet would hide its errors too.
  if ! log=$("$conda" create --yes --prefix "$folder" --override-channels --channel conda-forge "$@" 2>&1); then
    say "That failed:"$'\n'"$log"
    return 1
  fi
  echo "$*" >"$folder/packages.txt"
}
