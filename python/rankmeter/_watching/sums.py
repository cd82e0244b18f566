"""Reads the gradient of a module's input as one tensor, where a traced graph shows that it may.

A residual block gives its input two terms. To read each, a compiler must store a tensor that it
would have fused into the addition. If no one else adds a term, their sum says the same.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch._aot_autograd.functional_utils import from_fun
from torch.fx.experimental.proxy_tensor import get_proxy_mode, get_proxy_slot

from .backward import Claim, Entry, Reader
from .outlets import INPUT_GRAD, Outlet, local_parts


class SumReader(Reader):
    """For one trace. It holds a module's terms back until their sum or another probe comes."""

    def __init__(self) -> None:
        self._owner: Outlet | None = None
        self._terms: list[torch.Tensor] = []

    def note_input(self, outlet: Outlet, tensor: Any, entry: Entry) -> None:
        tensor.register_hook(functools.partial(self._on_sum, outlet, entry))

    def leaving(self, outlet: Outlet, gradients: list[torch.Tensor], are_last: bool) -> None:
        if outlet is not self._owner:
            self._flush()
        self._owner = outlet
        self._terms += gradients
        if are_last:
            self._flush()

    def arriving(self, outlets: Sequence[Claim], gradient: torch.Tensor, figures: bool) -> None:
        self._flush()
        super().arriving(outlets, gradient, figures)

    def _on_sum(self, outlet: Outlet, entry: Entry, total: torch.Tensor | None) -> None:
        if total is not None and self._terms:
            terms = {_node_of(term): term for term in self._terms}
            if None not in terms and (used := _addends(_node_of(total), terms)) is not None:
                self._terms = [total, *(term for node, term in terms.items() if node not in used)]
        self._flush()
        if total is not None and not entry.is_closed:  # The call ends in a later graph.
            outlet.read(INPUT_GRAD, [total])

    def _flush(self) -> None:
        if self._owner is not None and self._terms:
            self._owner.read(INPUT_GRAD, self._terms)
        self._terms = []


def _node_of(tensor: torch.Tensor) -> torch.fx.Node | None:
    if (mode := get_proxy_mode()) is None:
        return None
    inner: Any = from_fun(local_parts([tensor])[0][0])
    slot = get_proxy_slot(inner, mode.tracer, None)
    return None if slot is None else slot.proxy.node


def _addends(node: Any, terms: dict[Any, torch.Tensor]) -> list[Any] | None:
    """The terms that it is the sum of, or None if it has others."""
    if node in terms:
        return [node]
    if getattr(node, "target", None) is not torch.ops.aten.add.Tensor:
        return None
    left, right = (_addends(argument, terms) for argument in node.args)
    return None if left is None or right is None else left + right
