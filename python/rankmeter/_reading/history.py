"""`rankmeter.read`: a run's results, with its resumes applied."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, cast

from .. import _core
from .alerts import Alerts, AlertSummary, Incidents
from .points import COLUMNS as COLUMNS
from .points import Packed, Points, Row
from .records import METRICS, Record, incident_row, progress_of, run_folder
from .run import Run

# The kinds of incident that end a trouble, and those that began it.
_ENDS = {"recovered": "stall", "rejoined": "lost"}


class Latest(NamedTuple):
    step: int
    value: float
    nonfinite_step: int | None = None
    """Of the last point that has no value, or from which a NaN or an Inf was left out."""


class History:
    """A run as far as `poll` has read it. Its memory does not grow with its points and alerts."""

    def __init__(self, dir: str | os.PathLike[str]) -> None:
        self.dir = run_folder(dir)
        self._start_over()

    def _start_over(self) -> None:
        self._native = _core.History(self.dir)
        self._slow_ranks: list[Record] = []
        self._incidents: list[Record] = []
        self._open: dict[tuple[str, str], Record] = {}  # By job and kind.
        self._hparams: Row = {}
        self._close: Row = {}
        self._last_reports: list[Row] = []
        self._forget_answers()

    def _forget_answers(self) -> None:
        self._run: Run | None = None
        self._latest: dict[str, Latest] | None = None
        self._alert_summaries: list[AlertSummary] | None = None

    def started(self) -> bool:
        """Whether the folder holds a run yet."""
        return (self.dir / METRICS).is_file()

    def poll(self) -> bool:
        """Reads what is new, and returns whether anything was. Raises FormatError."""
        news = False
        while True:
            if self._native.outdated():
                self._start_over()
                news = True
            if found := self._native.poll():
                lines, self._last_reports = found
                for line in lines:
                    self._add(Record(*line))
                self._forget_answers()
                news = True
            if not self._native.outdated():
                return news

    @property
    def closed(self) -> bool:
        return self._native.closed()

    def run(self) -> Run:
        """Its packed lists follow later polls. To use one costs memory for each of its rows."""
        if self._run is None:
            self._run = self._make_run()
        return self._run

    def stands(self, record: Record, step: int | None = None) -> bool:
        """Whether the resumes so far keep a line that has a step, or its point at this step."""
        line = record.data
        origin = record.file, record.offset, record.job, line["time"]
        logged = line.get("after_step"), line.get("before_step")
        return self._native.keeps(*origin, line["step"] if step is None else step, *logged)

    def alert_summaries(self) -> list[AlertSummary]:
        """Earliest first."""
        if self._alert_summaries is None:
            self._alert_summaries = Alerts(self._native).summaries()
        return self._alert_summaries

    def incidents(self) -> list[Row]:
        """Those that stand, but for the `nonfinite` ones, which count as alerts."""
        return [incident_row(record.data) for record in self._standing(self._incidents)]

    def open_incidents(self) -> list[Row]:
        """The stalls and losses that have not ended, of jobs that no later start has succeeded."""
        return [
            incident_row(record.data)
            for record in self._open.values()
            if not self._native.was_succeeded(record.file, record.offset, record.job)
        ]

    def jobs(self) -> list[Row]:
        """Those that have shared the folder with another process.

        Each has `host`, `pid`, `open`, and the `time` of its last line, which is 0 if it has none.
        """
        jobs = []
        for job, is_open, time in self._native.sharing_jobs():
            host, _, pid = job.rpartition(".")[0].rpartition(".")
            jobs.append({"host": host, "pid": pid, "open": is_open, "time": time})
        return jobs

    def elapsed_seconds(self) -> float:
        """Summed over all starts."""
        return self._native.elapsed_seconds()

    def pulse(self) -> tuple[float | None, float]:
        """The time of the last line, and the most seconds between two lines of one start."""
        return self._native.pulse()

    def writes_alive_lines(self) -> bool:
        """Whether the last report is of a release after 1.0, whose lines name their job."""
        return any("job" in report for report in self._last_reports[-1:])

    def latest(self) -> dict[str, Latest]:
        """Each name's last point, in the order of the names."""
        if self._latest is None:
            found = ((name, self._native.latest(name)) for name in sorted(self._native.names()))
            self._latest = {name: Latest(*point) for name, point in found if point}
        return self._latest

    def outline(self, names: Iterable[str], cells: int) -> list[float]:
        """The means of at most `cells` equal stretches of a curve, NaN where one has a NaN.

        The curve of several names is their highest value at each step.
        """
        return self._native.outline(list(names), cells)

    def rows(self, names: Iterable[str] | None = None) -> Iterator[tuple[Any, ...]]:
        """The points as tuples of `COLUMNS`, by step and then by name, in bounded memory."""
        return Points(self._native).rows(names)

    def _add(self, record: Record) -> None:
        if record.kind == "slow_rank":
            self._slow_ranks.append(record)
        elif record.kind == "incident":
            self._add_incident(record)
        elif record.kind == "hparams":
            self._hparams |= record.data["hparams"]
        elif record.kind == "closed":
            self._close = record.data

    def _add_incident(self, record: Record) -> None:
        self._incidents.append(record)
        kind = record.data["incident"]["kind"]
        if kind in _ENDS or kind in _ENDS.values():
            self._open.pop((record.job, _ENDS.get(kind, kind)), None)
        if kind in _ENDS.values():
            self._open[record.job, kind] = record

    def _make_run(self) -> Run:
        report = self._last_reports[-1] if self._last_reports else {}
        close = self._close if self.closed else {}
        progress: Row = {}
        for line in (*self._last_reports, close):  # A flush that repeats a step has no step time.
            progress |= progress_of(line)
        return Run(
            points=_as_list(Points(self._native)),
            alerts=_as_list(Alerts(self._native)),
            slow_ranks=[
                {"step": slow.data["step"], "time": slow.data["time"]} | slow.data["slow_rank"]
                for slow in self._standing(self._slow_ranks)
            ],
            hparams=dict(self._hparams),
            step=report.get("step"),
            time=(close or report).get("time"),
            partial=report.get("partial", False),
            progress=progress,
            closed=self.closed,
            incidents=_as_list(Incidents(self._native, self._standing(self._incidents))),
        )

    def _standing(self, records: list[Record]) -> list[Record]:
        return list(filter(self.stands, records))


def _as_list(packed: Packed) -> list[Row]:
    """A `Run` makes the list when it is first used."""
    return cast("list[Row]", packed)


def load(dir: str | os.PathLike[str]) -> History:
    history = History(dir)
    if not history.started():
        raise FileNotFoundError(
            f"{history.dir} holds no metrics.jsonl; give the folder that the logger writes to"
        )
    history.poll()
    return history


def read(dir: str | os.PathLike[str]) -> Run:
    """Reads the run in a folder, which may still be running.

    Raises FileNotFoundError if there is none, and ValueError, with the file and the line's number,
    if a line is malformed. A leading `~` in `dir` expands, and a URL is a ValueError.

    Beyond 30 MB, points go to an unnamed file in $TMPDIR or /tmp, which stays open as long as the
    `Run` is kept. It takes up to half the size of metrics.jsonl. Alerts do the same, and take 1.5
    times the size of their lines. If the file cannot be written, or would leave its disk with less
    than 256 MB, the rest stays in memory.
    """
    return load(dir).run()
