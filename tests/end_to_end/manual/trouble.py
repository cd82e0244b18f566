"""Two MPI ranks meet each trouble that the manual shows, in a folder of its own under runs/.

A rank that is in trouble stays so until the folder says it, so nothing depends on the machine's
speed.
"""

import itertools
import math
import time
from pathlib import Path

import rankmeter
from mpi4py import MPI

WORLD = MPI.COMM_WORLD


def logger(name, **options):
    WORLD.barrier()
    return rankmeter.Logger(f"runs/{name}", every=10, **options)


def says(name, words):
    return words in Path("runs", name, "metrics.jsonl").read_text()


def load_batch(name, until):
    while not says(name, until):
        time.sleep(0.05)


with logger("a") as log:
    loss = log.meter("train/loss", spike=6)
    for step in range(1, 101):
        log.note(f"shard-{step:04}.tar 8..15")
        loss.write({(73, 1): 9, (87, 1): math.nan}.get((step, log.rank), 2 + step % 5 / 10))
        log.step(step)

with logger("slow") as log:
    for step in itertools.count(1):
        with log.timer("time/data"):
            time.sleep(0.012 if log.rank == 1 else 0.002)
        log.step(step)
        if WORLD.bcast(says("slow", "is slow in")):
            break

with logger("lost", timeout=8) as log:  # Long enough for a busy machine to connect.
    log.write("train/loss", 1)
    if log.rank == 1:
        load_batch("lost", until="lost rank")
    log.step(10)

with logger("stall", stall_after=3) as log:
    log.step(11)
    with log.timer("time/data"):
        if log.rank == 1:
            load_batch("stall", until="no step for")
    with log.timer("time/backward"):
        WORLD.barrier()
    log.step(12)
