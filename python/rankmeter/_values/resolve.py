"""Tells values apart by their library, and resolves those that need none."""

import array
import collections
import contextlib
import functools
import importlib.util
import numbers
import sys
from typing import Any

from .._imported import imported
from .limits import UnreadableError

_HOST_MEMORY = (1, 3)  # DLPack's words for pageable and pinned memory.


def resolve(
    value: object, name: str, merged: bool, members: tuple[int, ...] | None, indexed: bool
) -> object:
    """Gives None, a float, bytes of float64, a DLPack capsule and its stream, or an object that has
    DLPack's C exchange API.

    `merged` says that the ranks' values are merged, so that each gives its share of a distributed
    tensor. `members` are the logger's ranks in torch.distributed, if known. `indexed` says that
    each element goes to the meter of its index.
    """
    try:
        # Whoever holds a tensor or an array has imported its library.
        if (torch := imported("torch")) and isinstance(value, torch.Tensor):
            from .tensors import resolve_tensor

            return resolve_tensor(value, merged, members, indexed)
        if numpy := imported("numpy"):
            if isinstance(value, numpy.generic) and value.dtype.kind in "fiub":
                return float(value)
            if isinstance(value, (numpy.ndarray, numpy.generic)):
                return _arrays().resolve_array(value, indexed)
        if torch and holds_tensors(value, torch):
            from .tensors import resolve_tensor, stacked

            return resolve_tensor(stacked(value), merged, members, indexed)
        return _resolve_other(value, indexed)
    except UnreadableError as error:
        raise TypeError(f"{name}: {error}") from None
    except OverflowError as error:
        raise ValueError(f"{name}: {error}") from None


def holds_tensors(value: Any, torch: Any) -> bool:
    """Whether it is a sequence of tensors, among which may be numbers."""
    if not isinstance(value, list | tuple | collections.deque):
        return False
    kinds = set(map(type, value)) - {bool, int, float}
    return bool(kinds) and all(issubclass(kind, torch.Tensor) for kind in kinds)


def _resolve_other(value: Any, indexed: bool) -> object:
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, list | tuple):
        # An element that is a tensor would be read through `float`, which waits for its device.
        if all(issubclass(kind, numbers.Real) for kind in set(map(type, value))):
            return bytearray(array.array("d", value))
    elif hasattr(type(value), "__dlpack_c_exchange_api__"):
        return value
    elif hasattr(value, "__dlpack_device__"):
        with contextlib.suppress(BufferError, TypeError):  # DLPack lacks its type or its layout.
            if value.__dlpack_device__()[0] not in _HOST_MEMORY:
                raise UnreadableError(
                    "a device array whose stream is unknown", "pass torch.from_dlpack(array)"
                )
            if not hasattr(value, "__array__"):
                return value.__dlpack__(), None
    if not sys.modules.get("numpy") and not importlib.util.find_spec("numpy"):
        raise UnreadableError(
            f"a {type(value).__name__}", "pass a number, a list of numbers or a tensor"
        )
    return _arrays().resolve_array(value, indexed)


@functools.cache  # An import statement takes as long as the rest of an array's write.
def _arrays() -> Any:
    from . import arrays

    return arrays
