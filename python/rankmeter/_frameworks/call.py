"""The open logger of one call of a framework, which no value can make raise."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .._core import Flush, Meter
from .._logger import Logger
from .._types import Kind, Value

if TYPE_CHECKING:
    from ..torch import Watch

_UNWEIGHTED = ("min", "max", "last")


class Call:
    """What lasts for one call of the framework."""

    def __init__(self, logger: Logger, step: int, every: int) -> None:
        self.logger = logger
        self.step = step  # The curves' last.
        self._meters: dict[str, Meter] = {}
        self.watches: dict[str, Watch] = {}
        self.foreign = False  # It evaluates in an earlier job's folder.
        self.true_step: int | None = None  # If it does so at a later step than its own.
        self.flushes: list[Flush] = []
        self._every = every
        self._warned: set[str] = set()

    def write(
        self, name: str, value: Value, weight: Value, kind: Kind, reduce: bool, each_step: bool
    ) -> None:
        try:
            if (meter := self._meters.get(name)) is None:
                meter = self._meters[name] = _find_meter(self.logger, name, kind, reduce, each_step)
            meter.write(value, 1 if meter.kind in _UNWEIGHTED else weight)
        except (TypeError, ValueError, RuntimeError) as error:
            self._warn(name, error)

    def passes_period(self, before: int) -> bool:
        return self._every > 0 and self.step // self._every > before // self._every

    def due(self, step: int) -> int:
        """A step to come, or the multiple of `every` that the count will jump over on its way."""
        multiple = step - step % self._every if self._every else step
        return multiple if multiple > self.step else step

    def values(self) -> dict[str, float]:
        readings = (item for flush in self.flushes for item in flush.result().meters.items())
        return {name: reading.value for name, reading in readings if reading.count}

    def _warn(self, subject: str, error: Exception) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            warnings.warn(f"rankmeter leaves out {subject}: {error}", RuntimeWarning, stacklevel=1)

    @contextlib.contextmanager
    def tolerating(self, subject: str) -> Iterator[None]:
        try:
            yield
        except (TypeError, ValueError, RuntimeError) as error:
            self._warn(subject, error)


def _find_meter(logger: Logger, name: str, kind: Kind, reduce: bool, each_step: bool) -> Meter:
    try:
        return logger.meter(name, kind, reduce, each_step=each_step)
    except ValueError:  # It has other options, or a name that the next line refuses too.
        return logger.meter(name)
