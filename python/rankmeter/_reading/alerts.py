"""One alert for each NaN, whether its window ended or only an incident tells of it."""

from __future__ import annotations

import bisect
from collections.abc import Callable
from dataclasses import dataclass, field

from .records import ORIGIN_FIELDS, Record
from .run import Row

_COUNTS = ("nan_count", "inf_count", "ranks_affected")
_PASSES = {"backward": 1, "gradient": 2, "weight": 3}


@dataclass
class _Start:
    """The windows of one start. Each is known by its report's place, and the last is still open."""

    steps: list[int] = field(default_factory=list)
    flush_times: list[float] = field(default_factory=list)
    partial: set[int] = field(default_factory=set)

    def add(self, report: Row) -> None:
        if self.steps and self.steps[-1] >= report["step"]:
            self.flush_times[-1] = report["time"]
        else:
            self.steps.append(report["step"])
            self.flush_times.append(report["time"])
        if report["partial"]:
            self.partial.add(len(self.steps) - 1)

    def window_at(self, step: int) -> int:
        return bisect.bisect_left(self.steps, step)

    def is_whole(self, window: int) -> bool:
        return window < len(self.steps) and window not in self.partial


# A start's number, one of its windows, and a subject.
_Place = tuple[int, int, str]


def _subject(alert: Row) -> str:
    """The meter. Watched models share one alert in a window, whichever meter it names."""
    return "" if "phase" in alert else str(alert["meter"])


def _when(alert: Row) -> tuple[int, int, bool]:
    """A cause comes before its effects, as in src/incidents/model/culprit.hpp."""
    phase = alert.get("phase", "")
    given = phase == "input" or (phase == "backward" and alert["module"] == "loss")
    return alert["step"], _PASSES.get(phase, 0), given


def _from_incident(line: Row) -> Row:
    incident = line["incident"]
    return {
        "step": line["step"],
        "time": line["time"],
        "meter": incident["name"],
        "rank": next(iter(incident["ranks"]), 0),
        "host": incident["host"],
        "nan_count": incident.get("nan_count", 0),
        "inf_count": incident.get("inf_count", 0),
        "ranks_affected": incident.get("ranks_affected", max(1, len(incident["ranks"]))),
        "world_size": incident.get("world_size", 1),
        "note": incident["note"],
        **{key: incident[key] for key in ORIGIN_FIELDS if "phase" in incident},
    }


def _totals(rows: list[Row]) -> Row:
    """A rank counts from the window's beginning, so its later word includes its earlier."""
    latest = {row["rank"]: row for row in rows}.values()
    return {key: sum(row[key] for row in latest) for key in _COUNTS}


class Alerts:
    """Joins alerts.jsonl with the nonfinite incidents of metrics.jsonl.

    It goes by steps and not by the order of lines, since a late rank's news may come at any time.
    """

    def __init__(self) -> None:
        self._starts = [_Start()]
        self._incidents: list[tuple[int, Record]] = []  # Each with its start's number.
        self._lines: list[tuple[int, Record]] = []  # Each with the markers before it in its file.
        self._markers = 0

    def add(self, record: Record) -> None:
        if record.kind == "alert":
            self._lines.append((self._markers, record))
        elif record.file == "alerts.jsonl":
            self._markers += record.kind == "resume_step"
        elif record.kind == "resume_step":
            self._starts.append(_Start())
        elif record.kind == "report":
            self._starts[-1].add(record.data)
        elif record.kind == "incident" and record.data["incident"]["kind"] == "nonfinite":
            self._incidents.append((len(self._starts) - 1, record))

    def rows(self, superseded: Callable[[Record], bool]) -> list[Row]:
        """By step, and within a step in the order of the files."""
        ended = self._ended(superseded)
        lines: dict[_Place, Row] = {}
        for place, row in ended:
            if place not in lines or _when(row) < _when(lines[place]):
                lines[place] = row
        early = [
            (self._place_of(start, row, lines), row)
            for start, record in self._incidents
            if not superseded(record)
            for row in [_from_incident(record.data)]
        ]
        by_place: dict[_Place, list[Row]] = {}
        for place, row in early:
            by_place.setdefault(place, []).append(row)

        # By identity: the lines that an earlier incident replaces, and the incidents that are kept.
        replaced: set[int] = set()
        kept: dict[int, Row] = {}
        for place, rows in by_place.items():
            first, counts = min(rows, key=lambda row: (_when(row), row["rank"])), _totals(rows)
            if (line := lines.get(place)) is not None:
                if not self._precedes(first, line, place):
                    continue
                replaced.add(id(line))
                counts = {key: max(counts[key], line[key]) for key in _COUNTS}
                counts["world_size"] = line["world_size"]
            kept[id(first)] = first | counts
        alerts = [row for _, row in ended if id(row) not in replaced]
        alerts += [kept[id(row)] for _, row in early if id(row) in kept]
        return sorted(alerts, key=lambda row: row["step"])

    def _ended(self, superseded: Callable[[Record], bool]) -> list[tuple[_Place, Row]]:
        ended = []
        for markers, record in self._lines:
            if superseded(record):
                continue
            # alerts.jsonl gets no marker while it is empty, so starts are counted from the last.
            start = max(0, len(self._starts) - 1 - (self._markers - markers))
            row = {key: value for key, value in record.data.items() if key != "v"}
            ended.append(((start, self._starts[start].window_at(row["step"]), _subject(row)), row))
        return ended

    def _place_of(self, number: int, incident: Row, lines: dict[_Place, Row]) -> _Place:
        start, meter = self._starts[number], _subject(incident)
        window = start.window_at(incident["step"])
        # An incident names the step under way. If a flush at the step before came after it, as at
        # the end of a validation, then the write was that step's.
        line = lines.get((number, window - 1, meter))
        if (
            line is not None
            and line["step"] == start.steps[window - 1] == incident["step"] - 1
            and incident["time"] < start.flush_times[window - 1]
        ):
            window -= 1
        return number, window, meter

    def _precedes(self, incident: Row, line: Row, place: _Place) -> bool:
        # Where steps advance by more than one, the line knows a rank's own step better.
        # An origin was chosen by all ranks together.
        knows_better = incident["rank"] == line["rank"] or "phase" in line
        if knows_better and self._starts[place[0]].is_whole(place[1]):
            return False
        return _when(incident) < _when(line)
