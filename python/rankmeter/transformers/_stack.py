"""What the Trainer does not give to a callback, from the frames that have called it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

import torch
from transformers import Trainer


class EvaluationBatch(NamedTuple):
    """Where `evaluate` or `predict` has got to."""

    trainer: Any
    prefix: str
    """Of the metrics' keys, such as "eval"."""
    is_first: bool
    losses: torch.Tensor | None
    """Those of this rank's samples. They are this batch's from `on_prediction_step` on."""


def calling_trainer(state: object) -> Any:
    """The Trainer that has sent an event with this state."""
    for _, trainer in _trainer_methods():
        if getattr(trainer, "state", None) is state:
            return trainer
    raise RuntimeError("RankmeterCallback takes its events from a transformers.Trainer only")


def is_training() -> bool:
    """Unlike `Trainer.is_in_train`, it is false after an exception."""
    return any(name in ("train", "_inner_training_loop") for name, _ in _trainer_methods())


def evaluation_batch() -> EvaluationBatch | None:
    """None unless the caller is inside `Trainer.evaluation_loop`."""
    for frame in _frames():
        if frame.f_code.co_name == "evaluation_loop":
            variables = _variables(frame)
            if isinstance(trainer := variables.get("self"), Trainer):
                return EvaluationBatch(
                    trainer,
                    variables.get("metric_key_prefix", "eval"),
                    variables.get("step") == 0,
                    _own_losses(variables),
                )
    return None


def _trainer_methods() -> Iterator[tuple[str, Any]]:
    for frame in _frames():
        is_method = frame.f_code.co_varnames[:1] == ("self",)
        if is_method and isinstance(owner := frame.f_locals.get("self"), Trainer):
            yield frame.f_code.co_name, owner


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def _variables(frame: FrameType) -> dict[str, Any]:
    variables = dict(snapshot := frame.f_locals)
    if sys.version_info < (3, 13):  # The frame keeps that copy, and with it a batch's logits.
        snapshot.clear()
    return variables


def _own_losses(variables: dict[str, Any]) -> torch.Tensor | None:
    """The loop has gathered a loss for each sample, in the order of the ranks."""
    losses, size = variables.get("losses"), variables.get("batch_size")
    if not isinstance(losses, torch.Tensor) or losses.ndim == 0 or not isinstance(size, int):
        return None
    arguments = variables["self"].args
    if arguments.world_size == 1:
        return losses
    return losses[arguments.process_index * size :][:size]
