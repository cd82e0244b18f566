"""Adds up one name's values over an epoch."""

from __future__ import annotations

import math
from typing import Any

import torch

from .._types import Kind, Value

EXTREMES: dict[Kind, Any] = {"min": torch.min, "max": torch.max}
_NEUTRAL: dict[Kind, float] = {"min": math.inf, "max": -math.inf}
_MOST_WAITING = 64


class Total:
    """One rank's reduction of finite values, in float64 on their device.

    Values of one weight are reduced together, so that most steps pay only for a copy.
    """

    def __init__(self, kind: Kind) -> None:
        self._kind = kind
        self._value: torch.Tensor | None = None
        self._weight: torch.Tensor | float = 0.0
        self._waiting: list[torch.Tensor] = []
        self._waiting_weight: Any = None

    def add(self, value: torch.Tensor, weight: Any) -> None:
        is_tensor = isinstance(weight, torch.Tensor)  # To compare it would wait for its device.
        if self._waiting and (
            is_tensor or weight != self._waiting_weight or value.device != self._waiting[0].device
        ):
            self._reduce()
        self._waiting.append(value.to(torch.float64, copy=True))
        self._waiting_weight = weight
        if is_tensor or len(self._waiting) == _MOST_WAITING:
            self._reduce()

    def result(self) -> tuple[Value, Value]:
        """A value and a weight, which a meter of this kind merges with the other ranks'."""
        if self._waiting:
            self._reduce()
        if self._value is None or self._kind in EXTREMES:
            return self._value, 1
        if self._kind == "sum":
            return self._value, self._weight > 0
        return self._value / self._weight, self._weight

    def _reduce(self) -> None:
        values, self._waiting = torch.stack(self._waiting), []
        finite, weight = values.isfinite(), self._waiting_weight
        values = values.where(finite, _NEUTRAL.get(self._kind, 0))
        extreme = EXTREMES.get(self._kind)
        part = extreme(values) if extreme else values.sum() * weight
        self._value = part if self._value is None else (extreme or torch.add)(self._value, part)
        self._weight = self._weight + finite.sum(dtype=torch.float64) * weight
