"""A run's alerts and incidents as rows. src/reading/alerts finds the lines that make each alert."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from typing import NamedTuple

from .. import _core
from .points import Packed, Row
from .records import Record, add_defaults, incident_row

_COUNTS = ("nan_count", "inf_count", "ranks_affected")
_ORIGIN_FIELDS = ("module", "phase", "followed", "rank_uncertain")
_OF_THE_LINE = ("v", "job", "after_step", "before_step")


class AlertSummary(NamedTuple):
    """One meter's alerts. Those that name an origin in a watched model are summed up apart."""

    earliest: Row
    alerts: int
    last_step: int
    any_incident: bool
    """Whether alerts.jsonl lacks one."""


class Alerts(Packed):
    """One for each NaN, whether its window ended or only an incident tells of it."""

    def __init__(self, history: _core.History) -> None:
        self._history = history

    def dicts(self) -> list[Row]:
        """By step, and within a step in the order of the files."""
        rows = (_alert_row(*lines) for lines in self._history.alerts())
        return sorted(rows, key=lambda row: row["step"])

    def summaries(self) -> list[AlertSummary]:
        """In that order too."""
        return [
            AlertSummary(_alert_row(*lines), count, last_step, any_incident)
            for lines, count, last_step, any_incident in self._history.alert_summaries()
        ]


class Incidents(Packed):
    """The `nonfinite` ones, among the others."""

    def __init__(self, history: _core.History, others: list[Record]) -> None:
        self._history = history
        self._others = others

    def dicts(self) -> list[Row]:
        others = ((record.file, record.offset, record.data) for record in self._others)
        told = heapq.merge(others, self._history.nonfinite_incidents())
        return [incident_row(add_defaults("incident", line)) for _, _, line in told]


def _alert_row(first: Row, incidents: Sequence[Row] = (), replaced: Row | None = None) -> Row:
    if not incidents:
        for key in _OF_THE_LINE:
            first.pop(key, None)
        return add_defaults("alert", first)
    # A rank counts from the window's beginning, so its later word includes its earlier.
    latest = {row["rank"]: row for row in map(_from_incident, incidents)}.values()
    counts = {key: sum(row[key] for row in latest) for key in _COUNTS}
    if replaced:
        counts = {key: max(counts[key], replaced[key]) for key in _COUNTS}
        counts["world_size"] = add_defaults("alert", replaced)["world_size"]
    return _from_incident(first) | counts


def _from_incident(line: Row) -> Row:
    incident = add_defaults("incident", line)["incident"]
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
        **{key: incident[key] for key in _ORIGIN_FIELDS if "phase" in incident},
        **({"global_rank": incident["global_rank"]} if "global_rank" in incident else {}),
    }
