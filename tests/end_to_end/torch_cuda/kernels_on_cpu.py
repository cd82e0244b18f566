"""Computes torch's CUDA operators on the CPU, since the emulator cannot run torch's kernels.

Tensors stay real CUDA tensors, with torch's own allocator, views, streams and copies. Each operator
waits for the current stream, so a test of stream order or of a graph must make do with copies.

    python -m end_to_end.torch_cuda.kernels_on_cpu SCRIPT [ARGUMENT...]
"""

import functools
import runpy
import sys
import warnings

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

aten = torch.ops.aten
# These have a CUDA implementation that launches nothing, as views do.
NO_KERNEL = {
    "_efficientzerotensor",
    "_local_scalar_dense",
    "empty",
    "empty_strided",
    "is_set_to",
    "record_stream",
    "resize_",
    "set_",
}


def memcpy(target, source, non_blocking=False):
    """torch's own `copy_`, which goes by the tensors' devices under whichever key it is called."""
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
    return aten.copy_.default.redispatch(keys, target, source, non_blocking)


def bytes_of(tensor):
    storage = tensor.untyped_storage()
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def twin(tensor, device, storages):
    """The same view of a copy of its storage. Tensors that share a storage go on sharing it."""
    key = tensor.untyped_storage().data_ptr()
    if key not in storages or key == 0:
        original = bytes_of(tensor)
        storages[key] = memcpy(torch.empty_like(original, device=device), original)
    view = (storages[key].untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())
    copy = torch.empty(0, dtype=tensor.dtype, device=device).set_(*view)
    torch._C._set_neg(copy, tensor.is_neg())
    return copy


@torch.no_grad()
def compute(operator, *args, **kwargs):
    assert not torch.cuda.is_current_stream_capturing(), f"{operator} cannot be captured here"
    storages, originals = {}, {}
    device = torch.device("cuda")

    def to_cpu(value):
        nonlocal device
        if isinstance(value, torch.device):
            return torch.device("cpu")
        if not isinstance(value, torch.Tensor):
            return value
        device = value.device if value.is_cuda else device
        copy = twin(value, "cpu", storages) if value.is_cuda else value
        originals[id(copy)] = value
        return copy

    args, kwargs = tree_map(to_cpu, (args, kwargs))
    result = operator(*args, **kwargs)

    parameters = operator._schema.arguments
    given = {parameter.name: arg for parameter, arg in zip(parameters, args, strict=False)} | kwargs
    for copy in tree_leaves([given.get(p.name) for p in parameters if p.is_write]):
        if (original := originals.get(id(copy))) is None or not original.is_cuda:
            continue
        if original.shape == copy.shape:
            memcpy(bytes_of(original), bytes_of(copy))
        else:  # An `out` that the operator has resized.
            original.set_(twin(copy, device, {}))

    def to_gpu(value):
        return originals[id(value)] if id(value) in originals else twin(value, device, {})

    return tree_map_only(torch.Tensor, to_gpu, result)


def copy(target, source, non_blocking=False):
    def form(tensor):
        return tensor.dtype, tensor.shape, tensor.is_contiguous(), tensor.is_neg()

    if target.is_contiguous() and form(target) == form(source):
        return memcpy(target, source, non_blocking)
    return compute(aten.copy_.default, target, source)


@functools.cache
def install():
    """Returns the registration, which lasts for as long as it lives."""
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That a kernel is overridden.
        for name in torch._C._dispatch_get_registrations_for_dispatch_key("CUDA"):
            namespace, _, name = name.partition("::")
            base, _, overload = name.partition(".")
            if namespace != "aten" or base in NO_KERNEL:
                continue
            operator = getattr(getattr(aten, base), overload or "default")
            if not operator.is_view:
                library.impl(operator, functools.partial(compute, operator), "CUDA")
        library.impl(aten.copy_.default, copy, "CUDA")
    return library


if __name__ == "__main__":
    kept = install()
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
