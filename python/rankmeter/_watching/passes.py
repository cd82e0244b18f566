"""Follows the nested calls of watched modules, and tells training passes from the others."""

import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

import torch

from .._compiled.recomputation import is_recomputing
from .backward import Reader
from .calls import Call
from .hooks import Hooks
from .outlets import Outlet
from .sightings import Sightings

_is_exporting = getattr(torch.compiler, "is_exporting", bool)


class Thread(threading.local):
    """What one thread is in the middle of."""

    def __init__(self) -> None:
        # The open calls, outermost first. None stands for one that is not read.
        self.calls: list[tuple[Outlet, Call | None]] = []
        self.evaluates = False  # Dynamo guards on it, so an evaluation's graph has no probes.
        self.checked = Sightings()


class Passes:
    """Those of one model. It keeps no module alive.

    The outermost watched call decides for all inside it. That is the model's own, unless the
    program calls its parts. `mark` is told the places of those, until the model itself is called.

    A pass is for training if gradients are on and some watched module is in training mode.
    """

    def __init__(
        self, modules: Sequence[torch.nn.Module], hooks: Hooks, mark: Callable[[int, bool], None]
    ) -> None:
        self.thread = Thread()
        self._modules = [weakref.ref(module) for module in modules]  # The model first.
        self._hooks = hooks
        self._reader = Reader()
        self._rehearses = False
        self._mark = mark
        self._called_directly: set[int] | None = set()

    def enter(self, outlet: Outlet, place: int) -> Call | None:
        """Begins a call of the module at that place in `modules`. None if it is not to be read."""
        thread = self.thread
        calls = thread.calls
        if calls and (place == 0 or calls[0][0] is outlet):
            calls.clear()  # A KeyboardInterrupt runs no hook.
        if place == 0:
            thread.checked.clear()
            self._hooks.keep_last()
        counts = self.counts(place, torch.is_grad_enabled()) and not _is_transformed()
        if not calls:
            thread.evaluates = not counts
        call = Call(outlet, self._reader, thread.checked, is_recomputing()) if counts else None
        calls.append((outlet, call))
        return call

    def leave(self, outlet: Outlet) -> Call | None:
        """Ends the innermost call of that module, and gives what `enter` gave."""
        thread = self.thread
        calls = thread.calls
        for depth in range(len(calls) - 1, -1, -1):
            if calls[depth][0] is outlet:
                call = calls[depth][1]
                del calls[depth:]
                if not calls:
                    thread.evaluates = False
                return call
        return None

    def counts(self, place: int, with_grad: bool, in_graph: bool = False) -> bool:
        """Whether a call of that module would now be part of a training pass."""
        if calls := self.thread.calls:
            return calls[-1][1] is not None
        if not self.is_training():
            return False
        if torch._C._current_graph_task_id() == -1:  # A backward pass may be on another thread.
            self._rehearses = _is_pipelines_rehearsal()
            self._note_outermost(place)
        if self._rehearses:
            return False
        if with_grad:
            return True
        if torch.is_inference_mode_enabled():
            return False
        # A Function's forward switches both modes off: a reentrant checkpoint's, or that of a
        # compiled training step. In that, a whole pass under `no_grad` is still an evaluation.
        if not torch._C._is_fwd_grad_enabled():
            return place != 0 or not in_graph
        return place != 0 and _is_frozen(self._modules[place]())

    def is_training(self) -> bool:
        return any(getattr(link(), "training", False) for link in self._modules)

    def _note_outermost(self, place: int) -> None:
        """Once the model has been called, a part may only seem outermost, as in a broken graph."""
        if self._called_directly is None or place in self._called_directly:
            return
        if place != 0:
            self._called_directly.add(place)
            self._mark(place, True)
            return
        for part in self._called_directly:
            self._mark(part, False)
        self._called_directly = None


def _is_frozen(module: Any) -> bool:
    parameters = [] if module is None else list(module.parameters())
    return bool(parameters) and not any(parameter.requires_grad for parameter in parameters)


def _is_pipelines_rehearsal() -> bool:
    """To learn its shapes, a stage first runs forward and back on memory that was never written."""
    if "torch.distributed.pipelining" not in sys.modules:
        return False
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name not in ("_forward_metadata_inference", "_shape_inference"):
        frame = frame.f_back
    return frame is not None


def _is_transformed() -> bool:
    """Whether the call is being recorded as a program, or runs under `torch.func`."""
    if torch._C._is_tracing() or torch._C._are_functorch_transforms_active() or _is_exporting():
        return True
    keys = torch._C._TorchDispatchModeKey
    return torch._C._len_torch_dispatch_stack() > 0 and any(
        torch._C._get_dispatch_mode(key) is not None for key in (keys.FAKE, keys.PROXY)
    )
