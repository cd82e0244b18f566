"""Puts probes into the autograd graph of a module's call.

They are hooks on its nodes. An identity Function would change the order in which gradients are
added, and with it their bits. No hook refers to a node or a tensor, so each goes with its graph.

The gradient of a module's input is read on the edges that leave the module, before it is added to
what others give the same tensor. That tells siblings apart. Where no input needs a gradient, as in
the first layer, the edges to the parameters are read instead, before any all-reduce.
"""

from collections.abc import Container, Iterable, Sequence
from typing import Any

import torch

from .. import _dynamo
from .outlets import INPUT_GRAD, OUTPUT_GRAD, Outlet

Node = Any
Edge = tuple[Node, int]  # The node that made a tensor, and which of its results that is.
Claim = tuple[Outlet, bool]  # A module that returned a tensor, and whether it draws its gradient.
Gradients = Sequence[torch.Tensor | None]

next_node_number = torch._C._autograd._get_sequence_nr
_current_task = torch._C._current_graph_task_id
_ACCUMULATE = torch._C._functions.AccumulateGrad


class Reader:
    """Reads gradients as they come. Each watch has its own, which is also its key in the nodes."""

    def note_input(self, outlet: Outlet, tensor: torch.Tensor, entry: "Entry") -> None:
        """The module is about to get this tensor."""

    def leaving(self, outlet: Outlet, gradients: list[torch.Tensor], are_last: bool) -> None:
        """The module's backward has made these. `are_last`: no sum or other probe need follow."""
        outlet.read(INPUT_GRAD, gradients)

    def arriving(self, outlets: Sequence[Claim], gradient: torch.Tensor, figures: bool) -> None:
        """The whole gradient of a tensor that these modules returned, the innermost first."""
        for depth, (outlet, draws) in enumerate(reversed(outlets)):
            if depth == 0 or (draws and figures):
                outlet.read(OUTPUT_GRAD, [gradient], figures=draws and figures)


