"""Tells when activation checkpointing runs a forward pass for the second time.

torch keeps no flag for that, so the call stack says it. Importing this has writes skip such passes.

The check covers `torch.utils.checkpoint`, reentrant or not, nested or selective, compiled or not,
also with older versions of torch. Another library's checkpoint is recognised if it is a class
`CheckpointFunction` that works as torch's does.
"""

import inspect
import sys
from types import FrameType

import torch

from .. import _core, _dynamo

_NO_TASK = -1
_current_task = torch._C._current_graph_task_id
_BACKWARD = torch.autograd.backward.__code__
_is_traced = getattr(torch.compiler, "is_dynamo_compiling", bool)  # From torch 2.3 on.


def is_recomputing() -> bool:
    """Whether this thread is in a checkpoint's second forward pass.

    It is false in backward hooks and in a Function's backward, and for Dynamo, whose graph serves
    both passes. Outside a backward pass it reads one number; inside, it walks the stack.
    """
    if _is_traced():
        return False
    return _current_task() != _NO_TASK and _is_on_stack()


def _is_on_stack() -> bool:
    callee = sys._getframe()
    while (frame := callee.f_back) is not None:
        name = frame.f_code.co_name
        if name == "recompute_fn":
            if frame.f_globals.get("__name__") == "torch.utils.checkpoint":
                return True
        elif name == "backward" and callee.f_code is not _BACKWARD and _is_reentrant(frame):
            return True
        callee = frame
    return False


def _is_reentrant(frame: FrameType) -> bool:
    """Whether it is the backward of torch's reentrant checkpoint, or of a copy under that name.

    It calls the forward function, and then `torch.autograd.backward`.
    """
    backward = getattr(frame.f_globals.get("CheckpointFunction"), "backward", None)
    return (
        callable(backward) and getattr(inspect.unwrap(backward), "__code__", None) is frame.f_code
    )


_dynamo.exempt([is_recomputing, _is_on_stack, _is_reentrant])
_core.skip_recomputation(_is_on_stack)
