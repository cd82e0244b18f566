"""`rankmeter::write`, the operator that stands for a write in a graph, and makes the eager call."""

from collections.abc import Sequence
from typing import Any

import torch

from .effects import define_composite, define_effect, emit
from .tickets import redeem

# The ticket is of a meter or a logger, the call, and the names. `weight` is None where the last of
# the tensors is the weight. `layouts` is empty, or has a line for each tensor, which is empty but
# for a DTensor's local part. `extents` are the whole shapes of the DTensors.
_PARAMETERS = "SymInt ticket, Tensor?[] tensors, Scalar? weight, str layouts, SymInt[] extents"
_layouts: dict[str, tuple[Any, Any]] = {}


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def describe_layout(mesh: Any, placements: Any) -> str:
    """A line that means the same in every process, since graphs are cached on disk."""
    line = f"{mesh.device_type} {mesh.mesh.tolist()} {mesh.mesh_dim_names} {placements!r}"
    _layouts[line] = mesh, placements
    return line


def _write(
    ticket: int,
    tensors: Sequence[torch.Tensor | None],
    weight: float | None,
    layouts: str,
    extents: Sequence[int],
) -> None:
    owner, details = redeem(ticket)
    if owner is None:
        return
    values: list[Any] = _distributed(tensors, layouts, extents) if layouts else list(tensors)
    times = values.pop() if weight is None else weight
    call, *names = details
    if call == "meter":
        owner.write(values[0], times)
    elif call == "name":
        owner._native.write(names[0], values[0], times)
    elif call == "each":
        owner._native.write_each(names[0], values[0], times)
    else:
        owner._native.write_all(dict(zip(names, values, strict=True)), times)


def _distributed(tensors: Sequence[Any], layouts: str, extents: Sequence[int]) -> list[Any]:
    from torch.distributed.tensor import DTensor

    values = []
    for local, line in zip(tensors, layouts.split("\n"), strict=True):
        if not line:
            values.append(local)
            continue
        shape, extents = torch.Size(extents[: local.ndim]), extents[local.ndim :]
        stride = torch._prims_common.make_contiguous_strides_for(shape)
        values.append(DTensor.from_local(local, *_layouts[line], shape=shape, stride=stride))
    return values


_in_graph = define_effect("write", _PARAMETERS, _write)
write = define_composite("emit_write", _PARAMETERS, lambda *arguments: emit(_in_graph, *arguments))
