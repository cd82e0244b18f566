"""A run's lines one by one. docs/reference/file-formats.md describes them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from .. import _core
from .errors import FormatError
from .points import Row

METRICS, ALERTS = "metrics.jsonl", "alerts.jsonl"

Kind = Literal[
    "report",
    "scalars",
    "alert",
    "slow_rank",
    "incident",
    "hparams",
    "resume_step",
    "closed",
    "beside",
]

_INCIDENT_TEXTS = ("host", "name", "note", "message")


@dataclass(frozen=True)
class Record:
    """One line, whose known members have the right types."""

    kind: Kind
    data: Row
    """Its object, with defaults for what it leaves out, and no nulls, "meters" or "scalars"."""
    file: str
    """Its path within the folder."""
    line: int
    offset: int
    points: Sequence[tuple[int, str, float]] = ()
    """The step, name and value of each that it draws. A value that does not exist is NaN."""

    def __post_init__(self) -> None:
        add_defaults(self.kind, self.data)

    @property
    def job(self) -> str:
        """Empty for a line of 1.0."""
        return str(self.data.get("job", ""))


def add_defaults(kind: Kind, line: Row) -> Row:
    """In place."""
    if kind in ("report", "closed"):
        line["progress"] = progress_of(line)
    elif kind == "alert":
        line.setdefault("world_size", 1)
        line.setdefault("note", "")
    elif kind == "incident":
        absent: Row = {"ranks": []} | dict.fromkeys(_INCIDENT_TEXTS, "")
        line["incident"] = absent | line["incident"]
    return line


def progress_of(line: Row) -> Row:
    """The fullest GPU gets the names that it has in `Progress`."""
    progress = dict(line.get("progress", {}))
    if fullest := progress.pop("gpu_max", None):
        progress["max_gpu_memory_bytes"], progress["max_gpu_memory_rank"] = fullest
    return progress


def incident_row(line: Row) -> Row:
    """An incident's members, from its line."""
    row = {"kind": line["incident"]["kind"], "step": line["step"], "time": line["time"]}
    return row | {key: line["incident"][key] for key in ("ranks", *_INCIDENT_TEXTS)}


def run_folder(dir: str | os.PathLike[str]) -> Path:
    """As it was typed, which is how messages name it, but for a leading `~`. A URL is refused."""
    resolved = _core.resolve_folder(dir)
    return Path(resolved if os.fspath(dir).startswith("~") else dir)


class Follower:
    """Gives each line of a run once, as the run goes on. It applies no resume."""

    def __init__(self, dir: str | os.PathLike[str]) -> None:
        self.dir = run_folder(dir)
        self._logs = {name: _core.Log(self.dir, name) for name in (METRICS, ALERTS)}
        self._parser = _core.LineParser()

    def poll(self) -> Iterator[Record]:
        """Yields what is new in metrics.jsonl, then in alerts.jsonl. Raises FormatError.

        A file that was replaced by another is given from its first line.
        """
        for name, log in self._logs.items():
            if log.replaced():
                self._logs[name] = _core.Log(self.dir, name)
            yield from self._new_in(self._logs[name])

    def _new_in(self, log: _core.Log) -> Iterator[Record]:
        more = True
        while more:
            batch: list[_core._ParsedLine] = []
            try:
                more = self._parser.poll(log, batch)
            except FormatError:
                if not batch:  # Otherwise the lines before it go first, and the next call raises.
                    raise
            yield from (Record(*line, points) for line, points in batch)
