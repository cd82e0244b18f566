"""Hands the tensors on one side of one module to the core."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch

from .. import _core, _dynamo
from .._values.shards import is_distributed
from .elements import readable

INPUT, OUTPUT, OUTPUT_GRAD, INPUT_GRAD = range(4)

_NO_MAIN = torch.empty(0, device="cpu")


class Outlet(Protocol):
    """Where a module's probes go: to the core, or into the graph that is being traced."""

    drawn: bool

    def read(
        self, side: int, tensors: Sequence[torch.Tensor], main: bool = True, figures: bool = True
    ) -> None:
        """`main`: the first tensor is the module's main one, in which −inf is no mask."""

    def feed(self, source: Any, tensor: torch.Tensor) -> None:
        """Its main input is the unchanged main output of `source`, an outlet of the same class."""


class CoreOutlet:
    """Any thread may call it. It waits for no device, starts no collective and does not raise."""

    def __init__(
        self,
        native: _core.ModelWatch,
        index: int,
        drawn: bool,
        scale: Callable[[], torch.Tensor | None],
    ) -> None:
        self.drawn = drawn
        self._native = native
        self._index = index
        self._scale = scale

    def read(
        self, side: int, tensors: Sequence[torch.Tensor], main: bool = True, figures: bool = True
    ) -> None:
        try:
            parts, is_partial = local_parts(tensors)
            self._probe(side, parts if main else [_NO_MAIN, *parts], figures and not is_partial)
        except Exception as error:
            warn_of(error)

    def feed(self, source: "CoreOutlet", tensor: torch.Tensor | None = None) -> None:
        if source._native is self._native:  # A graph may hold several watched models.
            self._native.feed(self._index, source._index)

    def _probe(self, side: int, parts: list[torch.Tensor], figures: bool) -> None:
        scale = self._scale() if side >= OUTPUT_GRAD else None
        try:
            self._native.probe(self._index, side, parts, scale, figures)
        except TypeError:  # One is sparse or complex, or its values are out of reach.
            parts = [_NO_MAIN if part is None else part for part in map(readable, parts)]
            self._native.probe(self._index, side, parts, scale, figures)


def warn_of(error: Exception) -> None:
    """A tensor that we cannot handle must not end the job. Python shows each text once."""
    warnings.warn(f"rankmeter cannot watch an activation: {error!r}", stacklevel=1)


def local_parts(tensors: Sequence[Any]) -> tuple[list[torch.Tensor], bool]:
    """This rank's elements of each, and whether any are only terms of a sum over the ranks."""
    parts, is_partial = [], False
    for tensor in tensors:
        if is_distributed(tensor):
            is_partial = is_partial or any(p.is_partial() for p in tensor.placements)
            tensor = tensor._local_tensor
        if tensor.is_nested:
            tensor = tensor.detach().values()
        parts.append(tensor)
    return parts, is_partial


_dynamo.exempt([*vars(CoreOutlet).values(), local_parts])
