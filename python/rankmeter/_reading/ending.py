"""Where a run has got to, from the last lines of its metrics.jsonl alone."""

from __future__ import annotations

import mmap
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .records import Record, parse_record


class Ending(NamedTuple):
    step: int
    """The last step that stands. A resume from it hides no report and no incident."""
    time: float
    """When training last reported, or in a run that only evaluated, when that first did."""


def find_ending(dir: str | os.PathLike[str]) -> Ending | None:
    """None if the folder holds no run that can be read. Damaged lines are passed over."""
    ending = None
    kept = sys.maxsize
    for record in _records_backwards(Path(dir, "metrics.jsonl")):
        line = record.data
        if record.kind == "resume_step" and line["resume_step"] is not None:
            kept = min(kept, line["resume_step"])
        elif record.kind in ("report", "incident"):
            step = min(line["step"], kept)
            ending = Ending(max(step, ending.step) if ending else step, line["time"])
            if record.kind == "report" and line["progress"].get("steps"):
                break
    return ending


def _records_backwards(path: Path) -> Iterator[Record]:
    try:
        with path.open("rb") as file:
            text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError):  # The second is for an empty file.
        return
    with text:
        end = len(text)
        while end > 0:
            start = text.rfind(b"\n", 0, end)
            if record := parse_record(text[start + 1 : end], path.name):
                yield record
            end = start
