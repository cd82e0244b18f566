"""Follows the steps and the epochs of one `fit`."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any

import torch

from .._core import Timer
from .._frameworks.trainer_log import TrainerLog
from . import _batches, _internals
from ._gradients import Bystanders
from ._internals import Logged
from ._values import Owners, TrainingValues


@dataclasses.dataclass
class _Step:
    """The step under way. It may take several batches, and ends with the one that updates."""

    after: int
    """The trainer's `global_step` when it began."""
    samples: int = 0
    is_updating: bool = False
    """An optimizer has begun its step."""
    read: set[tuple[int, int]] = dataclasses.field(default_factory=set)
    """Each optimizer whose gradients were read, by its id, with the `global_step` of then."""


class Training:
    """`take` may come before `start`. All else needs the open log."""

    def __init__(self, trainer: Any, log: TrainerLog, owners: Owners) -> None:
        # From a resume to its first batch. Lightning may validate or end the epoch a second time.
        self.is_repeating = False
        self._trainer = trainer
        self._log = log
        self._owners = owners
        self._values = TrainingValues(log, owners)
        self._step = _Step(0)
        self._stride = 1
        self._fetch: Timer | None = None
        self._bystanders: Bystanders | None = None
        self._hooks = contextlib.ExitStack()

    @property
    def offset(self) -> int:
        """For a checkpoint, which Lightning saves before the step ends here."""
        return self._log.offset + self._is_uncounted()

    def start(self, offset: int | None) -> None:
        trainer = self._trainer
        self._log.open_training(
            trainer.global_step,
            offset=offset,
            total_steps=_batches.last_step(trainer),
            device=trainer.strategy.root_device,
            alone=trainer.world_size == 1,
        )
        self.is_repeating = offset is not None and trainer.global_step > 0
        self._step = _Step(trainer.global_step)
        self._stride = _batches.expected_stride(trainer)
        self._log.logger.progress(validation_every=_batches.steps_between_validations(trainer))
        if hyperparameters := _internals.hyperparameters(trainer):
            self._log.hparams(hyperparameters)

    def take(self, logged: Logged) -> None:
        # A validation may come between the batches of a step, and its flush is for the step before.
        may_be_cut = logged.in_batch and not (self._step.is_updating or self._will_update())
        self._values.take(logged, hold=may_be_cut or self.is_repeating or not self._log.is_open)

    def start_fetch(self) -> None:
        self._log.logger.progress(paused=False)
        self._fetch = self._log.logger.timer("time/data")

    def end_fetch(self) -> None:
        fetch, self._fetch = self._fetch, None
        if fetch is not None:
            fetch.stop()

    def start_batch(self, batch: object) -> None:
        if self._bystanders is None:  # By now the user has had the chance to declare meters.
            self._observe()
        self.is_repeating = False
        if self._will_update():
            self._values.release()
        self._step.samples += _batches.count_samples(self._trainer, batch)
        self._log.logger.progress(epoch=self._trainer.current_epoch)

    def start_update(self, optimizer: Any) -> None:
        """The gradients are ready. Of a line search's many calls, the first counts."""
        step, update = self._step, (id(optimizer), self._trainer.global_step)
        if self._bystanders is None or update in step.read:
            return
        self._values.release()  # A bad loss stands before the gradients that it spoils.
        if not step.read and self._values.names.isdisjoint(("lr", "lr/0")):
            self._log.learning_rates(self._trainer.optimizers)
        step.is_updating = True
        step.read.add(update)
        with self._bystanders.hidden_from(optimizer):
            self._log.gradients(step.after + self._stride)

    def end_batch(self) -> None:
        trainer, step = self._trainer, self._step
        if trainer.global_step == step.after and not self._is_uncounted():
            return
        self._log.offset = self.offset
        self._stride = max(trainer.global_step - step.after, 1)
        self._step = _Step(trainer.global_step)
        self._values.release()
        self._log.logger.progress(samples=step.samples / self._stride or None)
        self._log.end_step(trainer.global_step)

    def end_epoch(self) -> None:
        if self.is_repeating:
            self._values = TrainingValues(self._log, self._owners)
            return
        self._values.end_epoch()
        if "epoch" not in self._values.names:
            step = self._step.after + self._log.offset
            self._log.logger.scalar("epoch", self._trainer.current_epoch, step)
        self._log.end_validation()

    def end(self) -> None:
        self._hooks.close()
        if self._log.is_open:
            self._values.release()

    def _observe(self) -> None:
        trainer, model = self._trainer, self._trainer.lightning_module
        self._log.observe(trainer.model, getattr(trainer.precision_plugin, "scaler", None))
        self._bystanders = Bystanders(model, trainer.optimizers)
        if not model.automatic_optimization:
            for optimizer in trainer.optimizers:
                with contextlib.suppress(AttributeError):  # Not all are built as torch's are.
                    self._hooks.enter_context(optimizer.register_step_pre_hook(self._before_step))

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _before_step(self, optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Lightning has no hook for the optimizers of `self.optimizers(use_pl_optimizer=False)`."""
        self._step.is_updating = True
        if kwargs.get("closure") is None and len(args) == 1:  # A closure has yet to make gradients.
            self.start_update(optimizer)

    def _will_update(self) -> bool:
        automatic = self._trainer.lightning_module.automatic_optimization
        return automatic and not _internals.is_accumulating(self._trainer)

    def _is_uncounted(self) -> bool:
        """Whether this step has updated the model in a way that `global_step` does not count."""
        trainer = self._trainer
        if (
            trainer.lightning_module.automatic_optimization
            or trainer.global_step != self._step.after
        ):
            return False
        by_hand = not any(optimizer.param_groups for optimizer in trainer.optimizers)
        return self._step.is_updating or (by_hand and self._step.samples > 0)