class Entry:
    """Where a call joins the graph. Made before the call, which may change its inputs in place."""

    def __init__(self, reader: Reader, outlet: Outlet, inputs: Iterable[torch.Tensor]) -> None:
        self._reader = reader
        self._outlet = outlet
        self._edges: set[Edge] = set()
        self._leaves: set[int] = set()
        self.is_closed = False
        for tensor in inputs:
            if tensor.requires_grad:
                reader.note_input(outlet, tensor, self)
                self._add(tensor)
                if tensor._base is not None:  # A change in place goes around a view's own node.
                    self._add(tensor._base)
        self._first_number = next_node_number()
        self._is_first_layer = outlet.drawn and not (self._edges or self._leaves)

    def _add(self, tensor: torch.Tensor) -> None:
        if (node := tensor.grad_fn) is None:
            self._leaves.add(id(tensor))
        else:
            self._edges.add((node, tensor.output_nr))

    def close(self, outputs: Sequence[torch.Tensor]) -> None:
        """The call has returned these. The first gives the figures."""
        self.is_closed = True
        made = {(node, t.output_nr): t for t in outputs if (node := t.grad_fn) is not None}
        used = self._hook_edges(made) if made else set()
        if self._is_first_layer:
            self._hook_parameters(made)
        for edge, tensor in made.items():
            # What this module makes of a child's output must not look as if it came from outside.
            if edge not in used or not self._is_claimed(edge) or self._outlet.drawn:
                self._claim(edge, tensor, tensor is outputs[0])

    def _hook_edges(self, outputs: dict[Edge, torch.Tensor]) -> set[Edge]:
        """Hooks the call's edges to its inputs, and to outputs that it also uses. Gives those."""
        floor = self._first_number
        if not (self._edges or self._leaves):
            if len(outputs) == 1:
                return set()
            floor = max(floor, min(node._sequence_nr() for node, _ in outputs))

        used: set[Edge] = set()
        ends = {node for node, _ in (*self._edges, *outputs)}
        leaves = self._leaves
        pending = list({node for node, _ in outputs if node._sequence_nr() >= floor})
        visited = {None}
        for node in pending:  # It runs for each node of the model at each step.
            is_last = False
            for after, _ in node.next_functions:
                if after in ends:
                    is_last = True
                elif type(after) is _ACCUMULATE:
                    if leaves and id(after.variable) in leaves:
                        is_last = True
                elif after not in visited:
                    visited.add(after)
                    if after._sequence_nr() >= floor:
                        pending.append(after)
            if is_last:
                used.update(edge for edge in node.next_functions if edge in outputs)
                self._hook_node(node, outputs)
        return used - self._edges

    def _hook_parameters(self, outputs: Iterable[Edge]) -> None:
        end = next_node_number()

        def is_inside(node: Node) -> bool:
            return bool(self._first_number <= node._sequence_nr() < end)  # A leaf's is the highest.

        pending = list({node for node, _ in outputs if is_inside(node)})
        visited = set(pending)
        for node in pending:
            if node.name().startswith("Embedding"):  # It only adds, and its gradient is huge.
                continue
            slots = []
            for slot, (after, _) in enumerate(node.next_functions):
                if after is not None and not is_inside(after):
                    slots.append(slot)
                elif after is not None and after not in visited:
                    visited.add(after)
                    pending.append(after)
            self._hook_slots(node, slots)

    def _hook_node(self, node: Node, outputs: Container[Edge]) -> None:
        edges = enumerate(node.next_functions)
        self._hook_slots(node, [slot for slot, edge in edges if self._is_end(edge, outputs)])

    def _hook_slots(self, node: Node, wanted: list[int]) -> None:
        taken = node.metadata.setdefault(self._reader, set())  # By modules inside this one.
        if slots := [slot for slot in wanted if slot not in taken]:
            taken.update(slots)
            departure = _Departure(self._reader, self._outlet, slots, self._is_first_layer)
            node.register_hook(departure.on_gradients)

    def _is_end(self, edge: Edge, outputs: Container[Edge]) -> bool:
        if edge in self._edges:
            return True
        if edge in outputs:
            return self._outlet.drawn or not self._is_claimed(edge)
        return type(edge[0]) is _ACCUMULATE and id(edge[0].variable) in self._leaves

    def _is_claimed(self, edge: Edge) -> bool:
        return (self._reader, edge[1]) in edge[0].metadata

    def _claim(self, edge: Edge, tensor: torch.Tensor, is_main: bool) -> None:
        node, slot = edge
        if (arrival := node.metadata.get((self._reader, slot))) is None:
            arrival = node.metadata[self._reader, slot] = _Arrival(self._reader, slot)
            node.register_prehook(arrival.on_gradients)
            base = tensor._base
            maker = None if base is None else base.grad_fn
            if base is not None and maker and maker._sequence_nr() >= self._first_number:
                whole = _is_surely(base.numel() == tensor.numel())
                maker.register_prehook(_Detour(arrival, base.output_nr, whole).on_gradients)
        arrival.outlets.append((self._outlet, is_main and self._outlet.drawn))


def _is_surely(condition: Any) -> bool:
    """With symbolic sizes, it adds no guard."""
    if isinstance(condition, bool):
        return condition
    return torch.fx.experimental.symbolic_shapes.statically_known_true(condition)


class _Departure:
    """Some of a node's results leave a module."""

    def __init__(
        self, reader: Reader, outlet: Outlet, slots: list[int], of_parameters: bool
    ) -> None:
        self._of_parameters = of_parameters
        self._reader = reader
        self._outlet = outlet
        self._slots = slots

    def on_gradients(self, results: Gradients, _: Gradients) -> None:
        if gradients := [g for slot in self._slots if (g := results[slot]) is not None]:
            self._reader.leaving(self._outlet, gradients, self._of_parameters)


class _Arrival:
    """One of a node's arguments is the gradient of an output."""

    def __init__(self, reader: Reader, slot: int) -> None:
        self.outlets: list[Claim] = []
        self.task: int | None = None  # The last backward pass that came by.
        self.reader = reader
        self._slot = slot

    def on_gradients(self, arguments: Gradients) -> None:
        self.task = _current_task()
        if (gradient := arguments[self._slot]) is not None:
            self.reader.arriving(self.outlets, gradient, True)


class _Detour:
    """An output that is a view, as a `Linear`'s often is, leaves the graph if changed in place."""

    def __init__(self, arrival: _Arrival, slot: int, is_whole: bool) -> None:
        self._arrival = arrival
        self._slot = slot
        self._is_whole = is_whole

    def on_gradients(self, arguments: Gradients) -> None:
        arrival = self._arrival
        if arrival.task != _current_task() and (gradient := arguments[self._slot]) is not None:
            arrival.reader.arriving(arrival.outlets, gradient, self._is_whole)


_dynamo.exempt(hook.on_gradients for hook in (_Departure, _Arrival, _Detour))
