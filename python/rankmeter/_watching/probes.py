"""Watches a model's activations and their gradients."""

import contextlib
import sys
from collections.abc import Callable, Sequence

import torch

from .. import _compiled, _core
from .._compiled.imports import after_import
from .hooks import Hooks
from .modules import choose, lookalikes
from .outlets import CoreOutlet
from .passes import Passes
from .sites import Site


class Probes:
    """The hooks on the chosen modules. They stay until `remove`, even if this object does not.

    Args:
        model: Wrapped and compiled or not. It may still be, later.
        patterns: As `choose` takes them.
        scale: Gives the factor that a `GradScaler` has put into the backward pass.
    """

    def __init__(
        self,
        native: _core.ModelWatch,
        model: torch.nn.Module,
        patterns: Sequence[str] | None,
        scale: Callable[[], torch.Tensor | None],
    ) -> None:
        self._hooks = Hooks()
        choices = choose(model, patterns)
        indices: dict[str | None, int] = {}
        for path, _, parent, drawn in choices:
            indices[path] = native.add_module(path, indices.get(parent), drawn)

        passes = Passes([choice.module for choice in choices], self._hooks)
        for place, (path, module, _, drawn) in enumerate(choices):
            site = Site(CoreOutlet(native, indices[path], drawn, scale), passes, place)
            self._hooks.add(module, site.before, site.after)
        for module in lookalikes(model, choices):
            self._hooks.add_idle(module)
        if choices:
            after_import("torch._dynamo", _define_operators)
            _forget_graphs()

    def remove(self) -> None:
        """Idempotent. A backward pass whose forward has run is still read."""
        self._hooks.remove()


def _define_operators() -> None:
    """They need Dynamo to know tickets, which the logger has taught it by now if it could."""
    if f"{_compiled.__name__}.tracing" in sys.modules:
        # This may run at the end of the program's own import, which must not fail.
        with contextlib.suppress(Exception):
            from .._compiled import effects
            from . import operators  # noqa: F401

            Site.effects = effects
    Site.breaks_graph = Site.effects is None


def _forget_graphs() -> None:
    """Dynamo does not notice the first hook of a module that it has compiled."""
    frames = sys.modules.get("torch._dynamo.convert_frame")
    if frames is not None and frames.input_codes.seen:
        getattr(torch._dynamo, "reset_code_caches", torch._dynamo.reset)()
