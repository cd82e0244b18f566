"""Takes what `self.log` was given to the meters, each value at the step that it belongs to."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import torch

from .._frameworks.trainer_log import TrainerLog
from .._types import Kind, Value
from ._internals import Logged

Owners = dict[str, str]
"""For each name of the run, the first of `_STAGES` that has logged it."""

_STAGES = ("train", "val", "test")
_MOST_HELD = 10_000  # For a module that logs on and on, and never steps.
_EXTREMES: dict[Kind, Any] = {"min": torch.fmin, "max": torch.fmax}  # They pass over a NaN.


class Values:
    """The values of an evaluation. It lies within one window, so the meters reduce them."""

    def __init__(self, log: TrainerLog, owners: Owners, stage: str) -> None:
        self.names: set[str] = set()
        self._log = log
        self._owners = owners
        self._stage = stage
        self._held: list[tuple[str, Value, Value, Kind]] = []
        self._metrics: dict[str, Callable[[], torch.Tensor | None]] = {}

    def take(self, logged: Logged, hold: bool) -> None:
        """With `hold`, what it would write now is kept back until `release`."""
        if logged.step_name is not None:
            self._write(self._claim(logged.step_name), logged, hold)
        if logged.epoch_name is not None and logged.computed is not None:
            self._metrics[self._claim(logged.epoch_name)] = logged.computed
        elif logged.epoch_name is not None:
            self._add_to_epoch(self._claim(logged.epoch_name), logged, hold)

    def release(self) -> None:
        held, self._held = self._held, []
        for write in held:
            self._log.write(*write)

    def end_epoch(self) -> None:
        """A TorchMetrics object has merged the ranks by itself, when Lightning computed it."""
        for name, computed in self._metrics.items():
            self._log.write(name, computed())
        self._metrics.clear()

    def _claim(self, name: str) -> str:
        """The curve's name. Stages meet at one step, so under one name they would be averaged."""
        self.names.add(name)
        owner = min(self._owners.get(name, self._stage), self._stage, key=_STAGES.index)
        self._owners[name] = owner
        return name if owner == self._stage else f"{self._stage}/{name}"

    def _add_to_epoch(self, name: str, logged: Logged, hold: bool) -> None:
        self._write(name, logged, hold)

    def _write(self, name: str, logged: Logged, hold: bool) -> None:
        if not hold:
            self._log.write(name, logged.value, logged.weight, logged.kind)
            return
        self._held.append((name, _snapshot(logged.value), _snapshot(logged.weight), logged.kind))
        if len(self._held) >= _MOST_HELD and self._log.is_open:
            self.release()


class TrainingValues(Values):
    """An epoch of training spans many windows, so its values are added up here until it ends.

    Lightning's own sums will not do: one NaN spoils them, and does not show before the epoch's end.
    """

    def __init__(self, log: TrainerLog, owners: Owners) -> None:
        super().__init__(log, owners, "train")
        self._totals: dict[tuple[str, Kind], _Total] = {}

    def end_epoch(self) -> None:
        for (name, kind), total in self._totals.items():
            self._log.write(name, *total.result(), kind)
        self._totals.clear()
        super().end_epoch()

    def _add_to_epoch(self, name: str, logged: Logged, hold: bool) -> None:
        assert logged.value is not None
        total = self._totals.setdefault((name, logged.kind), _Total(logged.kind))
        try:
            left_out = total.add(logged.value, logged.weight)
        except (TypeError, RuntimeError) as error:
            warnings.warn(f"rankmeter leaves out {name}: {error}", RuntimeWarning, stacklevel=1)
            return
        if logged.step_name is not None:  # That meter sees each NaN.
            return
        # A finite value has no weight here, so only a NaN is seen. An extreme takes no weight.
        alarm = logged._replace(weight=left_out)
        if logged.kind in _EXTREMES:
            name, alarm = f"{name}_step", alarm._replace(kind="mean")
        self._write(name, alarm, hold)


class _Total:
    """One rank's reduction of finite values, in float64 on their device."""

    def __init__(self, kind: Kind) -> None:
        self._kind = kind
        self._value: torch.Tensor | None = None
        self._weight: torch.Tensor | float = 0.0

    def add(self, value: torch.Tensor, weight: Any) -> Value:
        """Returns the weight that it has left out: all of it if the value is not finite, else 0."""
        finite = value.isfinite()
        taken = finite.double() * weight
        term = torch.where(finite, value * taken, math.nan if self._kind in _EXTREMES else 0)
        if self._value is not None:
            term = _EXTREMES.get(self._kind, torch.add)(self._value, term)
        self._value, self._weight = term, self._weight + taken
        left_out: torch.Tensor = weight - taken
        return left_out

    def result(self) -> tuple[Value, Value]:
        """A value and a weight, which a meter of this kind merges with the other ranks'."""
        if self._value is None or self._kind in _EXTREMES:
            return self._value, 1
        if self._kind == "sum":
            return self._value, self._weight > 0
        return self._value / self._weight, self._weight


def _snapshot(value: Value) -> Value:
    """A CUDA graph's next replay, for one, overwrites its results."""
    return value.detach().clone() if isinstance(value, torch.Tensor) else value
