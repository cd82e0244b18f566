"""Arguments that several commands take."""

from __future__ import annotations

import argparse
import textwrap
from pathlib import Path


def parse_path(text: str) -> Path:
    """pathlib drops a leading `./`, which would turn a folder named `~` into the home."""
    return Path(text).absolute() if text.startswith("./~") else Path(text)


def add_details(parser: argparse.ArgumentParser, details: str) -> None:
    """Ends the help with text whose lines and lists stay as they are. Set the description first."""
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.description = textwrap.fill(parser.description or "", 79)
    parser.epilog = details


def add_meters(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-m",
        "--meters",
        metavar="GLOB",
        action="append",
        default=[],
        help="only the meters that match, such as 'val/*'; may be given several times. '*' also "
        "matches '/', and 'val' also selects 'val/accuracy'",
    )
