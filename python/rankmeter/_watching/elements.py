"""Brings a gradient or a weight into a form that the core reads, and that has the same norm."""

import torch

from .._values.limits import UnreadableError
from .._values.tensors import plain_dense


def real(tensor: torch.Tensor) -> torch.Tensor:
    """A complex tensor's real and imaginary parts, and any other tensor as it is."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def stored(tensor: torch.Tensor) -> torch.Tensor:
    """The real numbers that it stores. For a sparse tensor on a GPU, torch waits for the device."""
    if tensor.is_sparse:
        tensor = tensor.detach().coalesce().values()
    elif tensor.layout is not torch.strided and not tensor.is_mkldnn:
        tensor = tensor.detach().values()
    return real(tensor)


def readable(tensor: torch.Tensor | None) -> torch.Tensor | None:
    """None for one whose values are out of reach, such as a lazy, meta or quantized tensor."""
    if tensor is None or torch.nn.parameter.is_lazy(tensor):
        return None
    try:
        return plain_dense(stored(tensor))
    except UnreadableError:
        return None
