"""Parses the command line, runs a subcommand, and turns its errors into an exit status."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from . import doctor, export, show, wandb
from .arguments import parse_path
from .terminal import complain, printable


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.register("type", Path, parse_path)

    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


def _parser() -> argparse.ArgumentParser:
    """Each subcommand's `configure` adds its arguments, and a `run` that returns the status."""
    parser = _Parser(
        prog="rankmeter",
        description="Work with a run's folder, or check an installation.",
        epilog="A leading ~ in a folder expands, but ./~ is a folder of that name. URLs are "
        "refused. The exit status is 1 if a folder holds no run or a line is malformed, and 2 for "
        "wrong arguments. Control characters in names, notes and paths are shown as escapes.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    show.configure(commands.add_parser("show", help="print, compare or check runs"))
    export.configure(commands.add_parser("export", help="write a run as CSV"))
    wandb.configure(commands.add_parser("wandb", help="send a run to Weights & Biases"))
    doctor.configure(commands.add_parser("doctor", help="check this machine, or a job's ranks"))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status."""
    if sys.stdout is None:  # It was closed, as by `>&-`. The status still tells.
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    arguments = _parser().parse_args(argv)
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python's last flush must not complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (OSError, ValueError) as error:
        complain(error)
        return 1
    return status
