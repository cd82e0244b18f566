"""`rankmeter.read`: a run's results, with its resumes applied."""

from __future__ import annotations

import math
import os
import sys
from collections import defaultdict
from typing import NamedTuple

from .alerts import Alerts
from .points import points_of
from .records import KIND_FIELDS, READING_FIELDS, Follower, Record, incident_row
from .resumes import Resumes
from .run import Row, Run

_FLOAT_FIELDS = ("value", "min", "max", "weight")
# The kinds of incident that end a trouble, and those that began it.
_ENDS = {"recovered": "stall", "rejoined": "lost"}


class Curve(NamedTuple):
    values: list[float]
    last_step: int


def _float(value: float | None) -> float:
    return math.nan if value is None else float(value)


def _row(step: int, time: float, name: str, reading: Row, partial: bool) -> Row:
    row: Row = {"step": step, "name": name}
    row.update((key, reading.get(key)) for key in READING_FIELDS)
    for key in _FLOAT_FIELDS:
        row[key] = _float(row[key])
    row["partial"] = partial
    row["time"] = time
    row.update((key, _float(reading[key])) for key in KIND_FIELDS if key in reading)
    return row


class History:
    """Gathers a run's records, and drops those that a later start has replaced."""

    def __init__(self, *, rows: bool = True) -> None:
        """Without `rows`, `Run.points` stays empty, which saves nine tenths of the memory."""
        self._values: dict[int, dict[str, float]] = {}
        self._rows: dict[int, dict[str, Row]] = {}
        self._keeps_rows = rows
        self._reports: dict[int, Row] = {}  # Each one's time, `partial` and progress.
        self._slow_ranks: list[Record] = []
        self._alerts = Alerts()
        self._incidents: list[Record] = []
        self._open: dict[str, Row] = {}  # By kind.
        self._hparams: Row = {}
        self._close: Row | None = None
        self._resumes = Resumes()
        self._early_scalars: list[Record] = []  # Those that came while a start was undecided.

    def add(self, record: Record) -> None:
        line = record.data
        if (kept := self._resumes.add(record)) is not None:
            self._drop_after(kept)
        self._alerts.add(record)
        if record.file == "alerts.jsonl":
            return
        if record.kind == "report":
            self._add_report(line)
        elif record.kind == "scalars":
            self._close = None  # A SummaryWriter marks no start, and may share the folder.
            self._add_scalars(line)
            if self._resumes.undecided:
                self._early_scalars.append(record)
        elif record.kind == "slow_rank":
            self._slow_ranks.append(record)
        elif record.kind == "incident":
            self._add_incident(record)
        elif record.kind == "hparams":
            self._hparams |= line["hparams"]
        elif record.kind == "closed":
            self._close = line
        elif record.kind == "resume_step":
            self._close = None
            self._open.clear()

    def run(self) -> Run:
        step = max(self._reports, default=None)
        report = {} if step is None else self._reports[step]
        close = self._close or {}
        return Run(
            points=[rows[name] for _, rows in sorted(self._rows.items()) for name in sorted(rows)],
            alerts=self._alerts.rows(self._resumes.supersede),
            slow_ranks=[
                {"step": line["step"], "time": line["time"]} | line["slow_rank"]
                for line in self._standing(self._slow_ranks)
            ],
            hparams=dict(self._hparams),
            step=step,
            time=(report | close).get("time"),
            partial=report.get("partial", False),
            progress=report.get("progress", {}) | close.get("progress", {}),
            closed=bool(close),
            incidents=[incident_row(line) for line in self._standing(self._incidents)],
        )

    def open_incidents(self) -> list[Row]:
        """The last start's stall and loss, if they have not ended."""
        return list(self._open.values())

    def curves(self) -> dict[str, Curve]:
        """By name, in order."""
        values: defaultdict[str, list[float]] = defaultdict(list)
        last_steps: dict[str, int] = {}
        for step, by_name in sorted(self._values.items()):
            last_steps |= dict.fromkeys(by_name, step)
            for name, value in by_name.items():
                values[name].append(value)
        return {name: Curve(values[name], last_steps[name]) for name in sorted(values)}

    def _add_incident(self, record: Record) -> None:
        self._incidents.append(record)
        kind = record.data["incident"]["kind"]
        if kind in _ENDS:
            self._open.pop(_ENDS[kind], None)
        elif kind in _ENDS.values():
            self._open[kind] = incident_row(record.data)

    def _add_report(self, line: Row) -> None:
        step = line["step"]
        # A flush that repeats a step has no step time of its own.
        progress = self._reports.get(step, {}).get("progress", {}) | line["progress"]
        self._reports[step] = {
            "time": line["time"],
            "partial": line["partial"],
            "progress": progress,
        }
        for point in points_of(line):
            self._add_point(*point, partial=line["partial"])

    def _add_scalars(self, line: Row) -> None:
        fixed = {"count": 1, "nan_count": 0, "inf_count": 0, "weight": 1, "kind": "scalar"}
        for name, value in line["scalars"].items():
            reading = fixed | dict.fromkeys(("value", "min", "max"), value)
            self._add_point(line["step"], line["time"], name, reading, partial=line["from_partial"])

    def _add_point(self, step: int, time: float, name: str, reading: Row, *, partial: bool) -> None:
        name = sys.intern(name)
        self._values.setdefault(step, {})[name] = _float(reading["value"])
        if self._keeps_rows:
            self._rows.setdefault(step, {})[name] = _row(step, time, name, reading, partial)

    def _drop_after(self, last: float) -> None:
        for by_step in (self._values, self._rows, self._reports):
            for step in [step for step in by_step if step > last]:
                del by_step[step]
        # The start's own scalars may lie after that step too.
        for line in self._standing(self._early_scalars):
            self._add_scalars(line)
        self._early_scalars.clear()

    def _standing(self, records: list[Record]) -> list[Row]:
        return [record.data for record in records if not self._resumes.supersede(record)]


def load(dir: str | os.PathLike[str], *, rows: bool) -> History:
    follower = Follower(dir)
    if not follower.started():
        raise FileNotFoundError(
            f"{follower.dir} holds no metrics.jsonl; give the folder that the logger writes to"
        )
    history = History(rows=rows)
    for record in follower.poll():
        history.add(record)
    return history


def read(dir: str | os.PathLike[str]) -> Run:
    """Reads the run in a folder, which may still be running.

    Raises FileNotFoundError if there is none, and ValueError, with the file and the line's number,
    if a line is malformed.
    """
    return load(dir, rows=True).run()
