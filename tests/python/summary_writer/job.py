"""Run on three ranks, under torchrun or mpiexec. The folder is the first argument."""

import math
import os
import sys
from pathlib import Path

DIR = Path(sys.argv[1])
if "TORCHELASTIC_RUN_ID" in os.environ:
    import torch.distributed as dist

    dist.init_process_group("gloo")
    GROUP, RANK, barrier = dist.group.WORLD, dist.get_rank(), dist.barrier
else:
    sys.modules["torch"] = None  # It is not needed, and takes long to import.
    from mpi4py import MPI

    GROUP, RANK, barrier = MPI.COMM_WORLD, MPI.COMM_WORLD.rank, MPI.COMM_WORLD.Barrier

import numpy as np  # noqa: E402
import rankmeter  # noqa: E402
from rankmeter.compat.tensorboard import SummaryWriter  # noqa: E402


def alone(dir):
    if RANK == 0:
        with SummaryWriter(dir) as writer:
            writer.add_scalar("x", 1, 1)


def shared(dir):
    """Writers come and go while the others' batches are being written."""
    for first in range(0, 10_000, 500):
        with SummaryWriter(dir) as writer:
            for step in range(first, first + 500):
                writer.add_scalar(f"rank{RANK}", RANK, step)
            writer.add_scalar("bad", math.nan if (RANK, first) == (2, 0) else 0, first)


def means(dir):
    with SummaryWriter(dir if RANK == 0 else dir / "unused", group=GROUP) as writer:
        for rank in 2, 0, 1:  # Each writes all while the others wait, which shows that it does not.
            if rank == RANK:
                write_means(writer)
            barrier()


def write_means(writer):
    for step in range(200)[:: -1 if RANK == 1 else 1]:
        writer.add_scalar("all", step + RANK, step)
    for value in 10, 20:
        writer.add_scalar("no step", value + RANK)
    for step in range(RANK, 6, 3):
        writer.add_scalar("in turns", step, step)
    if RANK > 0:
        writer.add_scalar("some", RANK, 1)
    writer.add_scalar(f"only/{RANK}", RANK, 1)
    writer.add_scalar("bad", math.nan if RANK else 4, 7)
    writer.add_scalars("pair", {"a": RANK}, 1)
    writer.add_text("text", f"from {RANK}")
    writer.add_histogram("histogram", np.full(2, RANK))
    if sys.modules["torch"]:
        writer.add_embedding(np.full((2, 2), RANK))
        writer.add_hparams({"rank": RANK}, {}, run_name="trial")


def flushes(dir):
    writer = SummaryWriter(dir, group=GROUP)
    for step in 1, 2:
        if RANK < 2:  # The last rank writes nothing.
            writer.add_scalar("x", RANK + step, step)
        writer.flush()
        barrier()
        writer.flush()  # In case a rank was more than 5 s late for the first.
        if RANK == 0:
            assert rankmeter.read(dir).series("x")[step] == step + 0.5
    writer.close()
    writer.add_scalar("after", RANK, 1)
    writer.close()


def unwritable(dir):
    try:
        SummaryWriter(Path(__file__) / "run", group=GROUP)
    except RuntimeError as error:
        assert "cannot write to the folder" in str(error)
    else:
        raise AssertionError("the writer was made")


def never_closed(dir):
    SummaryWriter(dir, group=GROUP).add_scalar("x", 5, 1)


for scenario in alone, shared, means, flushes, unwritable, never_closed:
    scenario(DIR / scenario.__name__)
    barrier()
