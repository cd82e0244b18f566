"""What lasts for one `train`, `evaluate` or `predict`: an open logger and some wrapped methods."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from .._frameworks.patches import Patches
from .._frameworks.trainer_log import TrainerLog
from ._entries import Entry, tag_of
from ._stack import EvaluationBatch

Method = Callable[..., Any]

# The Trainer has no event for an exception. One that passes no wrapped method leaves its call here.
_open_calls: dict[Path, Call] = {}


def release(folder: Path | None) -> None:
    """Closes the call that an exception has left open in this folder, of whichever callback."""
    if folder is not None and (call := _open_calls.get(folder)):
        call.abandon()


class Call:
    """Takes a log that was just opened. It is for the training thread."""

    def __init__(self, log: TrainerLog, folder: Path | None, step: int) -> None:
        self.is_open = True
        self._log = log
        self._folder = folder
        self._step = step  # The Trainer's count, for the step that logs belong to.
        self._patches = Patches()
        self._depth = 0
        # Means of losses whose NaNs we have taken from each rank. They would blame rank 0.
        self._traced: set[str] = set()
        if folder is not None:
            _open_calls[folder] = self

    def write(self, entries: Iterable[Entry]) -> None:
        for tag, value, kind in entries:
            if isinstance(value, str):
                self._log.logger.text(tag, value, self._step + self._log.offset)
            elif not (tag in self._traced and isinstance(value, float)) or math.isfinite(value):
                self._log.write(tag, value, kind=kind)

    def end_batch(self, batch: EvaluationBatch) -> None:
        """Writes only the losses that are not finite. The curve's value is the Trainer's."""
        self._log.logger.progress()  # A sign of life, also from a batch that has no loss.
        if batch.losses is not None:
            self._traced.add(tag := tag_of(f"{batch.prefix}_loss"))
            self._log.write(tag, batch.losses, weight=~batch.losses.isfinite())

    def close(self, error: BaseException | None = None) -> None:
        """Collective without an error, and idempotent. Leaves the Trainer as it was."""
        if not self.is_open:
            return
        self.is_open = False
        if self._folder is not None:
            _open_calls.pop(self._folder, None)
        self._patches.remove()
        try:
            self._end_window(error)
        finally:
            self._log.close(error)

    def abandon(self) -> None:
        """Closes a call that has ended unseen. The other ranks may never come."""
        self.close(RuntimeError("an exception has ended the call"))

    def _end_window(self, error: BaseException | None) -> None:
        self._log.end_validation()

    def _wrap(self, owner: object, name: str, around: Method | None = None) -> None:
        """If the method exists. An exception that leaves all wrapped methods closes the call."""
        if callable(getattr(owner, name, None)):
            self._patches.wrap(owner, name, functools.partial(self._guarded, around))

    def _around_last_event(self, method: Method, /, *args: Any, **kwargs: Any) -> Any:
        """Closes only once all callbacks have had it, so that each may still use the logger."""
        control = method(*args, **kwargs)
        self.close()
        return control

    def _guarded(self, around: Method | None, method: Method, /, *args: Any, **kwargs: Any) -> Any:
        self._depth += 1
        try:
            return around(method, *args, **kwargs) if around else method(*args, **kwargs)
        except BaseException as error:
            if self._depth == 1:
                self.close(error)
            raise
        finally:
            self._depth -= 1


class Evaluation(Call):
    """`evaluate` or `predict` outside training, from the end of its first batch on."""

    def __init__(self, log: TrainerLog, folder: Path | None, trainer: Any) -> None:
        log.open_evaluation(trainer.state.global_step, device=trainer.args.device)
        super().__init__(log, folder, trainer.state.global_step)
        self._wrap(trainer, "prediction_step")
        self._wrap(trainer, "compute_metrics")
        for name in "on_evaluate", "on_predict":
            self._wrap(trainer.callback_handler, name, self._around_last_event)

    def end_batch(self, batch: EvaluationBatch) -> None:
        super().end_batch(batch)
        # A subclass's `predict` may send no last event, and the script's further work is no stall.
        self._log.logger.progress(paused=batch.trainer.accelerator.gradient_state.end_of_dataloader)
