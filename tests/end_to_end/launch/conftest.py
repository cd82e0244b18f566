import os
import sys
from pathlib import Path

import pytest
from launching import ROOT, run


class Fakes:
    """Stand-ins for commands, which come first on `path` and record how they are called."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder
        self.path = f"{folder}:{Path(sys.executable).parent}:{os.environ['PATH']}"

    def add(self, name, body=""):
        script = self.folder / name
        script.write_text(f'#!/bin/bash\necho "$*" >>"$0.calls"\n{body}\n')
        script.chmod(0o755)

    def calls(self, name):
        record = self.folder / f"{name}.calls"
        return record.read_text().splitlines() if record.exists() else []

    def bash(self, script, **options):
        """The output of a script that has sourced the installer."""
        command = ["bash", "-euo", "pipefail", "-c", f'source "$0"; {script}']
        return run(*command, ROOT / "launch/packages.sh", **{"PATH": self.path, **options})


@pytest.fixture
def fakes(tmp_path):
    return Fakes(tmp_path / "fakes")


@pytest.fixture
def debian(fakes, tmp_path, monkeypatch):
    """Root on a system with no network and an empty cache. Only the package `here` is installed."""
    fakes.add("dpkg-query", "[[ ${*: -1} == here ]] && echo installed")
    fakes.add("apt-get")
    fakes.add("sudo", '[[ $1 == -n ]] || exec "$@"')
    fakes.add("id", "echo 0")
    fakes.add("micromamba", 'until [[ $1 == --prefix ]]; do shift; done; mkdir -p "$2/bin"')
    fakes.add("curl", "exit 6")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("RANKMETER_CONDA", "")
    return fakes
