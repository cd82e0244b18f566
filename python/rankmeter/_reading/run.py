"""What `rankmeter.read` returns."""

from dataclasses import MISSING, dataclass, field, fields
from typing import Any

Row = dict[str, Any]


@dataclass(frozen=True)
class Run:
    """A run as it stood when it was read. Each list is ready for `pandas.DataFrame`."""

    points: list[Row] = field(repr=False)
    """One row for each step and name, in that order, with a reading's fields."""
    alerts: list[Row] = field(repr=False)
    """Earliest first. A NaN is among them even if its window never ended."""
    slow_ranks: list[Row] = field(repr=False)
    hparams: Row
    step: int | None
    """Of the last report."""
    time: float | None
    """Of the last report or the close, in seconds since 1970."""
    partial: bool
    """Whether the last report lacks some rank's values."""
    progress: Row
    """The latest figures. Those that are not known are left out."""
    closed: bool
    """Whether the last start closed its logger. If not, it is running or was killed."""
    incidents: list[Row] = field(default_factory=list, repr=False)
    """In the order in which they were told, with the members of an `Incident`."""

    def series(self, name: str) -> dict[int, float]:
        """One name's values by step. Raises KeyError if it has none."""
        values = {row["step"]: row["value"] for row in self.points if row["name"] == name}
        if not values:
            raise KeyError(name)
        return values

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A member that is newer than the pickle gets its default, so each new one needs one."""
        for member in fields(self):
            if member.default_factory is not MISSING:
                vars(self)[member.name] = member.default_factory()
        vars(self).update(state)
