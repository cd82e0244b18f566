"""The time and memory of each feature at its usual size, and at ten times that.

Each run is a process of its own, `sizes.py CASE SIZE FOLDER`, which writes TensorBoard and
metrics.jsonl as one rank. It prints its CPU time from making the logger to its closed files, and
how far its resident memory has risen meanwhile.
"""

import json
import os
import re
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import rankmeter
import size_cases
import size_integrations
from timing import Samples

# Each has its usual size, and a tiny one.
CASES = {
    "watched meters": (size_cases.watched_meters, 1_000, 6),
    "`each_step` points a window": (size_cases.each_step_points, 500, 2),
    "steps": (size_cases.long_run, 100_000, 50),
    "`write_each` elements": (size_cases.vector, 1_000, 1),
    "`SummaryWriter` tags": (size_cases.summary_tags, 1_000, 1),
    "compiled writes": (size_integrations.compiled_writes, 100, 1),
    "Lightning names": (size_integrations.lightning_names, 100, 1),
    "transformers steps": (size_integrations.trainer_steps, 1_000, 50),
    "Accelerate names": (size_integrations.accelerate_names, 1_000, 1),
    "W&B meters": (size_integrations.wandb_meters, 1_000, 1),
    "MLflow meters": (size_integrations.mlflow_meters, 1_000, 1),
}
OFFLINE = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_SILENT": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_OFFLINE": "1",
}


def resident_bytes(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def run_case(case: str, size: int, folder: Path) -> None:
    os.environ.update(OFFLINE)
    run = CASES[case][0](size)
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    memory, cpu = resident_bytes("VmRSS"), time.process_time()
    name, points = run(folder)
    figures = {"cpu": time.process_time() - cpu, "memory": resident_bytes("VmHWM") - memory}
    np.testing.assert_equal(len(rankmeter.read(folder).series(name)), points)
    print(json.dumps(figures))


def measure(folder: Path, quick: bool) -> Samples:
    samples: Samples = defaultdict(list)
    for index, (case, (_, usual, tiny)) in enumerate(CASES.items()):
        for size in [tiny] if quick else [usual, 10 * usual]:
            command = [sys.executable, __file__, case, str(size), folder / f"{index}-{size}"]
            output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
            for name, figure in {"size": size, **json.loads(output.splitlines()[-1])}.items():
                samples[f"{case}: {name}"].append(figure)
    return samples


if __name__ == "__main__":
    run_case(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
