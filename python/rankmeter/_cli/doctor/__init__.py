"""`rankmeter doctor`: what a logger would find on this machine and in this job."""

from __future__ import annotations

import argparse
import math

_LONGEST_TIMEOUT = 86_400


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
