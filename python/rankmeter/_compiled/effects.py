"""Defines operators that are called for their effect, and gets them past torch's gaps.

The effect keeps a call in the graph, in order, and out of a checkpoint's second pass. AOTAutograd
wraps the call in `with_effects`, with a token that several parts of torch 2.16 do not expect.
Dynamo therefore records a composite operator, whose kernel calls `emit` as AOTAutograd runs it.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._higher_order_ops.effects import with_effects
from torch._library.effects import EffectType
from torch.utils import _python_dispatch as dispatch
from torch.utils.checkpoint import _CachedTorchDispatchMode, _CachingTorchDispatchMode

from .. import _dynamo
from .capture import allow_capture

_library: Any = torch.library.Library("rankmeter", "FRAGMENT")  # type: ignore[no-untyped-call]
_effects: set[Any] = set()
_CONTROL_FLOW = (
    "cond",
    "switch",
    "while_loop",
    "map",
    "scan",
    "associative_scan",
    "flex_attention",
)


def define_effect(name: str, parameters: str, kernel: Callable[..., None]) -> Any:
    """An operator without a result that stays in the compiled code. Call it through `emit`."""
    operator = _define(name, parameters, kernel, "CompositeExplicitAutograd")
    _library.impl(name, torch.library.fallthrough_kernel, "Autograd")
    torch.library.register_fake(operator, lambda *_: allow_capture(operator), lib=_library)
    torch.library._register_effectful_op(operator, EffectType.ORDERED, lib=_library)
    _effects.add(operator)
    return operator


def define_composite(name: str, parameters: str, kernel: Callable[..., None]) -> Any:
    """An operator for Dynamo to record, which leaves in the compiled code what its kernel emits.

    torch's caches know it by its name and arguments alone. Rename it when it is to emit something
    else than in the last release.
    """
    operator = _define(name, parameters, kernel, "CompositeImplicitAutograd")
    torch.fx.node.has_side_effect(operator)
    torch.fx.node.has_side_effect(operator.overloadpacket)
    return operator


def _define(name: str, parameters: str, kernel: Callable[..., None], key: str) -> Any:
    _dynamo.exempt([kernel])
    _library.define(f"{name}({parameters}) -> ()", tags=(torch.Tag.flexible_layout,))
    _library.impl(name, kernel, key)
    return getattr(torch.ops.rankmeter, name).default


def emit(operator: Any, *arguments: object) -> None:
    """Calls it, unless a selective checkpoint is recomputing. In a trace, all are selective."""
    modes = dispatch._get_current_dispatch_mode_stack()
    if any(isinstance(mode, _CachedTorchDispatchMode) for mode in modes):
        return
    _adapt_backward()
    _run_pieces_for_their_shapes()
    with contextlib.ExitStack() as popped:
        # A policy may answer MUST_RECOMPUTE for all that it does not know, which an effect cannot.
        while isinstance(dispatch._get_current_dispatch_mode(), _CachingTorchDispatchMode):
            popped.enter_context(dispatch._pop_mode_temporarily())
        operator(*arguments)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def can_hold_effects() -> bool:
    """Whether the graph that Dynamo is tracing can. A branch or a loop's body cannot."""
    targets = [tracer.source_target for tracer in InstructionTranslator.current_tx().output.tracers]
    return not any(getattr(target, "__name__", "").startswith(_CONTROL_FLOW) for target in targets)


@functools.cache
def _adapt_backward() -> None:
    """This module may be loaded in the middle of the import of those that it changes."""
    from . import backward

    backward.adapt_to(_effects)


def _run_pieces_for_their_shapes() -> None:
    """Where DDP cuts a graph, torch's shortcut to a piece's results mistakes a token for one.

    Inductor, which alone needs that shortcut, has taken the tokens out.
    """
    if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FUNCTIONAL) is None:
        return
    context = torch._guards.TracingContext.try_get()
    if context is not None and not torch._functorch.config.unlift_effect_tokens:
        context.fakify_first_call = False


def _pass_checkpoint(mode: Any, token: Any, operator: Any, *arguments: Any, **keywords: Any) -> Any:
    """An uncompiled selective checkpoint meets `with_effects` in the code of `aot_eager`."""
    if operator not in _effects:
        raise NotImplementedError(f"{type(mode).__name__} has no rule for the effect of {operator}")
    return with_effects(token, operator, *arguments, **keywords)


_dynamo.exempt([emit, _pass_checkpoint])
for _mode in _CachingTorchDispatchMode, _CachedTorchDispatchMode:
    if _mode not in with_effects.python_key_table:
        with_effects.py_impl(_mode)(_pass_checkpoint)
