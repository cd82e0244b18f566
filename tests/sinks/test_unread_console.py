"""`python train.py 2>&1 | sleep 60`: nothing reads the console, and the job does not care."""

import contextlib
import os
import subprocess
import sys

import pytest
import rankmeter
from sinks.trainer import DEADLINE

REPORTS = """
with rankmeter.Logger(dir, every=1, timeout=3600, preset=sys.argv[2] or None) as log:
    for step in range(1, 3001):
        log.write("loss", 1.0)
        log.step(step)
"""
WARNING = """
rankmeter.Logger(dir).close()
with rankmeter.Logger(dir, every=1, timeout=3600) as log:  # It warns that the folder is in use.
    log.write("loss", 1.0)
    log.step(3000)
"""
RAISE = """
with contextlib.suppress(rankmeter.NonFiniteError):
    with rankmeter.Logger(dir, every=1, timeout=3600, on_nonfinite="raise") as log:
        log.write("loss", float("nan"))
        log.step(3000)
        log.flush(3000)
    sys.exit(1)
"""


@pytest.fixture
def full_pipe():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writer, b"." * 4096)
    os.set_blocking(writer, True)
    yield writer
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize(
    ("script", "preset"),
    [(REPORTS, ""), (REPORTS, "mmf"), (WARNING, ""), (RAISE, "")],
    ids=["reports", "preset", "warning", "raise"],
)
def test_the_job_ends_with_whole_files(tmp_path, full_pipe, script, preset):
    script = f"import contextlib, sys, rankmeter\ndir = sys.argv[1]\n{script}"
    command = [sys.executable, "-c", script, tmp_path, preset]
    subprocess.run(command, stdout=full_pipe, stderr=full_pipe, timeout=DEADLINE, check=True)
    run = rankmeter.read(tmp_path)
    assert (run.step, run.closed) == (3000, True)
    assert os.get_blocking(full_pipe)
