"""Which ranks must hold the very same copy of a parameter. Where that is in doubt, none must.

A set of ranks goes by its lowest global rank.
"""

from collections.abc import Iterable
from typing import Any

import torch

from .._values.shards import is_distributed

_HOOKS = "torch.distributed.algorithms.ddp_comm_hooks"
# These leave one gradient on all ranks. Others, such as post-local SGD's, need not, or they run
# the optimizer while we read.
_AGREEING_HOOKS = {
    (f"{_HOOKS}.default_hooks", "allreduce_hook"),
    (f"{_HOOKS}.default_hooks", "bf16_compress_hook"),
    (f"{_HOOKS}.default_hooks", "fp16_compress_hook"),
    (f"{_HOOKS}.powerSGD_hook", "batched_powerSGD_hook"),
    (f"{_HOOKS}.powerSGD_hook", "powerSGD_hook"),
}


def replica_sets(parameters: Iterable[Any], wrappers: Iterable[Any]) -> list[int | None]:
    """Each parameter's set as things stand, given each `DistributedDataParallel` that may hold it.

    A frozen parameter has none: nothing keeps its copies alike, and a rank may update its own.
    """
    claims: dict[int, int | None] = {}
    for wrapper in wrappers:
        ranks = _lowest_rank(wrapper) if _keeps_copies_alike(wrapper) else None
        for parameter in _reduced_parameters(wrapper):
            if claims.setdefault(id(parameter), ranks) != ranks:
                claims[id(parameter)] = None

    def set_of(parameter: Any) -> int | None:
        if not (isinstance(parameter, torch.Tensor) and parameter.requires_grad):
            return None
        return _of_dtensor(parameter) if is_distributed(parameter) else claims.get(id(parameter))

    return [set_of(parameter) for parameter in parameters]


def _of_dtensor(parameter: Any) -> int | None:
    mesh = parameter.device_mesh
    if mesh.size() == 1 or not all(placement.is_replicate() for placement in parameter.placements):
        return None
    lowest: int = min(mesh.mesh.flatten().tolist())
    return lowest


def _keeps_copies_alike(wrapper: Any) -> bool:
    if not wrapper.require_backward_grad_sync:  # Local SGD trains inside `no_sync`.
        return False
    if wrapper._join_config.enable:  # Ranks that join early miss steps of the optimizer.
        return False
    return all(
        (getattr(hook, "__module__", ""), getattr(hook, "__qualname__", "")) in _AGREEING_HOOKS
        for hook, _ in getattr(wrapper, "_comm_hooks", ())
    )


def _lowest_rank(wrapper: Any) -> int | None:
    try:
        ranks = torch.distributed.get_process_group_ranks(wrapper.process_group)
    except (KeyError, ValueError):  # The group has been destroyed, or is not torch's own.
        return None
    return min(ranks) if len(ranks) > 1 else None


def _reduced_parameters(wrapper: Any) -> list[torch.nn.Parameter]:
    # The reducer spells the name of the root's own parameter with a dot in front.
    ignored = {name.removeprefix(".") for name in wrapper.parameters_to_ignore}
    if not ignored:
        return list(wrapper._module_parameters)
    named = wrapper.module.named_parameters(remove_duplicate=False)
    left_out = {id(parameter) for name, parameter in named if name in ignored}
    return [parameter for parameter in wrapper._module_parameters if id(parameter) not in left_out]
