"""Takes what `self.log` was given to the meters, each value at the step that it belongs to."""

from __future__ import annotations

import warnings
from collections.abc import Callable

import torch

from .._frameworks.kept import kept
from .._frameworks.trainer_log import TrainerLog
from .._types import Kind, Value
from ._internals import Logged
from ._total import EXTREMES, Total

Owners = dict[str, str]
"""For each name of the run, the first of `_STAGES` that has logged it."""

_STAGES = ("train", "val", "test")
_MOST_HELD = 10_000  # For a module that logs on and on, and never steps.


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
        self._held.append((name, kept(logged.value), kept(logged.weight), logged.kind))
        if len(self._held) >= _MOST_HELD and self._log.is_open:
            self.release()


class TrainingValues(Values):
    """An epoch of training spans many windows, so its values are added up here until it ends.

    Lightning's own sums will not do: one NaN spoils them, and does not show before the epoch's end.
    """

    def __init__(self, log: TrainerLog, owners: Owners) -> None:
        super().__init__(log, owners, "train")
        self._totals: dict[tuple[str, Kind], Total] = {}

    def end_epoch(self) -> None:
        for (name, kind), total in self._totals.items():
            self._log.write(name, *total.result(), kind)
        self._totals.clear()
        super().end_epoch()

    def _add_to_epoch(self, name: str, logged: Logged, hold: bool) -> None:
        assert logged.value is not None
        total = self._totals.setdefault((name, logged.kind), Total(logged.kind))
        try:
            total.add(logged.value, logged.weight)
        except (TypeError, RuntimeError) as error:
            warnings.warn(f"rankmeter leaves out {name}: {error}", RuntimeWarning, stacklevel=1)
            return
        if logged.step_name is not None:  # That meter sees each NaN.
            return
        # A finite value has no weight here, so only a NaN is seen. An extreme takes no weight.
        spoilt = (logged.value * 0).isnan()  # `isfinite` takes twice the launches.
        alarm = logged._replace(weight=spoilt * logged.weight)
        if logged.kind in EXTREMES:
            name, alarm = f"{name}_step", alarm._replace(kind="mean")
        self._write(name, alarm, hold)
