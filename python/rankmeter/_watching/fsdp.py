"""Where the two kinds of FSDP keep this rank's part of a parameter."""

import sys
from collections.abc import Iterable
from typing import Any

import torch

from .dtensors import count_shards


class FlatPart:
    """This rank's stretch of one parameter in a flat parameter of `FullyShardedDataParallel`.

    A rank that holds none of its elements gives empty tensors, so that it counts as a shard.
    """

    def __init__(self, handle: Any, index: int) -> None:
        self.flat = flat = handle.flat_param
        self._original = flat._params[index] if flat._params else None
        self.optimized = flat if self._original is None else self._original  # By the optimizer.
        place = flat._shard_param_infos[index]
        start = place.offset_in_shard or 0
        self._stretch = slice(start, start + (place.numel_in_shard or 0))
        self._in_shard: bool = place.in_shard
        self.shards: int = handle.world_size if handle.uses_sharded_strategy else 1
        if hasattr(spec := flat._param_extensions[index], "placements"):  # Tensor parallelism.
            self.shards *= count_shards(spec)

    @property
    def grad(self) -> torch.Tensor | None:
        whole: torch.Tensor | None = self.flat.grad
        if whole is None or whole.shape != self.flat._sharded_size:  # Under `no_sync`.
            return None
        if self._original is not None:
            if self._in_shard:
                return self._original.grad  # type: ignore[no-any-return]
            if not self._original.requires_grad:
                return None
        return whole[self._stretch]

    @property
    def weight(self) -> torch.Tensor:
        shard: torch.Tensor = getattr(self.flat, "_local_shard", self.flat)
        return shard.detach()[self._stretch]


def flat_wrapper_class() -> type | None:
    """`FullyShardedDataParallel`, unless nobody has imported it, which is slow."""
    return getattr(sys.modules.get("torch.distributed.fsdp"), "FullyShardedDataParallel", None)


def managed_parameters(modules: Iterable[Any]) -> dict[torch.nn.Module, dict[str, Any]]:
    """What stands for each parameter that FSDP manages through one of `modules`, by its owner.

    The owner's own attribute may be missing, or the gathered copy, which keeps no gradient. Here
    it is a `FlatPart`, or FSDP2's sharded DTensor, or None for a tied parameter's further names.
    """
    flat_wrapper = flat_wrapper_class() or ()
    managed: dict[torch.nn.Module, dict[str, Any]] = {}
    for module in modules:
        if isinstance(module, flat_wrapper):
            if (handle := module._handle) is None:  # type: ignore[attr-defined]
                continue
            for index, info in enumerate(handle.flat_param._param_infos):
                managed.setdefault(info.module, {})[info.param_name] = FlatPart(handle, index)
            for info in handle.flat_param._shared_param_infos:
                managed.setdefault(info.module, {})[info.param_name] = None
        elif hasattr(type(module), "_get_fsdp_state"):
            for parameter in _sharded_parameters(module._get_fsdp_state()):
                info = parameter._module_info
                owners = [info.module, *info.shared_modules]
                names = [info.param_name, *info.shared_param_names]
                for owner, name in zip(owners, names, strict=True):
                    managed.setdefault(owner, {})[name] = parameter.sharded_param
    return managed


def _sharded_parameters(state: Any) -> list[Any]:
    groups = getattr(state, "_fsdp_param_groups", None)
    if groups is None:  # Older torch has at most one.
        groups = [state._fsdp_param_group]
    return [parameter for group in groups if group for parameter in group.fsdp_params]
