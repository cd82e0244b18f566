"""Watches a model's activations and their gradients."""

import contextlib
import sys
import warnings
from collections.abc import Callable, Sequence

import torch

from .. import _compiled, _core
from .._compiled.imports import after_import
from . import breaks, guards
from .hooks import Hooks
from .modules import choose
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

        modules = [choice.module for choice in choices]
        passes = Passes(modules, self._hooks, native.set_called_directly)
        self._passes: Passes | None = passes
        for place, (path, module, _, drawn) in enumerate(choices):
            site = Site(CoreOutlet(native, indices[path], drawn, scale), passes, place)
            self._hooks.add(module, site.before, site.after)
        self._expects_training = bool(choices)
        if choices:
            after_import("torch._dynamo", _define_operators)
            guards.hold(self._hooks)

    @property
    def is_removed(self) -> bool:
        return self._passes is None

    def remove(self) -> None:
        """Idempotent. A backward pass whose forward has run is still read."""
        self._passes = None  # It holds the logger's memory.
        self._hooks.remove()
        guards.release(self._hooks)

    def expect_training(self) -> None:
        """For when there are gradients. `from_pretrained` gives a model in eval mode."""
        if self._expects_training and self._passes and not self._passes.is_training():
            self._expects_training = False
            warnings.warn(
                "rankmeter: the watched model is in eval mode, so its passes count as evaluation, "
                "and no NaN is traced to a layer; call model.train()",
                RuntimeWarning,
                stacklevel=3,
            )


def _define_operators() -> None:
    """They need Dynamo to know tickets, which the logger has taught it by now if it could."""
    if f"{_compiled.__name__}.tracing" in sys.modules:
        # This may run at the end of the program's own import, which must not fail.
        with contextlib.suppress(Exception):
            from .._compiled import effects
            from . import operators  # noqa: F401

            Site.effects = effects
    Site.breaks_graph = Site.effects is None
    sys.modules["torch._dynamo"].assume_constant_result(breaks.watch_may_break_graph)
