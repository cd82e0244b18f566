import os
import sys
from pathlib import Path

import pytest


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


@pytest.fixture
def fakes(tmp_path):
    return Fakes(tmp_path / "fakes")
