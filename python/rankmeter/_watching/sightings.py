"""Remembers which tensors have been checked, so that none is read twice while it is unchanged."""

import weakref
from typing import Any

import torch

from .._values.shards import is_distributed

_MOST = 1024

# What holds the elements, and which of them a tensor has, in which version.
Identity = tuple[Any, tuple[object, ...]]


def identify(tensor: Any) -> Identity | None:
    """Equal for views that have the same elements. None where torch counts no changes."""
    if tensor.is_inference():
        return None
    version = tensor._version
    if is_distributed(tensor):
        tensor = tensor._local_tensor
    if type(tensor) is torch.Tensor and tensor.layout is torch.strided and tensor.is_contiguous():
        storage = tensor.untyped_storage()
        return storage, (id(storage), version, tensor.storage_offset(), tensor.numel())
    if isinstance(tensor, torch.nn.Parameter):
        return None  # `swap_tensors` refuses one that has a weak reference.
    return tensor, (id(tensor), version)


class Sightings:
    """A set of identities that keeps no tensor alive. It may forget."""

    def __init__(self) -> None:
        self._links: dict[tuple[object, ...], tuple[weakref.ref[Any], Any]] = {}

    def __contains__(self, identity: Identity | None) -> bool:
        if identity is None:
            return False
        found = self._links.get(identity[1])
        return found is not None and found[0]() is identity[0]

    def source_of(self, identity: Identity | None) -> Any:
        """The first source that it was added with, or None."""
        if identity is None:
            return None
        found = self._links.get(identity[1])
        return found[1] if found is not None and found[0]() is identity[0] else None

    def add(self, identity: Identity | None, source: object = None) -> None:
        if identity is not None and self.source_of(identity) is None:
            if len(self._links) >= _MOST:
                self._links.clear()
            self._links[identity[1]] = weakref.ref(identity[0]), source

    def clear(self) -> None:
        self._links.clear()
