"""Shows the watch only the gradients that an optimizer is about to use."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import torch


class Bystanders:
    """For each optimizer, the model's parameters that it does not update.

    Their gradients are stale, or are a by-product, as a GAN's generator leaves in its critic.
    """

    def __init__(self, model: torch.nn.Module, optimizers: Iterable[Any]) -> None:
        # After a forward pass alone FSDP shows gathered copies, but an optimizer has the shards.
        self._parameters = {*model.parameters()}.union(*map(_parameters_of, optimizers))
        self._found: dict[int, tuple[Any, int, list[torch.Tensor]]] = {}

    @contextlib.contextmanager
    def hidden_from(self, optimizer: Any) -> Iterator[None]:
        hidden = [(p, p.grad) for p in self._of(optimizer) if p.grad is not None]
        try:
            for parameter, _ in hidden:
                parameter.grad = None
            yield
        finally:
            for parameter, gradient in hidden:
                parameter.grad = gradient

    def _of(self, optimizer: Any) -> list[torch.Tensor]:
        size = sum(len(group["params"]) for group in optimizer.param_groups)  # Fine-tuning adds.
        known, known_size, others = self._found.get(id(optimizer), (None, 0, []))
        if known is not optimizer or known_size != size:
            others = list(self._parameters.difference(_parameters_of(optimizer)))
            self._found[id(optimizer)] = optimizer, size, others
        return others


def _parameters_of(optimizer: Any) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]
