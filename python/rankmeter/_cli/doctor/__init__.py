"""`rankmeter doctor`: what a logger would find on this machine and in this job."""

from __future__ import annotations

import argparse
import math

from ..arguments import add_details

_LONGEST_TIMEOUT = 86_400
_DETAILS = """\
The sections Versions, Environment and GPU are rank 0's. A further section
names the ranks that differ.

These give a WARNING, and the status stays 0:
- ranks that share a card, or differ in versions, driver or cards
- NCCL that cannot be used although each rank has a card
- a torch that cannot use the card
- RANK without WORLD_SIZE, or the reverse

These are FAILED, and the status is 1 on every rank:
- a GPU that rankmeter cannot use, unless CUDA_VISIBLE_DEVICES is empty
- a torch that cannot be imported
- ranks that cannot meet, or have different builds of rankmeter
- wrong values or files

A machine without a GPU, torch or mpi4py passes. If torch is installed it is
imported, so the NCCL is the one that a trainer gets. Each rank takes the card
of its local rank. Ranks meet through torch.distributed's store if MASTER_ADDR
and MASTER_PORT are set, and otherwise through mpi4py. In a shell of salloc or
sbatch only that host is checked, unless you use srun.

A rank's own steps, such as importing torch, each get 120 s, or --timeout if
that is more. If one hangs or crashes, the report ends by naming it. If the
ranks cannot meet, rank 0 reports what it knows. Any other rank that is still
running 10 s later prints its own failure; under srun, one on each host does.

The report names hosts, but shows only a fixed list of variables, such as
CUDA_VISIBLE_DEVICES and NCCL_SOCKET_IFNAME, and writes your home as ~. The
test run goes to a temporary folder, which is removed.
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Print the versions, GPUs, ranks and transport that a logger would find, and check a flush "
        "on known values. Start it as you start your trainer: alone, or under torchrun, mpirun or "
        "srun. The exit status is 1 if a check fails."
    )
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=_seconds,
        default=60.0,
        help="the longest wait for other ranks (default: 60)",
    )
    add_details(parser, _DETAILS)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from .examination import examine  # The other commands need not load it.

    return examine(arguments.timeout)


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= _LONGEST_TIMEOUT:
        raise argparse.ArgumentTypeError(
            f"'{text}' is not a number of seconds above 0 and up to {_LONGEST_TIMEOUT}"
        )
    return seconds
