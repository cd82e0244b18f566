"""Stored alerts, slow ranks and incidents, in the runtime's own records and words."""

from __future__ import annotations

import math
from typing import Any

from .._core import Alert, Incident, SlowRank
from .._reading.run import Row

_INT32_MEMBERS = frozenset(("rank", "global_rank", "ranks", "ranks_affected", "world_size"))


def alert_message(alert: Row) -> str:
    return str(_record(Alert, alert))


def slow_rank_message(slow: Row) -> str:
    figures = {
        key: math.nan if slow.get(key) is None else float(slow[key]) for key in ("seconds", "ratio")
    }
    return str(_record(SlowRank, slow | figures))


def stored_incident(row: Row) -> Incident:
    incident: Incident = _record(Incident, row | {"time": float(row["time"])})
    return incident


def _record(record_type: Any, row: Row) -> Any:
    """A record's state is its members by name, as a row is. Other keys are ignored."""
    record = record_type.__new__(record_type)
    record.__setstate__({key: _fitted(key, value) for key, value in row.items()})
    return record


def _fitted(key: str, value: object) -> object:
    """A file can hold a rank that C++ cannot."""
    if isinstance(value, list) and key == "ranks":
        return [_fitted(key, rank) for rank in value]
    if isinstance(value, int) and key in _INT32_MEMBERS:
        return max(-(2**31), min(value, 2**31 - 1))
    return value
