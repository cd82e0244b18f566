"""`rankmeter export`: a run's points as CSV."""

from __future__ import annotations

import argparse
import calendar
import functools
import operator
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from .._reading.history import COLUMNS, History, load
from .._reading.records import run_folder
from .arguments import add_details, add_meters
from .names import matching
from .terminal import printable

# The name comes first: where the locale's separator is `;`, only there are its quotes heeded.
_NUMBERS = [column for column in COLUMNS if column not in ("name", "kind")]
_HEADER = ",".join(["name", *_NUMBERS, "kind"])
# A name with no other words than these may be read as a date, a truth value or a number.
_VALUE_WORDS = {
    word.lower()
    for words in (calendar.month_name, calendar.month_abbr, calendar.day_name, calendar.day_abbr)
    for word in words
} | {"sept", "am", "pm", "true", "false", "inf", "infinity", "nan", "na", "n/a", "none", "null"}
_WORD = re.compile(r"n/a|[^\W\d]+")
_DETAILS = """\
Use --meters to keep a long run within a spreadsheet's million rows.

A name gets a leading ' if a spreadsheet could take it for a formula, a number
or a date. That is any name that begins with neither a letter nor _, such as =a
and 007, and any whose only words are English ones for a date or a value, such
as dec/3, true and nan. Gnumeric hides the ', and other programs may show it.
In Python, name.removeprefix("'") gives the name back.

The text is UTF-8. If any name is not ASCII, the file begins with a byte-order
mark for Excel. pandas skips it, and so does open(file, encoding="utf-8-sig").
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.description = "Write a run as CSV, with a row for each meter and step."
    parser.add_argument("dir", metavar="DIR", type=Path, help="the run's folder")
    add_meters(parser)
    parser.add_argument(
        "-o", "--output", metavar="FILE", default="-", help="the file (default: standard output)"
    )
    add_details(parser, _DETAILS)
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> int:
    history = load(arguments.dir)
    names = list(history.latest())
    if arguments.meters and not (names := matching(names, arguments.meters)):
        patterns = " or ".join(arguments.meters)
        raise ValueError(f"no meter matches {patterns}; `rankmeter show --meters '*'` lists them")
    lines = _lines(history, names)
    if arguments.output == "-" and sys.stdout.isatty():
        sys.stdout.writelines(printable(line[:-2]) + "\n" for line in lines)
        return 0
    # Excel takes a file for UTF-8 only if it has a byte-order mark, which other readers dislike.
    mark = "" if all(map(str.isascii, names)) else "\ufeff"
    to_file = arguments.output != "-"
    target = _output_path(arguments.output, history.dir) if to_file else sys.stdout.fileno()
    with open(
        target, "w", encoding="utf-8", errors="backslashreplace", newline="", closefd=to_file
    ) as file:
        file.write(mark)
        file.writelines(lines)
    return 0


def _output_path(given: str, dir: Path) -> Path:
    path = run_folder(given)
    if path.exists() and any(path.samefile(own) for own in dir.glob("*.jsonl")):
        raise ValueError(f"{path} is one of the run's own files; give --output another name")
    return path


def _lines(history: History, names: list[str]) -> Iterator[str]:
    """A float has the fewest digits that read back the same, and a missing number is empty."""
    yield _HEADER + "\r\n"
    text = functools.cache(_text_cell)
    name, kind = COLUMNS.index("name"), COLUMNS.index("kind")
    numbers = operator.itemgetter(*map(COLUMNS.index, _NUMBERS))
    template = ",".join(["%s"] * len(_NUMBERS))
    for row in history.rows(names):
        cells = (template % numbers(row)).replace("nan", "").replace("None", "")
        yield f"{text(row[name])},{cells},{text(row[kind])}\r\n"


def _text_cell(text: str) -> str:
    """Quotes keep a cell whole, but only a leading apostrophe keeps it text."""
    if not _WORD.match(text) or _VALUE_WORDS.issuperset(_WORD.findall(text.lower())):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"'
