"""Follows one `Trainer.train`, and tells the log where its steps begin and end."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .._core import NonFiniteError
from .._frameworks.trainer_log import TrainerLog
from .._logger import Logger
from ._call import Call, Method
from ._entries import Entry, tag_of
from ._figures import Figures
from ._hparams import hyperparameters
from ._stack import is_training

# Our key among a checkpoint's callback states. Under the class's name, the Trainer would replace
# the callback by a new one, without its options.
_STATE = "rankmeter"
_END = object()


class Training(Call):
    """The Trainer logs, evaluates and saves after `on_step_end`, and all that belongs to the step.

    So the logger's step ends only when the next one asks for its data, or when an evaluation or a
    checkpoint begins. A flush after those draws what they wrote. Every rank makes them alike, so
    what a rank logs never decides on a flush.
    """

    def __init__(
        self, log: TrainerLog, folder: Path | None, trainer: Any, subfolder: str, watch: bool
    ) -> None:
        state = trainer.state
        self._drawn = _already_drawn(state, folder)
        _open(log, trainer, subfolder)
        super().__init__(log, folder, state.global_step)
        self._trainer = trainer
        self._ended = state.global_step  # The last step that the logger knows of.
        self._needs_flush = False
        self._epoch = int(state.epoch or 0)
        self._source: object = None
        self._batches: Iterator[Any] = iter(())
        self._traced.add("train/train_loss")
        self.figures = Figures(log, trainer, watch)
        log.hparams(hyperparameters(trainer))
        if state.global_step and state.epoch and (part := state.epoch % 1):
            done = round(part * state.global_step / state.epoch)
            log.logger.progress(epoch=self._epoch, epoch_step=done + 1)

        self._wrap(trainer, "get_batch_samples", self._around_batches)
        self._wrap(trainer, "training_step", self._around_training_step)
        self._wrap(trainer, "_get_learning_rate", self.figures.around_learning_rate)
        if hasattr(trainer, "_get_grad_norm"):
            self._wrap(trainer, "_get_grad_norm", self.figures.around_norm)
        else:
            self._wrap(trainer.accelerator, "clip_grad_norm_", self.figures.around_norm)
        for name in "evaluate", "predict":
            self._wrap(trainer, name, self._around_evaluation)
        for name in "_save_checkpoint", "_load_best_model":
            self._wrap(trainer, name, self._around_pause)
        # These are wrapped only to see an exception. The first two are not in older versions.
        for name in "_run_epoch", "_finalize_training", "_maybe_log_save_evaluate":
            self._wrap(trainer, name)
        self._wrap(trainer.callback_handler, "call_event")
        self._wrap(trainer.callback_handler, "on_train_end", self._around_last_event)

    def write(self, entries: Iterable[Entry]) -> None:
        super().write(entry for entry in entries if entry.tag not in self._drawn)

    def on_step_end(self) -> None:
        if self._step < (step := self._trainer.state.global_step):
            self._end_window()  # A subclass's own loop has called none of our methods.
            self._step = step
        self.figures.write_schedule()

    def on_epoch_end(self) -> None:
        self._epoch += 1
        self._step = self._trainer.state.global_step
        # If a loader with no length has run dry, the step has ended before the epoch's logs.
        self._needs_flush |= self._ended == self._step

    @property
    def _is_under_way(self) -> bool:
        return bool(self._step > self._trainer.state.global_step)

    def _around_training_step(self, method: Method, /, *args: Any, **kwargs: Any) -> Any:
        if not self._is_under_way:
            self._end_window()
            self._drawn.clear()
            self._step = self._trainer.state.global_step + 1
            self._log.logger.progress(epoch=self._epoch)
        loss = method(*args, **kwargs)
        self.figures.add_loss(loss)
        return loss

    def _around_batches(
        self, method: Method, /, epoch_iterator: Any, *args: Any, **kwargs: Any
    ) -> Any:
        self._end_window()
        if epoch_iterator is not self._source:
            self._source, self._batches = epoch_iterator, _timed(epoch_iterator, self._log.logger)
        result = method(self._batches, *args, **kwargs)
        if batches := len(result[0]):
            arguments = self._trainer.args
            whole = self._trainer.get_total_train_batch_size(arguments)
            self._log.logger.progress(
                samples=whole * batches / arguments.gradient_accumulation_steps
            )
        return result

    def _around_evaluation(self, method: Method, /, *args: Any, **kwargs: Any) -> Any:
        """The flush that follows makes its time a validation's. A pause would hide a hang."""
        if is_training():
            self._end_step()
            self._needs_flush |= not self._is_under_way
        else:  # As after Ctrl-C in a notebook, where no wrapped method was running.
            self.abandon()
        return method(*args, **kwargs)

    def _around_pause(self, method: Method, /, *args: Any, **kwargs: Any) -> Any:
        """The time counts as no step's, and is no stall."""
        self._end_window()  # Or the time of an evaluation before the pause would be a step's.
        self._needs_flush = not self._is_under_way
        self._log.logger.progress(paused=True)
        try:
            return method(*args, **kwargs)
        finally:
            if self.is_open:
                self._log.logger.progress(paused=False)

    def _end_step(self) -> None:
        if not self._is_under_way and self._ended < self._step:
            self._ended = self._step
            self._log.end_step(self._step)

    def _end_window(self, error: BaseException | None = None) -> None:
        # A NaN must not take the place of the exception that is on its way.
        with contextlib.suppress(*([NonFiniteError] if error else [])):
            self._end_step()
            if self._needs_flush:
                self._needs_flush = False
                self._log.end_validation()


def _open(log: TrainerLog, trainer: Any, subfolder: str) -> None:
    """A checkpoint holds the curves' offset from the Trainer's count, if there is one."""
    state = trainer.state
    stored = state.stateful_callbacks.get(_STATE, {}).get("offset", 0)
    log.open_training(
        state.global_step,
        offset=stored if state.global_step else None,
        total_steps=state.max_steps,
        device=trainer.args.device,
        subfolder=subfolder,
    )
    if log.offset:
        state.stateful_callbacks[_STATE] = {"offset": log.offset}


def _already_drawn(state: Any, folder: Path | None) -> set[str]:
    """The tags of a checkpoint's own step, which `eval_on_start` would draw a second time."""
    is_new = folder is None or not any(folder.glob("*tfevents*"))
    if is_new and state.is_world_process_zero:
        return set()
    logs = (entry for entry in state.log_history if entry.get("step") == state.global_step)
    return {tag_of(key) for entry in logs for key in entry}


def _timed(batches: Iterator[Any], logger: Logger) -> Iterator[Any]:
    while True:
        with logger.timer("time/data"):
            batch = next(batches, _END)
        if batch is _END:
            return
        yield batch
