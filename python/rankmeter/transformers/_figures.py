"""Each step's loss, gradient norm and learning rate, as the Trainer has them on this rank."""

from __future__ import annotations

import math
from typing import Any

import torch

from .._frameworks.trainer_log import TrainerLog
from .._values.shards import is_distributed
from ._call import Method


class Figures:
    """Its `around_` methods stand in for the Trainer's. Nothing here waits for the device."""

    def __init__(self, log: TrainerLog, trainer: Any, watch: bool) -> None:
        self._log = log
        self._trainer = trainer
        self._watch = watch
        scaler = trainer.accelerator.scaler
        # DeepSpeed scales an fp16 loss by itself.
        self._may_overflow = trainer.args.fp16 or (scaler is not None and scaler.is_enabled())
        self._loss: Any = None
        self._norm: Any = None
        self._rate: Any = None
        if watch:
            log.observe(trainer.model_wrapped, scaler)

    def add_loss(self, loss: Any) -> None:
        """`training_step` returns a batch's share of the step's loss, whatever has scaled it."""
        share = loss.detach().to(torch.float32, copy=True) if torch.is_tensor(loss) else loss
        self._loss = share if self._loss is None else self._loss + share
        if self._trainer.accelerator.sync_gradients:  # Clipping and the optimizer come next.
            self._log.write("train/loss", self._loss)
            self._loss = self._norm = None
            self._log.gradients()

    def around_norm(self, method: Method, /, *args: Any, **kwargs: Any) -> Any:
        self._norm = method(*args, **kwargs)
        return self._norm

    def around_learning_rate(self, method: Method, /, *args: Any, **kwargs: Any) -> Any:
        """The Trainer asks between the optimizer's step and the scheduler's."""
        self._rate = method(*args, **kwargs)
        return self._rate

    def write_norm(self) -> None:
        """Before the optimizer's step. Collective for sharded gradients, as clipping is."""
        trainer, norm = self._trainer, self._norm
        if norm is None and not trainer.args.max_grad_norm:  # transformers 4 then takes none.
            norm = trainer.accelerator.clip_grad_norm_(trainer.model.parameters(), math.inf)
        if norm is None:
            return
        if is_distributed(norm):
            norm = norm.full_tensor()
        if not self._may_overflow:
            self._log.write("train/grad_norm", norm)
            return
        # The scaler skips a step that overflows, so that is no cause for an alert.
        fits = torch.as_tensor(norm).isfinite()
        self._log.write("train/grad_norm", norm, weight=fits)
        if not self._watch:  # The watch counts them too.
            self._log.write("grad/overflows", ~fits, kind="sum", reduce=False)

    def write_schedule(self) -> None:
        """After the optimizer's step."""
        arguments, state = self._trainer.args, self._trainer.state
        self._log.write("train/learning_rate", self._rate, kind="last")
        self._log.write("train/epoch", state.epoch, kind="last")
        if arguments.include_num_input_tokens_seen not in ("no", False):
            self._log.write("train/num_input_tokens_seen", state.num_input_tokens_seen, kind="last")
