"""The size of a batch, and the number of batches to come."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any

import torch


def leading_size(batch: object) -> int | None:
    """The length of the batch's first tensor. Lightning's own search may warn, raise or consume."""
    if isinstance(batch, torch.Tensor):
        return batch.size(0) if batch.ndim else 1
    parts: Iterable[object] = ()
    if isinstance(batch, Mapping):
        parts = batch.values()
    elif isinstance(batch, list | tuple):
        parts = batch
    elif dataclasses.is_dataclass(batch):
        parts = (getattr(batch, field.name, None) for field in dataclasses.fields(batch))
    return next((size for size in map(leading_size, parts) if size is not None), None)


def count_samples(trainer: Any, batch: object) -> int:
    """Over all ranks, each taken to have as many as this one; 0 if it is not known.

    The loader knows best, since a tensor's first dimension may be time or colour. But its last
    batch may be short.
    """
    size = getattr(trainer.train_dataloader, "batch_size", None)
    if not isinstance(size, int):
        size = leading_size(batch) or 0
    elif trainer.is_last_batch:
        size = min(size, leading_size(batch) or size)
    # Ranks that share a model by tensor parallelism share their batch too.
    sampler = getattr(trainer.strategy, "distributed_sampler_kwargs", None) or {}
    return int(size * sampler.get("num_replicas", trainer.world_size))


def expected_stride(trainer: Any) -> int:
    """By how much `global_step` will grow at a time. It counts the steps of each optimizer."""
    return max(len(trainer.optimizers), 1)


def last_step(trainer: Any) -> int | None:
    limits = [trainer.max_steps] if trainer.max_steps > 0 else []
    if (trainer.max_epochs or 0) > 0 and math.isfinite(trainer.num_training_batches):
        updates = math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
        limits.append(trainer.max_epochs * updates * expected_stride(trainer))
    return min(limits, default=None)


def steps_between_validations(trainer: Any) -> int | None:
    batches = trainer.val_check_batch
    if not trainer.enable_validation or not batches or not math.isfinite(batches):
        return None
    updates: int = math.ceil(batches / trainer.accumulate_grad_batches)
    return updates * int(trainer.check_val_every_n_epoch or 1) * expected_stride(trainer)
