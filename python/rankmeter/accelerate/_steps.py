"""Finds the steps and the validations in a loop that is the script's own."""

from __future__ import annotations

from typing import Any

import torch

from ._curves import Curves
from ._prepared import Prepared
from ._values import Entry


class Steps:
    """Is told what the script does, and tells the curves. For the training thread.

    A step is finished when an optimizer has stepped. It stays open until the next begins: with the
    first work after every optimizer has stepped, or after a new batch for training was fetched.
    """

    def __init__(self, accelerator: Any, curves: Curves) -> None:
        self._accelerator = accelerator
        self._curves = curves
        self.samples = 0
        """Those of the open step, over all ranks."""
        self._validating = False
        self._fetched = False  # A batch for training, since an optimizer last stepped.
        self._stepped: set[int] = set()  # The optimizers, by their ids.
        self._read: set[str] = set()  # The models whose gradients have been read.
        self._trains_in_training_mode = True
        self._sees_forward = False  # It does not in a compiled model.
        self.adopt(Prepared(accelerator))

    def adopt(self, prepared: Prepared) -> None:
        self.prepared = prepared
        self._expected = set(map(id, prepared.optimizers))
        self._fetched = bool(self._stepped)  # Whatever the new objects do is a new step.
        self._observing = False
        if self._curves.log.is_open:
            self._curves.log.forget_models()

    def is_evaluating(self) -> bool:
        return not torch.is_grad_enabled() or self._left_training_mode()

    def on_fetch(self) -> None:
        """The script asks for a batch for training.

        The next step may as well begin a little later, and a validation that comes first then
        still lands on the step before.
        """
        self._fetched = bool(self._stepped)
        self._validate(False)
        if not self._sees_forward:
            self.on_use()

    def on_validation(self) -> None:
        self._validate(True)

    def on_forward(self) -> None:
        if not self.is_evaluating():
            if self.prepared.forward_is_shared():
                self._sees_forward = True
                self.on_work()
        elif self._left_training_mode() or (self._all_stepped() and not self._fetched):
            self._validate(True)

    def on_use(self) -> None:
        """Something is about to be logged. Local."""
        if self._fetched and not self._validating and self._curves.is_training:
            self._begin()

    def on_work(self) -> None:
        """A forward or backward pass for training. The first is collective, and waits."""
        if not self.prepared.optimizers:
            return
        self._validate(False)
        if not self._curves.is_training:
            self._forget_step()
            self._observing = False
            self._curves.start_training(self.prepared)
        elif self._fetched or self._all_stepped():
            self._begin()
        if not self._observing:
            self._observing = True
            for name, model in self.prepared.models.items():
                self._curves.log.observe(model, self._accelerator.scaler, name)

    def on_log(self, entries: list[Entry], step: int | None, in_batch: bool) -> None:
        if not self._curves.hold(entries, step, bool(self.prepared.optimizers), in_batch):
            if self._left_training_mode():
                self._validate(True)
            self.on_use()
            self._curves.write(entries)

    def read_gradients(self, models: set[str]) -> None:
        """Once in a step for each."""
        if self._curves.is_training and (names := models - self._read):
            self._read |= names
            self._curves.log.gradients(names=sorted(names))

    def before_optimizer(self, optimizer: Any, has_closure: bool) -> None:
        if id(optimizer) in self._stepped:  # So the others sit out some iterations.
            self._expected = set(self._stepped)
        self.on_work()
        if not has_closure:  # That has yet to make them.
            self.read_gradients(self.prepared.trained_by(optimizer))
        if not self._stepped:
            self._curves.log.learning_rates(self.prepared.optimizers)

    def after_optimizer(self, optimizer: Any) -> None:
        if not self._stepped:
            self._curves.finish_step()
        self._stepped.add(id(optimizer))
        self._expected.add(id(optimizer))
        self._trains_in_training_mode = self.prepared.in_training_mode()

    def pause(self, paused: bool) -> None:
        """Stops the steps' clock, which stays so during a validation."""
        if self._curves.log.is_open:
            self._curves.logger.progress(paused=paused or self._validating)
            self.expect_batches(False)

    def expect_batches(self, expected: bool) -> None:
        """A validation over a prepared loader is every rank's, so a halt in it is a stall.

        In any other the primary may be working alone, for as long as it likes.
        """
        if self._curves.log.is_open:
            self._curves.logger._native.watch_pauses(expected)

    def _begin(self) -> None:
        self._forget_step()
        self._curves.begin_step()

    def _forget_step(self) -> None:
        self._stepped, self._read, self._fetched, self.samples = set(), set(), False, 0

    def _all_stepped(self) -> bool:
        return bool(self._stepped) and self._stepped >= self._expected

    def _left_training_mode(self) -> bool:
        """Some scripts train in eval mode, in which `from_pretrained` leaves a model."""
        prepared = self.prepared
        could = self._trains_in_training_mode and bool(prepared.models)
        return could and not prepared.in_training_mode()

    def _validate(self, validating: bool) -> None:
        if validating != self._validating:
            self._validating = validating
            self.pause(False)
