"""Runs suite.sh with small programs on the emulator, in place of those for real hardware."""

import os
import re
import subprocess
from pathlib import Path

from launching import BIN

SUITE = Path(__file__).with_name("suite.sh")
SAMPLE = f'exec "{BIN}/gpu_sample_emulated" "$@"'


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def write_programs(folder):
    script(folder / "gpu_probe", f'exec "{BIN}/gpu_probe_emulated"')
    script(folder / "gpu_benchmarks", f'exec "{BIN}/gpu_benchmarks_emulated" --quick')
    script(folder / "cuda_tests_real", SAMPLE)
    script(folder / "contract_tests_real", SAMPLE)


def run_suite(folder, gpus, **settings):
    """The programs are in `folder`, and the logs go to its `logs`."""
    environment = os.environ | {
        "RANKMETER_EMULATOR_DEVICES": str(gpus),
        "RANKMETER_GPU_SECONDS": "3600",
        "COMPUTE_SANITIZER": str(folder / "checker"),
    }
    return subprocess.run(
        [SUITE, folder, os.environ["PYTHONPATH"], "logs"],
        cwd=folder,
        env=environment | settings,
        capture_output=True,
        text=True,
        check=False,
    )


def table(result):
    return [re.split(r"\s{2,}", line.strip()) for line in result.stdout.splitlines()]
