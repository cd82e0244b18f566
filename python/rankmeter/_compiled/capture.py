"""Lets inductor keep an operator with an effect inside a CUDA graph.

The token that orders effects is a CPU tensor, though only while compiling. Inductor therefore takes
such an operator for a copy between devices, and cuts the CUDA graph in two around it.

`reduce-overhead` makes new meters in its warm-up run. It records a CUDA graph for each layer that
shares compiled code, and from nine on torch warns of "distinct sizes", which does no harm. A replay
after `close` is ignored.
"""

import functools
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from .imports import after_import


@functools.cache
def allow_capture(operator: Any) -> None:
    """Call it from the operator's fake kernel. A call with a CPU tensor is still not captured."""
    after_import("torch._inductor.lowering", functools.partial(_register, operator))


def _register(operator: Any) -> None:
    from torch._inductor import lowering
    from torch._inductor.virtualized import V

    handler: Any = lowering.fallback_handler
    fallback = handler(operator, add_to_fallback_set=False)

    def lower(*arguments: Any, **keywords: Any) -> Any:
        result = fallback(*arguments, **keywords)
        call: Any = V.graph.current_node
        if call.target is torch.ops.higher_order.with_effects:
            for node in call, call.args[0]:  # They give and take a token, and no other tensor.
                node.meta["val"] = tree_map_only(torch.Tensor, _nowhere, node.meta.get("val"))
        return result

    lowering.lowerings[operator] = lower


def _nowhere(token: torch.Tensor) -> torch.Tensor:
    return token.new_empty(0, device="meta")
