"""Runs the benchmarks of the C++ interface, and reads back the files of the whole runs."""

import json
import os
import subprocess
from collections import defaultdict
from pathlib import Path

import events
import numpy as np
import rankmeter
from results import TRAFFIC_RANKS
from timing import Samples

# For each part, the numbers of ranks that it runs on, and its rounds on each.
PARTS = {
    "scalars": {1: 15},
    "write": {1: 201},
    "flush": {2: 2001},
    "sparse": {2: 501},
    "names": {1: 31, 2: 3},
    "growth": {2: 7},
    "traffic": dict.fromkeys(TRAFFIC_RANKS, 1),
}


def check_scalars(folder: Path) -> None:
    expected = events.scalars(folder / "plain")
    assert len(expected) >= 300
    assert events.scalars(folder / "events") == events.scalars(folder / "jsonl") == expected
    series = rankmeter.read(folder / "jsonl").series("train/meter_7")
    drawn = [expected["train/meter_7", step] for step in series]
    np.testing.assert_array_equal(np.float32(list(series.values())), drawn)
    np.testing.assert_equal(100 * len(series), len(expected))


def check_names(folder: Path) -> None:
    short, long = (events.scalars(folder / run) for run in ("short", "long"))
    assert len(short) >= 30
    steps = range(1, 10 * len(short) + 1)
    assert long == {(f"train/meter_{step}", step): step for step in steps}


def measure(part: str, folder: Path, quick: bool) -> Samples:
    """Where a part has several numbers of ranks, each name ends with that number."""
    sizes = list(PARTS[part].items())
    program = Path(os.environ["RANKMETER_BIN"], "bench_runtime")
    samples: Samples = defaultdict(list)
    for ranks, rounds in sizes[: 1 if quick and part == "traffic" else None]:
        own = folder / str(ranks)
        own.mkdir()
        command = ["mpiexec", "-n", str(ranks), program, part, str(1 if quick else rounds), own]
        subprocess.run(command, check=True)
        if check := {"scalars": check_scalars, "names": check_names}.get(part):
            check(own)
        for name, figures in json.loads((own / "samples.json").read_text()).items():
            samples[f"{name} {ranks}" if len(sizes) > 1 else name] += figures
    return samples
