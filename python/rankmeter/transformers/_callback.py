"""The callback, which passes the Trainer's events on to the call that is under way."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

from transformers import TrainerCallback

from .._frameworks.trainer_log import TrainerLog
from .._logger import Logger
from ._call import Call, Evaluation, release
from ._entries import Entry, entries
from ._postponed import Postponed
from ._stack import calling_trainer, evaluation_batch
from ._training import Training


class RankmeterCallback(TrainerCallback):  # type: ignore[misc]
    """Logs a `Trainer` under the tags of its TensorBoard callback, as means over all ranks.

    Every rank's Trainer must have one. It adds no wait for the device, and the files are whole when
    `train`, `evaluate` or `predict` returns. During such a call it wraps some methods of that one
    Trainer, since no event carries the loss.

    A training curve gets a point every `every` steps, and at each evaluation and checkpoint:
    - `train/loss` is what `training_step` returns, summed over a step's batches. A subclass whose
      loop never calls that method gets none. A NaN is alerted whatever `logging_nan_inf_filter`
      says.
    - `train/grad_norm` is the mean norm before clipping, also with `max_grad_norm=0`. With `fp16`,
      steps that overflow count in `grad/overflows` instead.
    - `train/learning_rate` and `train/epoch` are those of the window's last step.
    - `eval/*` and `test/*` are the metrics of `evaluate` and `predict`, or have their
      `metric_key_prefix`. `eval_on_start` is drawn at step 0.

    Any rank may call `Trainer.log`, and keys that an override adds count too, as in TRL. The keys
    `loss`, `grad_norm`, `learning_rate` and `epoch` are ignored. A value belongs to the step under
    way, or after `on_step_end` to the one that has ended. Outside `train`, `evaluate` and
    `predict`, rank 0's value alone is drawn, at the last step.

    The hyperparameters are the `TrainingArguments`, the model's config as `model.*` and PEFT's as
    `peft.*`. Keys that end in `token`, `secret`, `password`, `api_key` and the like are left out,
    as are the Hub's tokens and the passwords of URLs in any text.

    Outside `train`, the logger opens after an evaluation's first batch. That batch's writes are
    kept until then, but not its timers. After an exception that passes no wrapped method, such as a
    loader's in `evaluate`, the logger closes at the next call or at exit.

    If a second `train` has shifted the curves, its checkpoints hold the shift. With
    `restore_callback_states_from_checkpoint` the Trainer then warns that it ignores `rankmeter`,
    which does no harm. `include_num_input_tokens_seen` makes the Trainer wait for the device at
    each batch. Searches by Ray or W&B are not tested.

    Args:
        dir: The run's folder. Each trial of a search has a folder below it.
        options: Those of `rankmeter.Logger`, and `watch=True` to watch the model's layers.
    """

    def __init__(self, dir: str | os.PathLike[str] | None, **options: Any) -> None:
        self._log = TrainerLog(dir, options)
        self._options = options
        self._subfolder = ""
        # The wrapped methods keep it alive. Once it is closed, it must not keep its Trainer so.
        self._last_call: weakref.ref[Call] | None = None
        # What an evaluation's first batch gives to `Trainer.log` and to `logger`, before it opens.
        self._early_logs: list[Entry] = []
        self._early_logger: Postponed | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last_call": None, "_early_logs": [], "_early_logger": None}

    @property
    def logger(self) -> Logger:
        """For notes, histograms and the like. RuntimeError between the Trainer's calls."""
        if self._call or (batch := evaluation_batch()) is None:
            return self._log.logger
        if self._early_logger is None:
            rank, size = batch.trainer.args.process_index, batch.trainer.args.world_size
            self._early_logger = Postponed(rank=rank, world_size=size, is_primary=rank == 0)
        return cast(Logger, self._early_logger)

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        trainer = calling_trainer(state)
        self._subfolder = _trial_name(trainer) if state.is_hyper_param_search else ""
        self._abandon()
        watch = self._options.get("watch", False)
        call = Training(self._log, self._folder, trainer, self._subfolder, watch)
        self._last_call = weakref.ref(call)

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if isinstance(call := self._call, Training):
            call.figures.write_norm()

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if isinstance(call := self._call, Training):
            call.on_step_end()

    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if isinstance(call := self._call, Training):
            call.on_epoch_end()

    def on_prediction_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """An evaluation's first event on all ranks, and so the first that may open the logger."""
        if (batch := evaluation_batch()) is None:
            return
        call = self._call
        if call is None or (batch.is_first and isinstance(call, Evaluation)):
            self._abandon()
            call = Evaluation(self._log, self._folder, batch.trainer)
            self._last_call = weakref.ref(call)
            if self._early_logger:
                self._early_logger.replay(self._log.logger)
            call.write(self._early_logs)
        self._early_logs, self._early_logger = [], None
        call.end_batch(batch)

    def on_predict(self, args: Any, state: Any, control: Any, metrics: Any, **kwargs: Any) -> None:
        self._write(entries(metrics or {}), state)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        """Local, since a subclass may log on some ranks only."""
        batch = evaluation_batch()
        logged = entries(logs or {}, batch.prefix if batch else None)
        if batch and self._call is None:
            self._early_logs += logged
        else:
            self._write(logged, state)

    @property
    def _call(self) -> Call | None:
        call = self._last_call() if self._last_call else None
        return call if call and call.is_open else None

    @property
    def _folder(self) -> Path | None:
        return self._log.dir and self._log.dir / self._subfolder

    def _write(self, logged: Iterable[Entry], state: Any) -> None:
        """Between the Trainer's calls no other rank is sure to come, so rank 0 writes alone."""
        if call := self._call:
            call.write(logged)
        elif state.is_world_process_zero and (logged := list(logged)):
            release(self._folder)
            log = TrainerLog(self._folder, self._options | {"group": "self"})
            log.open_evaluation(state.global_step, offset=self._log.offset)
            call = Call(log, self._folder, state.global_step)
            call.write(logged)
            call.close()

    def _abandon(self) -> None:
        if call := self._call:
            call.abandon()
        release(self._folder)


def _trial_name(trainer: Any) -> str:
    """That of the folder which holds the trial's checkpoints, such as `run-3`."""
    name = os.path.relpath(trainer._get_output_dir(trainer._trial), trainer.args.output_dir)
    return "" if name == os.curdir else name
