"""What Dynamo traces in place of the calls that write. Importing this tells it to."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._core import Meter
from .._logger import _ABSENT, QUICK_WRITE, Logger, to_mapping
from .._values.limits import how_to_unwrap
from .._values.mappings import flatten, is_mapping
from . import TRACED, operator
from .effects import can_hold_effects
from .inputs import is_fixed, refuse, trace_as_true, unguarded
from .tickets import ticket


def _meter_write(self: Meter, /, value: Any, weight: Any = 1) -> None:
    _write(ticket(self, "meter"), [value], weight)


def write(self: Logger, name: Any, value: Any = _ABSENT, weight: Any = _ABSENT) -> None:
    value, weight = unguarded(value), unguarded(weight)  # Even `is` would guard on a number.
    if weight is _ABSENT:
        weight = 1
    is_named = isinstance(name, str) and value is not _ABSENT
    if is_named and not is_mapping(value):
        _write(ticket(self, "name", name), [value], weight)
    else:
        values = flatten({name: value} if is_named else to_mapping(name, value))
        _write(ticket(self, "mapping", *values), list(values.values()), weight)


def write_each(self: Logger, name: str, values: Any, weight: Any) -> None:
    _write(ticket(self, "each", name), [values], weight)


def _write(number: int, values: Sequence[Any], weight: Any) -> None:
    if not can_hold_effects():
        refuse(
            "a branch or a loop of the graph cannot write; return the value, and write it outside"
        )
    tensors = [_to_tensor(unguarded(value)) for value in values]
    weight = unguarded(weight)
    if not is_fixed(weight):  # As a tensor on the host, a number keeps the write out of a capture.
        tensors.append(_to_tensor(weight))
        weight = None
    layouts, extents = [], []
    for index, tensor in enumerate(tensors):
        line = ""
        if _is_distributed(tensor):
            line = operator.describe_layout(tensor.device_mesh, tensor.placements)
            extents += tensor.shape
            tensors[index] = tensor.to_local()
        layouts.append(line)
    operator.write(number, tensors, weight, "\n".join(layouts) if any(layouts) else "", extents)


def _to_tensor(value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, torch.Tensor):
        return _readable(value)
    if isinstance(value, int | float):
        # Of the ways to make a tensor, only arithmetic leaves a float symbolic.
        return torch.ones((), dtype=torch.float64, device="cpu") * value
    if isinstance(value, list | tuple | range):
        return _stack(value)
    if type(value).__module__ == "numpy":
        return torch.as_tensor(value, device="cpu")
    refuse(f"cannot read a {type(value).__name__} in a graph; pass a number, an array or a tensor")
    return None


def _stack(sequence: Sequence[Any]) -> torch.Tensor:
    if hasattr(sequence, "indices"):
        refuse("cannot read values together with their indices; pass its .values")
    parts = [_to_tensor(unguarded(element)) for element in sequence]
    for part in parts:
        if part is None or part.is_complex() or _is_distributed(part):
            refuse(f"cannot read a {type(sequence).__name__} that holds more than real numbers")
        if part.shape != parts[0].shape or part.device != parts[0].device:
            refuse("cannot read tensors of several shapes or devices; write each by itself")
    return torch.stack([part.double() for part in parts]) if parts else torch.empty(0, device="cpu")


def _readable(tensor: torch.Tensor) -> torch.Tensor:
    """The eager call refuses the rest as the graph runs. These would not get that far."""
    if _is_distributed(tensor):
        return tensor.detach()
    if tensor.is_meta:
        refuse("cannot read a meta tensor, which has no values; pass one on the CPU or a GPU")
    if type(tensor).__name__ == "AsyncCollectiveTensor":
        return tensor.detach()
    if hasattr(tensor, "__tensor_flatten__"):
        refuse(f"cannot read a {type(tensor).__name__}; {how_to_unwrap(type(tensor).__name__)}")
    return tensor.detach().resolve_neg().resolve_conj()


def _is_distributed(tensor: object) -> bool:
    return type(tensor) is not torch.Tensor and hasattr(tensor, "placements")


def before_each_compile(action: Callable[[], None]) -> None:
    """`on_compile_start` would miss `aot_compile`, and all after `torch.compiler.reset`."""
    converter: Any = torch._dynamo.convert_frame
    compile_frame = converter.compile_frame

    @functools.wraps(compile_frame)
    def act_and_compile(*arguments: Any, **keywords: Any) -> Any:
        action()
        return compile_frame(*arguments, **keywords)

    converter.compile_frame = act_and_compile


torch.compiler.substitute_in_graph(Meter.write)(_meter_write)  # type: ignore[arg-type]
torch.compiler.substitute_in_graph(QUICK_WRITE)(write)  # For a program that has kept it.
trace_as_true(TRACED)
