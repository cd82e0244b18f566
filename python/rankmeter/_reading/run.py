"""What `rankmeter.read` returns."""

from dataclasses import MISSING, dataclass, field, fields
from typing import TYPE_CHECKING, Any

from .points import Packed, Points
from .points import Row as Row

if TYPE_CHECKING:
    import pandas


def _members(run: "Run") -> Row:
    """Like `vars`, but it leaves the lists packed."""
    members: Row = object.__getattribute__(run, "__dict__")
    return members


@dataclass(frozen=True)
class Run:
    """A run as it stood when it was read. Each list is ready for `pandas.DataFrame`.

    `points`, `alerts` and `incidents` are made when they are first used. `==`, `vars`, pickling and
    `dataclasses.asdict` use all three.
    """

    points: list[Row] = field(repr=False)
    """One row for each step and name, in that order, with a reading's fields.

    The list is made when it is first used. For a long run `series` and `to_pandas` cost much less.
    """
    alerts: list[Row] = field(repr=False)
    """Earliest first. A NaN is among them even if its window never ended."""
    slow_ranks: list[Row] = field(repr=False)
    """One row for each `SlowRank`, with its members."""
    hparams: Row
    """The hyperparameters by name. A later value replaces an earlier one."""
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
    """One row for each `Incident`, with its members, in the order in which they were logged."""

    def series(self, name: str) -> dict[int, float]:
        """One name's values by step. Raises KeyError if it has none."""
        if packed := self._packed_points():
            values = packed.series(name)
        else:
            values = {row["step"]: row["value"] for row in self.points if row["name"] == name}
        if not values:
            raise KeyError(name)
        return values

    def to_pandas(self) -> "pandas.DataFrame":
        """`points` as a table, with NaN for what is missing. It needs pandas."""
        try:
            import pandas
        except ImportError as error:
            raise ImportError("Run.to_pandas needs pandas: pip install pandas") from error
        packed = self._packed_points()
        return packed.frame() if packed else pandas.DataFrame(self.points)

    def _packed_points(self) -> Points | None:
        """Once there is a list, that counts, since its owner may have changed it."""
        points = _members(self).get("points")
        return points if isinstance(points, Points) else None

    if not TYPE_CHECKING:  # A type checker would take any name for a member.

        def __getattribute__(self, name: str) -> Any:
            """`read` leaves the long lists packed. Each is made here, when it is first used."""
            members = _members(self)
            for key in list(members) if name == "__dict__" else [name]:
                if isinstance(packed := members.get(key), Packed):
                    rows = packed.dicts()
                    if members[key] is packed:  # Or another thread was quicker.
                        members[key] = rows
            return object.__getattribute__(self, name)

        def __dir__(self) -> list[str]:
            return [*{*dir(type(self)), *_members(self)}]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A member that is newer than the pickle gets its default, so each new one needs one."""
        for member in fields(self):
            if member.default_factory is not MISSING:
                vars(self)[member.name] = member.default_factory()
        vars(self).update(state)
