"""Writes that count once inside torch.compile and activation checkpointing.

This module imports nothing of torch's. The others are loaded once the program has loaded what they
need.

The logger, the meter, the name and Python numbers are read before each run of a graph, so the
compiler's caches on disk hold none of them. Inductor must store a tensor that is written, and may
then round as after any other change to the graph. In bfloat16 a kernel computes in float32 and
rounds what it stores. In float32 a kernel may be built another way, as a softmax that took the
vector `exp` for the scalar one, which changes the last bit. Both were seen with small models on the
CPU. Compiled autograd keeps a watch's probes, but its hooks around the outermost compiled module,
and on uncompiled ones, break that graph.
"""

import sys
import warnings

from .. import _dynamo
from .imports import after_import

# Dynamo sees True in its place, once it can trace writes. Testing for that is cheaper than a call.
TRACED = object()


def prepare() -> None:
    """Makes writes ready for the torch that the program has imported, or will. Idempotent."""
    if "torch" in sys.modules:
        after_import("torch", _skip_recomputation)
    # torch's `checkpoint` and its optimizers import this too.
    after_import("torch._dynamo", _meet_dynamo)


def can_trace() -> bool:
    """Whether this torch can keep our operators in its graphs. torch must have been imported."""
    return bool(sys.modules["torch"].__version__ >= (2, 16))


def _skip_recomputation() -> None:
    from . import recomputation  # noqa: F401


def _unwrap_write() -> None:
    """Dynamo cannot see through the wrapper that makes numbers quick to write by name."""
    from .._logger import QUICK_WRITE, Logger

    if vars(Logger)["write"] is QUICK_WRITE:  # Reading `Logger.write` does not always unwrap it.
        Logger.write = QUICK_WRITE.__get__(None, Logger)  # type: ignore[method-assign]


def _meet_dynamo() -> None:
    from .._logger import Logger
    from .._values.resolve import resolve

    _dynamo.exempt([*vars(Logger).values(), resolve, _dynamo.exempt])
    _skip_recomputation()
    if not can_trace():
        _unwrap_write()
        return
    try:
        from . import tracing

        tracing.before_each_compile(_unwrap_write)
    except Exception as error:  # It must not fail the program's import.
        _unwrap_write()
        warnings.warn(
            f"rankmeter does not know this torch's compiler, so writes break the graph: {error}",
            stacklevel=1,
        )
