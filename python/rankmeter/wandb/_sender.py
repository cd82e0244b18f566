"""What goes into a W&B run, for the sink and the command alike."""

from __future__ import annotations

import datetime
import hashlib
import math
from collections.abc import Callable, Mapping
from typing import Any

from .._core import Incident
from .._trackers import speed_and_memory

STEP_METRIC = "global_step"

_ALERT_WAIT = datetime.timedelta(minutes=120)
_MAX_TITLE = 63


def import_wandb() -> Any:
    try:
        import wandb
    except ImportError as error:
        raise ImportError('this needs W&B\'s SDK: pip install "rankmeter[wandb]"') from error
    return wandb


def _title(lead: str, name: str) -> str:
    """W&B waits between alerts of one title, so each name has its own, however long it is."""
    title = lead + name
    if len(title.encode()) <= _MAX_TITLE:
        return title
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    start = title.encode()[: _MAX_TITLE - len(digest) - 1].decode(errors="ignore")
    return f"{start} {digest}"


class Sender:
    """Until `flush`, gathers each step's values into one row, since W&B wants few calls.

    The step travels as a metric, and never as `step=`: W&B drops a step that is lower than the
    last, as those after a resume are.
    """

    def __init__(self, run: Any, step_metric: str = STEP_METRIC) -> None:
        self._run = run
        self._step_metric = step_metric
        self._rows: dict[int, dict[str, object]] = {}
        self._defined: set[str] = set()
        self._alerted: dict[str, list[float]] = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The times of past alerts are left behind, since their clock may be another host's."""
        vars(self).update(state, _alerted={})

    def add(self, name: str, value: object, step: int) -> None:
        if value is not None and not (isinstance(value, float) and not math.isfinite(value)):
            self._rows.setdefault(step, {})[name] = value

    def add_progress(self, figure: Callable[[str], Any], step: int) -> None:
        """Speed and memory, if a step ended in the window. `figure` reads a `Progress`."""
        for name, value in speed_and_memory(figure).items():
            self._rows.setdefault(step, {}).setdefault(name, value)

    def alert(self, meter: str, message: str, time: float) -> None:
        """Sends it, unless one of that meter's went out within 120 minutes of `time`."""
        # A folder gives its incidents before its alerts, so times may go back.
        times = self._alerted.setdefault(meter, [])
        if any(abs(time - sent) < _ALERT_WAIT.total_seconds() for sent in reversed(times)):
            return
        title = _title("NaN in ", meter)
        self._run.alert(title=title, text=message, level="WARN", wait_duration=_ALERT_WAIT)
        times.append(time)

    def incident(self, incident: Incident, time: float) -> None:
        """A NaN goes as its meter's alert, so that its window's end does not call anyone again."""
        if incident.kind == "nonfinite":
            self.alert(incident.name, incident.message(), time)
            return
        title = f"{incident.kind} at step {incident.step}"
        if incident.ranks:
            title += f" on rank {incident.ranks[0]}"
        if incident.name:
            title += f" in {incident.name}"
        self._run.alert(title=_title("", title), text=incident.message(), level="WARN")

    def configure(self, values: Mapping[str, object]) -> None:
        self._run.config.update(dict(values), allow_val_change=True)

    def flush(self) -> int:
        """Returns the number of rows that it logged."""
        rows, self._rows = self._rows, {}
        # A `scalar` comes before the points of earlier steps, whose window had yet to end.
        for step, row in sorted(rows.items()):
            # Name by name, which leaves the axes of the user's own metrics alone.
            for name in row.keys() - self._defined:
                if "*" not in name and name != self._step_metric:  # A star would be a pattern.
                    self._run.define_metric(name, step_metric=self._step_metric)
                self._defined.add(name)
            self._run.log(row | {self._step_metric: step})
        return len(rows)
