"""The operators that stand for a module's hooks in a compiled graph.

Dynamo records `module_entered` and `module_left`. They are composite, so AOTAutograd runs them on
tensors that have an autograd graph, and `Call` does there what it does eagerly. Each read that it
makes, forward or backward, becomes a `probe`, and only those are left in the compiled code.
"""

import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils import _python_dispatch as dispatch

from .._compiled.effects import define_composite, define_effect, emit
from .._compiled.recomputation import is_recomputing
from .._compiled.tickets import redeem
from .calls import Call, note_outputs, read_inputs
from .outlets import INPUT, OUTPUT, local_parts
from .sightings import Sightings, identify
from .sums import SumReader

_UNREAD = -1  # A side for a probe that only carries feeds. Its tensor says on which device.
_Key = torch._C._TorchDispatchModeKey


class _Trace:
    """One run of AOTAutograd through a graph."""

    def __init__(self) -> None:
        self.calls: list[tuple[_GraphOutlet, Call]] = []
        self._task = torch._C._current_graph_task_id()
        self._reader = SumReader()
        self._checked = Sightings()
        self._feeds: list[Any] = []
        self._is_empty = True

    def is_recomputing(self) -> bool:
        return torch._C._current_graph_task_id() != self._task

    def begin(self, site: Any, drawn: bool) -> "tuple[_GraphOutlet, Call]":
        outermost = self.calls[0][0].outermost if self.calls else (site, torch.is_grad_enabled())
        outlet = _GraphOutlet(site, drawn, outermost, self._is_empty, self._feeds)
        self._is_empty = False
        return outlet, Call(outlet, self._reader, self._checked, repeats=False)


class _GraphOutlet:
    """`feeds` are those of the whole trace that wait for a probe."""

    def __init__(
        self, site: Any, drawn: bool, outermost: tuple[Any, bool], is_first: bool, feeds: list[Any]
    ) -> None:
        self.drawn = drawn
        self.outermost = outermost
        self._site = site
        self._is_first = is_first
        self._feeds = feeds

    def read(
        self, side: int, tensors: Sequence[torch.Tensor], main: bool = True, figures: bool = True
    ) -> None:
        parts, is_partial = local_parts(tensors)
        plain = [part for part in parts if not dispatch.is_traceable_wrapper_subclass(part)]
        if plain:
            main, figures = main and plain[0] is parts[0], figures and not is_partial
            self._emit(side, plain, main, figures)

    def feed(self, source: "_GraphOutlet", tensor: torch.Tensor) -> None:
        self._feeds += self._site, source._site
        if _may_be_cut():  # The next probe may lie in another graph.
            self.read(_UNREAD, [tensor])

    def _emit(self, side: int, tensors: list[torch.Tensor], main: bool, figures: bool) -> None:
        is_first, feeds = self._is_first and side == INPUT, self._feeds.copy()
        self._feeds.clear()
        emit(
            _probe_in_graph,
            self._site,
            *self.outermost,
            side,
            tensors,
            main,
            figures,
            is_first,
            feeds,
        )


def _may_be_cut() -> bool:
    """Whether the graph is one of the pieces that DDP makes for its buckets."""
    return getattr(torch._guards.TracingContext.try_get(), "ddp_optimizer_ctx", None) is not None


_traces: weakref.WeakKeyDictionary[Any, _Trace] = weakref.WeakKeyDictionary()


def _current_trace() -> _Trace | None:
    mode = torch._C._get_dispatch_mode(_Key.FUNCTIONAL)
    if mode is not None and mode not in _traces:
        _traces[mode] = _Trace()
    return None if mode is None else _traces[mode]


def _real_site(site: Any) -> Any:
    """A backend without AOTAutograd runs the operators as they are. Dynamo only tries them out."""
    return None if isinstance(site, torch.SymInt) else redeem(site)[0]


def _enter(site: Any, tensors: list[torch.Tensor], main: bool, drawn: bool, _: bool) -> None:
    if (trace := _current_trace()) is None:
        if (real := _real_site(site)) is not None:
            real.enter(tensors, main)
    elif not trace.is_recomputing():
        trace.calls.append(trace.begin(site, drawn))
        trace.calls[-1][1].enter(tensors, main)


def _leave(site: Any, tensors: list[torch.Tensor], main: bool, drawn: bool) -> None:
    if (trace := _current_trace()) is None:
        if (real := _real_site(site)) is not None:
            real.leave(tensors, main)
    elif not trace.is_recomputing():
        # DDP cuts a graph into several, in the middle of a module too.
        _, call = trace.calls.pop() if trace.calls else trace.begin(site, drawn)
        call.leave(tensors, main)


def _probe(
    number: int,
    outermost: int,
    with_grad: bool,
    side: int,
    tensors: list[torch.Tensor],
    main: bool,
    figures: bool,
    is_first: bool,
    feeds: list[int],
) -> None:
    for index in range(0, len(feeds), 2):
        fed, source = redeem(feeds[index])[0], redeem(feeds[index + 1])[0]
        if fed is not None and source is not None:
            fed.outlet.feed(source.outlet)
    site, outer = redeem(number)[0], redeem(outermost)[0]
    if side == _UNREAD or site is None or outer is None:
        return
    if not site.passes.counts(outer.place, with_grad, in_graph=True):
        return
    if side <= OUTPUT and is_recomputing():
        return
    checked = site.passes.thread.checked
    if is_first:
        read_inputs(site.outlet, tensors, [identify(t) for t in tensors], main, checked)
    else:
        site.outlet.read(side, tensors, main, figures)
    if side == OUTPUT:
        note_outputs(site.outlet, [identify(t) for t in tensors], main, checked)


define_composite(
    "module_entered", "SymInt site, Tensor[] tensors, bool main, bool drawn, bool training", _enter
)
define_composite("module_left", "SymInt site, Tensor[] tensors, bool main, bool drawn", _leave)
# `outermost` is the site of the graph's outermost call around it, and `with_grad` that call's mode.
# `is_first`: these are the graph's own inputs, which an earlier graph may have read.
# `feeds` are pairs of sites, a module and its source, that ride along to save calls.
_probe_in_graph = define_effect(
    "probe",
    "SymInt site, SymInt outermost, bool with_grad, int side, Tensor[] tensors, bool main, "
    "bool figures, bool is_first, SymInt[] feeds",
    _probe,
)
