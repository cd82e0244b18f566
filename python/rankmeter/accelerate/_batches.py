"""Follows the prepared loaders: for data time, for throughput, and as signs of what comes next."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any

from ._curves import Curves
from ._steps import Steps

_DATA_TIME = "time/data"
_END: Any = object()


class Batches:
    """A loader is for training once a backward pass has followed one of its batches.

    Loaders that another thread reads ahead are left alone, since training does not wait for them.
    """

    def __init__(self, steps: Steps, curves: Curves) -> None:
        self._steps = steps
        self._curves = curves
        self._thread: int | None = threading.get_ident()
        self._for_training: weakref.WeakSet[Any] = weakref.WeakSet()
        self._samples = 0  # From those, since the last backward pass.
        # The seconds and samples of each other loader's latest batch.
        self._undecided: weakref.WeakKeyDictionary[Any, tuple[float, int]] = (
            weakref.WeakKeyDictionary()
        )

    @property
    def may_be_in_step(self) -> bool:
        """Whether a batch is in use that may turn out to be for training."""
        return bool(self._undecided) and not self._steps.is_evaluating()

    def follow(self, loader: Any, batches: Iterator[Any]) -> Iterator[Any]:
        """The same batches."""
        is_over = was_over = False
        try:
            while (batch := self._fetch(loader, batches, is_over)) is not _END:
                is_over = loader.end_of_dataloader and not was_over
                yield batch
                was_over = loader.end_of_dataloader  # Another pass in between leaves it true.
        finally:
            if threading.get_ident() == self._thread:
                self._steps.expect_batches(False)

    def on_backward(self) -> None:
        """Counts the batches so far for the open step."""
        for loader, (seconds, samples) in list(self._undecided.items()):
            self._for_training.add(loader)
            self._curves.log.write(_DATA_TIME, seconds)
            self._samples += samples
        self._undecided.clear()
        self._steps.samples += self._samples
        self._samples = 0

    def on_evaluation(self) -> None:
        self._undecided.clear()

    def stop(self) -> None:
        self._thread = None

    def _fetch(self, loader: Any, batches: Iterator[Any], is_over: bool) -> Any:
        steps = self._steps
        if threading.get_ident() != self._thread:
            return next(batches, _END)
        if is_over:
            self._undecided.pop(loader, None)
            steps.on_validation()  # What follows an epoch is no part of a step.
            return next(batches, _END)
        if steps.is_evaluating():
            steps.on_validation()
            steps.expect_batches(True)
            return next(batches, _END)
        if loader in self._for_training:
            steps.on_fetch()
            with self._curves.logger.timer(_DATA_TIME):
                batch = next(batches, _END)
            if batch is not _END:
                self._samples += steps.prepared.samples_in(batch, loader)
            return batch
        began = time.perf_counter()
        if (batch := next(batches, _END)) is not _END:
            seconds = time.perf_counter() - began
            self._undecided[loader] = seconds, steps.prepared.samples_in(batch, loader)
        return batch
