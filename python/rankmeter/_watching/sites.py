"""The two hooks of a watched module."""

from typing import Any

import torch
from torch._compile import _disable_dynamo

from .. import _dynamo
from .._compiled.tickets import ticket
from .nests import tensors_in
from .outlets import Outlet
from .passes import Passes

_is_traced = getattr(torch.compiler, "is_dynamo_compiling", bool)
_is_exporting = getattr(torch.compiler, "is_exporting", bool)


class Site:
    """Dynamo traces the hooks of the modules inside the one that is compiled.

    It must read nothing there that differs between layers, or they would not share a graph.
    """

    has_operators = False  # Without those of `operators`, the hooks break the graph.

    def __init__(self, outlet: Outlet, passes: Passes, place: int) -> None:
        self.outlet = outlet
        self.passes = passes
        self.place = place

    def before(self, module: torch.nn.Module, args: Any, kwargs: Any) -> None:
        if not _is_traced():
            self.enter((args, kwargs))
        elif not Site.has_operators:
            _enter_outside_graph(self, (args, kwargs))
        elif self._belongs_in_graph():
            # The mode is an argument so that Dynamo guards on it: a CUDA graph asks only once.
            torch.ops.rankmeter.enter_module(
                ticket(self), *tensors_in((args, kwargs)), self.outlet.drawn, module.training
            )

    def after(self, module: torch.nn.Module, args: Any, kwargs: Any, result: Any) -> None:
        if not _is_traced():
            self.leave(result)
        elif not Site.has_operators:
            _leave_outside_graph(self, result)
        elif self._belongs_in_graph():
            tensors, main = tensors_in(result)
            if len(tensors) > 1:  # DDP may cut the graph, and the operator not see the inputs.
                given, _ = tensors_in((args, kwargs))
                tensors[1:] = [t for t in tensors[1:] if not any(t is other for other in given)]
            torch.ops.rankmeter.leave_module(ticket(self), tensors, main, self.outlet.drawn)

    def enter(self, arguments: object, main: bool = True) -> None:
        if (call := self.passes.enter(self.outlet, self.place)) is not None:
            tensors, has_main = tensors_in(arguments)
            call.enter(tensors, main and has_main)

    def leave(self, result: object, main: bool = True) -> None:
        if (call := self.passes.leave(self.outlet)) is not None:
            tensors, has_main = tensors_in(result)
            call.leave(tensors, main and has_main)

    def _belongs_in_graph(self) -> bool:
        if _is_exporting() or torch._C._are_functorch_transforms_active():
            return False
        # With gradients, a checkpoint may repeat the call, and must get the same graph then.
        return torch.is_grad_enabled() or not self.passes.thread.evaluates


_enter_outside_graph: Any = _disable_dynamo(Site.enter)
_leave_outside_graph: Any = _disable_dynamo(Site.leave)
_dynamo.exempt(vars(Site).values())
