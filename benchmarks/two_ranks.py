"""two_ranks.py FOLDER QUICK: one rank of the part `window`.

Rank 0 writes the samples to FOLDER/samples.json, after it has checked that every logger's event
file holds the right means.
"""

import gc
import json
import os
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import events
import numpy as np
import torch
import torch.distributed as dist
from peers import LOGGERS
from timing import Samples, seconds, turns

METERS = 100
# rankmeter's sinks pass their buffers on within 0.25 s, and that work has to be counted.
SINK_DELAY_S = 0.3
SLOW = {"OLMo-core": 5, "Imaginaire-style": 1, "TorchMetrics": 1}  # Their windows in a round.


class Contest:
    """Every logger, each with a folder and steps of its own."""

    def __init__(self, folder: Path, quick: bool) -> None:
        self.folder = folder
        self.names = [f"train/meter_{i}" for i in range(3 if quick else METERS)]
        self.every = 2 if quick else 50
        self.loggers = {
            name: kind(folder / kind.__name__, self.names, self.every)
            for name, kind in LOGGERS.items()
        }
        self.steps = dict.fromkeys(self.loggers, 0)

    def time_window(self, name: str, steps: Sequence[Sequence[torch.Tensor]]) -> float:
        """Seconds on the training thread, for a window of those steps' values."""
        logger = self.loggers[name]

        def run() -> None:
            for step, values in enumerate(steps, self.steps[name] + 1):
                logger.log(values, step)

        elapsed = seconds(run)
        self.steps[name] += len(steps)
        logger.settle()
        return elapsed

    def close_and_check(self, own_means: torch.Tensor) -> None:
        """Every window of every logger must hold the mean over ranks of `own_means`."""
        for logger in self.loggers.values():
            logger.close()
        dist.all_reduce(own_means)
        means = dict(zip(self.names, (own_means / dist.get_world_size()).tolist(), strict=True))
        if dist.get_rank() != 0:
            return
        for name, kind in LOGGERS.items():
            written = events.scalars(self.folder / kind.__name__)
            windows = self.steps[name] // self.every
            np.testing.assert_equal(len(written), windows * len(means), err_msg=name)
            wanted = [means[tag] for tag, _ in written]
            np.testing.assert_allclose(list(written.values()), wanted, rtol=1e-5, err_msg=name)


def window(folder: Path, quick: bool) -> Samples:
    contest = Contest(folder, quick)
    values = torch.rand(contest.every, len(contest.names))
    steps = [row.unbind() for row in values]
    samples: Samples = defaultdict(list)
    for name, counts in turns(list(LOGGERS), 1 if quick else 9):
        # Enough windows that the wait for the sinks is a small part of the CPU time.
        windows = 1 if quick else SLOW.get(name, 20)
        dist.barrier()
        cpu_before = time.process_time()
        elapsed = [contest.time_window(name, steps) for _ in range(windows)]
        time.sleep(0 if quick else SINK_DELAY_S)
        if counts:
            samples[f"{name} cpu"].append((time.process_time() - cpu_before) / windows)
            samples[name].append(statistics.median(elapsed))
    # These two are so close that the machine's drift between rounds would hide their difference.
    for name, counts in turns(["rankmeter", "rankmeter, by name"], 1 if quick else 300):
        time_taken = contest.time_window(name, steps)
        if counts:
            samples[f"{name}, in turn"].append(time_taken)
    contest.close_and_check(values.double().mean(0))
    return samples


def main(folder: Path, quick: bool) -> None:
    rank = int(os.environ["RANK"])
    torch.manual_seed(rank)
    dist.init_process_group("gloo", (folder / "store").as_uri(), rank=rank, world_size=2)
    gc.freeze()  # Or some logger would pay for a pass over all that torch has imported.
    samples = window(folder, quick)
    if rank == 0:
        (folder / "samples.json").write_text(json.dumps(samples))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] == "True")
