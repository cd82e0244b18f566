"""One call of `fit`, `validate` or `test`."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._frameworks.trainer_log import TrainerLog
from . import _internals
from ._internals import Logged
from ._training import Training
from ._values import Owners, Values


class Loaded(NamedTuple):
    """What the call's checkpoint says."""

    step: int
    offset: int | None


class Call:
    """Listens to the trainer from `setup` on, and passes what it hears to training or evaluation.

    The log opens later, when the trainer has restored its step and is past the sanity check.
    """

    def __init__(
        self, trainer: Any, stage: str, callback: object, log: TrainerLog, owners: Owners
    ) -> None:
        self.log = log
        self.loaded: Loaded | None = None
        self.training = Training(trainer, log, owners)
        self._trainer = trainer
        self._callback = callback
        self._evaluation = Values(log, owners, "test" if stage == "test" else "val")
        self._taps = _internals.tap(trainer, stage, self)

    @property
    def offset(self) -> int | None:
        """For a checkpoint. A `Tuner` saves and loads one before training, which is no resume."""
        if self.log.is_open:
            return self.training.offset
        return self.loaded.offset if self.loaded else None

    def start_training(self) -> None:
        self.training.start(self.offset)

    def start_evaluation(self) -> None:
        trainer = self._trainer
        if trainer.sanity_checking:
            return
        if not self.log.is_open:
            step, offset = self.loaded or (trainer.global_step, None)
            device, alone = trainer.strategy.root_device, trainer.world_size == 1
            self.log.open_evaluation(step, offset=offset, device=device, alone=alone)
        self._evaluation.release()

    def pause(self) -> None:
        """Stops the steps' clock until the next batch is fetched, or the step ends."""
        if self.log.is_open:
            self.log.logger.progress(paused=True)

    def end(self, error: BaseException | None) -> None:
        self._taps.remove()
        self.training.end()
        self.log.close(error)

    def take(self, logged: Logged, training: bool) -> None:
        if self._counts() and training:
            self.training.take(logged)
        elif self._counts() and not self.training.is_repeating:
            self._evaluation.take(logged, hold=not self.log.is_open)

    def start_fetch(self) -> None:
        if self._is_running():
            self.training.start_fetch()

    def end_fetch(self) -> None:
        self.training.end_fetch()

    def end_batch(self) -> None:
        if self._is_running() and self._trainer.training:
            self.training.end_batch()
        elif self._is_running():  # A sign of life, since TorchMetrics write only at the end.
            self.log.logger.progress()

    def end_epoch(self) -> None:
        if self._is_running() and self._trainer.training:
            self.training.end_epoch()
        elif self._is_running() and not self.training.is_repeating:
            self._evaluation.end_epoch()
            self.log.end_validation()

    def _counts(self) -> bool:
        """A `Tuner` takes the callbacks away for its trials, at the start or in mid-training."""
        attached = any(callback is self._callback for callback in self._trainer.callbacks)
        return attached and not self._trainer.sanity_checking

    def _is_running(self) -> bool:
        return self.log.is_open and self._counts()
