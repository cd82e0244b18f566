"""The two hooks of a watched module."""

from collections.abc import Callable
from typing import Any

import torch
from torch._compile import _disable_dynamo

from .. import _dynamo
from .._compiled.tickets import ticket
from . import breaks
from .nests import attributes_in, tensors_in
from .outlets import Outlet, warn_of
from .passes import Passes

_is_traced = getattr(torch.compiler, "is_dynamo_compiling", bool)
_is_exporting = getattr(torch.compiler, "is_exporting", bool)


class Site:
    """Dynamo traces the hooks of the modules inside the one that is compiled.

    It must read nothing there that differs between layers, or they would not share a graph.
    """

    # Once Dynamo is loaded, one of these is set.
    effects: Any = None  # That module, when the operators are defined.
    breaks_graph = False

    def __init__(self, outlet: Outlet, passes: Passes, place: int) -> None:
        self.outlet = outlet
        self.passes = passes
        self.place = place

    def before(self, module: torch.nn.Module, args: Any, kwargs: Any) -> None:
        if _is_traced() and not self._is_wanted_in_graph():
            return
        if Site.breaks_graph:
            _call_outside_graph(self, args, kwargs)
        elif not _is_traced():
            self.call(args, kwargs)
        else:
            # The mode is an argument so that Dynamo guards on it: a CUDA graph asks only once.
            torch.ops.rankmeter.module_entered(
                ticket(self), *tensors_in((args, kwargs)), self.outlet.drawn, module.training
            )

    def after(self, module: torch.nn.Module, args: Any, kwargs: Any, result: Any) -> None:
        if _is_traced() and not self._is_wanted_in_graph():
            return
        if Site.breaks_graph:
            _leave_outside_graph(self, result)
        elif not _is_traced():
            self.leave(result)
        else:
            tensors, main = tensors_in(result)
            if len(tensors) > 1:  # DDP may cut the graph, and the operator not see the inputs.
                given, _ = tensors_in((args, kwargs))
                tensors[1:] = [t for t in tensors[1:] if not any(t is other for other in given)]
            torch.ops.rankmeter.module_left(ticket(self), tensors, main, self.outlet.drawn)

    def call(self, args: Any, kwargs: Any) -> None:
        self.enter((args, kwargs) if self.place else (args, kwargs, attributes_in(args, kwargs)))

    def enter(self, arguments: object, main: bool = True) -> None:
        if (call := self.passes.enter(self.outlet, self.place)) is not None:
            _hand_over(arguments, main, call.enter)

    def leave(self, result: object, main: bool = True) -> None:
        if (call := self.passes.leave(self.outlet)) is not None:
            _hand_over(result, main, call.leave)

    def _is_wanted_in_graph(self) -> bool:
        if Site.breaks_graph:
            return breaks.watch_may_break_graph()
        if _is_exporting() or torch._C._are_functorch_transforms_active():
            return False
        if not Site.effects.can_hold_effects():
            return False
        # With gradients, a checkpoint may repeat the call, and must get the same graph then.
        return torch.is_grad_enabled() or not self.passes.thread.evaluates


def _hand_over(nest: object, main: bool, take: Callable[[list[torch.Tensor], bool], None]) -> None:
    try:
        tensors, has_main = tensors_in(nest)
        take(tensors, main and has_main)
    except Exception as error:
        warn_of(error)


_call_outside_graph: Any = _disable_dynamo(Site.call)
_leave_outside_graph: Any = _disable_dynamo(Site.leave)
_dynamo.exempt(vars(Site).values())
