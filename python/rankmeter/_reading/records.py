"""Turns a run's JSON lines into checked records. docs/file-formats.md describes the lines."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from .json_lines import FormatError, LineFollower, parse_line

_VERSION = 1

Kind = Literal[
    "report", "scalars", "alert", "slow_rank", "incident", "hparams", "resume_step", "closed"
]
_Type = tuple[str, Callable[[Any], bool]]


def _is_integer(value: Any) -> bool:
    return type(value) is int and abs(value) <= 2**63


def _is_number(value: Any) -> bool:
    return type(value) in (float, int) and abs(value) <= sys.float_info.max


_INTEGER: _Type = ("an integer", _is_integer)
_NUMBER: _Type = ("a number", _is_number)
_INTEGER_OR_NULL: _Type = ("an integer or null", lambda v: v is None or _is_integer(v))
_NUMBER_OR_NULL: _Type = ("a number or null", lambda v: v is None or _is_number(v))
_TEXT: _Type = ("a string", lambda v: type(v) is str)
_FLAG: _Type = ("true or false", lambda v: type(v) is bool)
_OBJECT: _Type = ("an object", lambda v: type(v) is dict)
_INTEGERS: _Type = ("a list of integers", lambda v: type(v) is list and all(map(_is_integer, v)))

READING_FIELDS = {
    "value": _NUMBER_OR_NULL,
    "count": _INTEGER,
    "min": _NUMBER_OR_NULL,
    "max": _NUMBER_OR_NULL,
    "nan_count": _INTEGER,
    "inf_count": _INTEGER,
    "min_rank": _INTEGER_OR_NULL,
    "max_rank": _INTEGER_OR_NULL,
    "weight": _NUMBER_OR_NULL,
    "kind": _TEXT,
}
# Only some kinds of meter have these.
KIND_FIELDS = dict.fromkeys(("mean", "span"), _NUMBER_OR_NULL)
_POINT_FIELDS = {**READING_FIELDS, **KIND_FIELDS, "time": _NUMBER}
_WHEN = {"step": _INTEGER, "time": _NUMBER}
_WHERE = {"meter": _TEXT, "rank": _INTEGER, "host": _TEXT}
_ALERT_COUNTS = dict.fromkeys(("nan_count", "inf_count", "ranks_affected", "world_size"), _INTEGER)
# What only the alert of a watched model has.
ORIGIN_FIELDS = {"module": _TEXT, "phase": _TEXT, "followed": _INTEGER, "rank_uncertain": _FLAG}
_SLOW_RANK = {**_WHERE, "seconds": _NUMBER_OR_NULL, "ratio": _NUMBER_OR_NULL}
_INCIDENT = {
    "kind": _TEXT,
    "ranks": _INTEGERS,
    **dict.fromkeys(("host", "name", "note", "message"), _TEXT),
}
# Later versions may add figures of other types.
_PROGRESS = {
    **dict.fromkeys(("total_steps", "first_step", "epoch", "steps"), _INTEGER_OR_NULL),
    **dict.fromkeys(("max_gpu_memory_bytes", "max_gpu_memory_rank"), _INTEGER_OR_NULL),
    **dict.fromkeys(
        ("elapsed_seconds", "step_seconds", "samples_per_second", "eta_seconds", "mfu"),
        _NUMBER_OR_NULL,
    ),
    "gpu_max": ("two integers", lambda v: v is None or (_INTEGERS[1](v) and len(v) == 2)),
}

# Each kind of line: the keys that tell it from the others, and its fields.
_LINES: dict[Kind, tuple[set[str], dict[str, _Type]]] = {
    "report": (
        {"meters", "partial"},
        {**_WHEN, "meters": _OBJECT, "partial": _FLAG, "progress": _OBJECT},
    ),
    "scalars": ({"scalars"}, {**_WHEN, "scalars": _OBJECT, "from_partial": _FLAG}),
    "alert": ({"meter", "ranks_affected"}, {**_WHEN, **_WHERE, **_ALERT_COUNTS, "note": _TEXT}),
    "slow_rank": ({"slow_rank"}, {**_WHEN, "slow_rank": _OBJECT}),
    "incident": ({"incident"}, {**_WHEN, "incident": _OBJECT}),
    "hparams": ({"hparams"}, {"hparams": _OBJECT}),
    "resume_step": ({"resume_step"}, {"time": _NUMBER, "resume_step": _INTEGER_OR_NULL}),
    "closed": ({"closed"}, {"time": _NUMBER, "closed": _FLAG, "progress": _OBJECT}),
}
# What a line, or a meter in it, means if it leaves these out.
_LINE_DEFAULTS: dict[str, Any] = {
    "partial": False,
    "from_partial": False,
    "progress": {},
    "world_size": 1,
    "note": "",
}
_READING_DEFAULTS: dict[str, Any] = {"nan_count": 0, "inf_count": 0, "kind": "mean"}


def _check(data: dict[str, Any], fields: dict[str, _Type], owner: str = "") -> None:
    for key, (expected, holds) in fields.items():
        if not holds(data.get(key)):
            found = f"not {data[key]!r:.40}" if key in data else "and is missing"
            raise ValueError(f"{key!r:.80}{owner} must be {expected}, {found}")


def _checked_points(given: dict[str, Any], owner: str) -> dict[str, Any]:
    """The columns that are known here."""
    owner = f" in the points{owner}"
    _check(given, {"step": _INTEGERS}, owner)
    length = len(given["step"])
    if length and "value" not in given:
        raise ValueError(f"'value'{owner} is missing")
    columns = {key: given[key] for key in _POINT_FIELDS if key in given}
    for key, column in columns.items():
        expected, holds = _POINT_FIELDS[key]
        is_list = type(column) is list
        if not (len(column) == length and all(map(holds, column)) if is_list else holds(column)):
            raise ValueError(f"{key!r}{owner} must be {expected}, or one for each step")
    return columns | {"step": given["step"]}


def _complete_progress(progress: dict[str, Any]) -> None:
    """Gives the fullest GPU the names that it has in `Progress`."""
    _check(progress, _PROGRESS)
    if fullest := progress.pop("gpu_max", None):
        progress["max_gpu_memory_bytes"], progress["max_gpu_memory_rank"] = fullest


def _check_meters(meters: dict[str, Any]) -> None:
    _check(meters, dict.fromkeys(meters, _OBJECT))
    for name, reading in meters.items():
        meters[name] = _READING_DEFAULTS | reading
        owner = f" of meter {name!r:.80}"
        _check(meters[name], READING_FIELDS, owner)
        if not reading.keys().isdisjoint(KIND_FIELDS):
            _check(reading, KIND_FIELDS, owner)
        if "points" in reading:
            _check(reading, {"points": _OBJECT}, owner)
            meters[name]["points"] = _checked_points(reading["points"], owner)
        if "value" not in reading:
            raise ValueError(f"meter {name!r:.80} has no 'value'")


def _checked_incident(given: dict[str, Any]) -> dict[str, Any]:
    incident = {"ranks": [], "host": "", "name": "", "note": "", "message": ""} | given
    counts = dict.fromkeys((key for key in _ALERT_COUNTS if key in given), _INTEGER)
    _check(incident, _INCIDENT | counts, " of the incident")
    if "phase" in given:
        _check(incident, ORIGIN_FIELDS, " of the incident")
    return incident


def _classify(data: dict[str, Any]) -> Kind | None:
    """Checks and completes a line. None is for a kind that a later version has added."""
    _check(data, {"v": _INTEGER})
    if data["v"] != _VERSION:
        raise ValueError(f"format version {data['v']} is not known here; upgrade rankmeter")
    kind = next((kind for kind, (keys, _) in _LINES.items() if not keys.isdisjoint(data)), None)
    if kind is None:
        return None
    fields = _LINES[kind][1]
    for key, default in _LINE_DEFAULTS.items():
        if key in fields:
            data.setdefault(key, default)
    _check(data, fields)
    if "progress" in fields:
        _complete_progress(data["progress"])
    if kind == "report":
        _check_meters(data["meters"])
    elif kind == "scalars":
        _check(data["scalars"], dict.fromkeys(data["scalars"], _NUMBER_OR_NULL))
    elif kind == "alert" and "phase" in data:
        _check(data, ORIGIN_FIELDS)
    elif kind == "slow_rank":
        _check(data["slow_rank"], _SLOW_RANK)
    elif kind == "incident":
        data["incident"] = _checked_incident(data["incident"])
    return kind


@dataclass(frozen=True)
class Record:
    """One line. `data` is its object, whose known fields have the right types."""

    kind: Kind
    data: dict[str, Any]
    file: str
    line: int


def parse_record(text: bytes, file: str) -> Record | None:
    """A line that was read out of order, so its number is 0. None if it is damaged or unknown."""
    try:
        data = parse_line(text)
        kind = _classify(data)
    except ValueError:
        return None
    return None if kind is None else Record(kind, data, file, 0)


def incident_row(line: dict[str, Any]) -> dict[str, Any]:
    """An incident's members, from its line."""
    row = {"kind": line["incident"]["kind"], "step": line["step"], "time": line["time"]}
    return row | {key: line["incident"][key] for key in _INCIDENT}


class Follower:
    """Gives each line of a run once, as the run goes on. It applies no resume."""

    def __init__(self, dir: str | os.PathLike[str]) -> None:
        self.dir = Path(dir)
        self._files = [LineFollower(self.dir / name) for name in ("metrics.jsonl", "alerts.jsonl")]

    def started(self) -> bool:
        """Whether the folder holds a run yet."""
        return self._files[0].path.is_file()

    def replaced(self) -> bool:
        """Whether a file was replaced by another, which `poll` will give from its first line."""
        return any(file.replaced() for file in self._files)

    def poll(self) -> Iterator[Record]:
        """Yields what is new in metrics.jsonl, then in alerts.jsonl. Raises FormatError."""
        for file in self._files:
            for number, data in file.poll():
                try:
                    kind = _classify(data)
                except ValueError as error:
                    raise FormatError(file.path, number, str(error)) from None
                if kind is not None:
                    yield Record(kind, data, file.path.name, number)
