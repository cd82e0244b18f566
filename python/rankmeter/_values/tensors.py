"""The torch tensors that need a closer look than the extension takes. Imported at the first."""

from typing import Any

import torch

from .. import _core, _cuda, _dynamo
from .limits import MAX_DIMS, UnreadableError, how_to_unwrap
from .shards import REPLICATE, counts_here, is_distributed, is_sharded, local_part

_HAS_EXCHANGE_API = hasattr(torch.Tensor, "__dlpack_c_exchange_api__")  # From torch 2.10 on.
# Those that are read in place. An older torch has no DLPack for them.
_FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2) if _HAS_EXCHANGE_API else ()


def resolve_tensor(
    tensor: torch.Tensor, merged: bool, members: tuple[int, ...] | None, indexed: bool
) -> object:
    """As `resolve`."""
    if is_distributed(tensor):
        local = _share(tensor, members, indexed) if merged else _whole(tensor)
        if local is None:
            return None
        tensor = local
    tensor = plain_dense(tensor)
    if _HAS_EXCHANGE_API:
        return tensor
    stream = _cuda.current_stream(tensor.get_device()) if tensor.is_cuda else None
    return torch._C._to_dlpack(tensor), stream


def stacked(tensors: Any) -> torch.Tensor:
    """A sequence of tensors and numbers as one tensor, on their device."""
    if hasattr(tensors, "indices"):  # As from `max(dim)` or `topk`.
        raise UnreadableError("values together with their indices", "pass its .values")
    device = next(part.device for part in tensors if isinstance(part, torch.Tensor))
    parts = [
        plain_dense(part)
        if isinstance(part, torch.Tensor)
        else torch.full((), float(part), dtype=torch.float64, device=device)
        for part in tensors
    ]
    if len({(part.shape, part.device) for part in parts}) > 1:
        raise UnreadableError("tensors of several shapes or devices", "write each by itself")
    if len({part.dtype for part in parts}) > 1:  # Their common type may be too narrow for some.
        parts = [part.double() for part in parts]
    return torch.stack(parts)


def plain_dense(tensor: torch.Tensor) -> torch.Tensor:
    """The same elements in a form that the extension reads, or an `UnreadableError`."""
    return _dense(_plain(tensor))


def _whole(tensor: Any) -> torch.Tensor:
    local = local_part(tensor)
    if local.shape != tensor.shape or is_sharded(tensor):
        raise UnreadableError(
            "a sharded DTensor where one rank's value stands for all",
            "pass tensor.full_tensor(), which every rank must call",
        )
    return local


def _share(tensor: Any, members: tuple[int, ...] | None, indexed: bool) -> torch.Tensor | None:
    local = local_part(tensor)  # Every rank refuses what one does.
    if indexed and is_sharded(tensor):
        raise UnreadableError(
            "a sharded DTensor in write_each, where each element's index names its meter",
            REPLICATE,
        )
    return local if counts_here(tensor, members) else None


def _plain(tensor: torch.Tensor) -> torch.Tensor:
    """The same elements as a `torch.Tensor` that autograd does not follow."""
    if type(tensor).__name__ == "AsyncCollectiveTensor":
        return _plain(tensor.wait())  # type: ignore[attr-defined]
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise UnreadableError(
            f"a {type(tensor).__name__}, which only stands for its elements",
            how_to_unwrap(type(tensor).__name__),
        )
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        raise UnreadableError(
            "a tensor inside a torch.func transform", "return it, and log it outside"
        )
    with torch._C.DisableTorchFunctionSubclass():
        return torch.Tensor.detach(tensor)


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    """A tensor whose memory holds its elements, in a type that the runtime reads."""
    if tensor.is_nested:
        raise UnreadableError("a nested tensor", how_to_unwrap("NestedTensor"))
    if tensor.layout is not torch.strided:
        raise UnreadableError(f"a tensor of layout {tensor.layout}", "pass tensor.to_dense()")
    if tensor.is_quantized:
        raise UnreadableError("a quantized tensor", "pass tensor.dequantize()")
    if tensor.is_complex():
        raise UnreadableError("a complex tensor", "pass tensor.abs(), tensor.real or tensor.imag")
    if tensor.is_meta:
        raise UnreadableError("a meta tensor, which has no values", "pass one on the CPU or a GPU")
    if not (tensor.is_cpu or (tensor.is_cuda and torch.version.hip is None)):
        raise UnreadableError(f"a tensor on {tensor.device}", "pass tensor.cpu()")
    if tensor._is_zerotensor():
        return torch.zeros(tensor.shape, device=tensor.device)
    if tensor.numel() > 0 and tensor.untyped_storage().nbytes() == 0:
        raise UnreadableError(
            "a tensor whose storage was freed", "log it while it holds its values"
        )
    if tensor.dtype is getattr(torch, "float4_e2m1fn_x2", None):
        raise UnreadableError("a tensor of packed float4", "pass the one that it was made from")
    if tensor.is_floating_point() and tensor.element_size() == 1 and tensor.dtype not in _FLOAT8:
        tensor = tensor.float()
    if tensor.ndim > MAX_DIMS:
        tensor = tensor.flatten(0, -MAX_DIMS)
    return tensor.resolve_neg()


def _introduce() -> None:
    _dynamo.exempt(globals().values())
    # The first write may come inside a transform or an export, whose tensors are not plain.
    with torch._C._DisableFuncTorch(), torch._C._DisableTorchDispatch():
        probe = torch.empty(1, device="cpu")
        _core.trust_torch(torch.Tensor, torch.nn.Parameter, probe, torch._neg_view(probe))


_introduce()
