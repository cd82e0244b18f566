import os
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    """The pages write to `runs/a`."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def path(tmp_path_factory):
    """A PATH with this Python's programs, and with the build's package as `rankmeter`."""
    command = tmp_path_factory.mktemp("bin") / "rankmeter"
    command.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m rankmeter "$@"\n')
    command.chmod(0o755)
    return f"{command.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
