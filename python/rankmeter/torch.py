"""Helpers for a `torch.nn.Module`. They work on torch's current stream and wait for no device."""

import collections
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from ._logger import Logger
from ._values.shards import is_distributed, local_part
from ._watching.names import bare, unwrapped

__all__ = ["WeightStats", "log_module", "weight_stats"]


def log_module(
    log: Logger,
    module: torch.nn.Module,
    step: int,
    *,
    name: str = "",
    histograms: bool | None = None,
    replicated: bool = True,
) -> None:
    """Logs a module's gradient norm and histograms. Call it once a step, after `backward`.

    The L2 norm of all gradients, if there are any, goes to the mean meter `grad_norm`. The
    histograms are `Parameters/<parameter>` and `Gradients/<parameter>`. A parameter that has
    several names counts once. The call is local, unless the parameters are sharded by FSDP or as
    DTensors: the norm then takes an all-reduce on the trainer's group, as `clip_grad_norm_` does.

    Args:
        name: Tells modules apart. With "gen" the tags are `grad_norm/gen`,
            `Parameters/gen.<parameter>` and `Gradients/gen.<parameter>`.
        histograms: Whether this call logs histograms. By default, when `log.histograms_due(step)`.
        replicated: Every rank holds the same plain parameters, so the primary's histograms stand
            for all. If false, histograms are merged over the ranks, and the meter is the mean of
            the ranks' own norms.
    """
    module = unwrapped(module)
    shards = _flat_shards(module)
    parameters = dict(module.named_parameters())
    gradients = {key: _settled(p.grad) for key, p in parameters.items() if p.grad is not None}

    meter = f"grad_norm/{name}" if name else "grad_norm"
    if shards:  # A rank may hold no part of any gradient, and must still join in.
        squares = torch.zeros((), dtype=torch.float64, device=shards.device)
        if gradients:
            squares += _sum_of_squares(gradients.values())
        torch.distributed.all_reduce(squares, group=shards.group)
        log.write(meter, squares.sqrt())
    elif gradients:
        log.write(meter, _sum_of_squares(gradients.values()).sqrt())

    if not (log.histograms_due(step) if histograms is None else histograms):
        return
    if shards and shards.is_copy:
        return
    for title, tensors in ("Parameters", parameters), ("Gradients", gradients):
        for key, tensor in tensors.items():
            merged = not replicated or shards is not None or is_distributed(tensor)
            if merged or log.is_primary:
                tag = f"{title}/{name}.{bare(key)}" if name else f"{title}/{bare(key)}"
                log.histogram(tag, tensor.to_dense() if tensor.is_sparse else tensor, step, merged)


class WeightStats(NamedTuple):
    """Of a layer under spectral normalisation. Each is a scalar on the weight's device."""

    grad_norm: torch.Tensor
    """The L2 norm of the weight's gradient; 0 if it has none."""
    weight_norm: torch.Tensor
    """The L2 norm of the raw weight."""
    sigma: torch.Tensor
    """uᵀWv, with the weight flattened to (its output dimension × the rest)."""


@torch.no_grad()
def weight_stats(layer: torch.nn.Module, name: str = "weight") -> WeightStats:
    """For a layer from either of torch's `spectral_norm` functions, with its stored u and v.

    It takes no step of the power iteration, so it does not change training.
    """
    weight, u, v, dim = _spectral_parts(layer, name)
    dtype = torch.promote_types(weight.dtype, torch.float32)
    matrix = weight.to(dtype).movedim(dim, 0).flatten(1)
    gradient = matrix.new_zeros(()) if weight.grad is None else weight.grad.to(dtype)
    # Products and sums, since autocast would run a matrix product in half precision.
    sigma = ((matrix * v).sum(1) * u).sum()
    return WeightStats(torch.linalg.vector_norm(gradient), torch.linalg.vector_norm(matrix), sigma)


def _spectral_parts(layer: Any, name: str) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, int]:
    """The raw weight, u, v, and the dimension that u runs along."""
    if torch.nn.utils.parametrize.is_parametrized(layer, name):
        chain = layer.parametrizations[name]
        if hasattr(chain[0], "_u"):
            return chain.original, chain[0]._u, chain[0]._v, chain[0].dim
    elif all(hasattr(layer, f"{name}_{part}") for part in ("orig", "u", "v")):
        hooks = layer._forward_pre_hooks.values()
        dim = next((hook.dim for hook in hooks if getattr(hook, "name", None) == name), 0)
        weight, u, v = (getattr(layer, f"{name}_{part}") for part in ("orig", "u", "v"))
        return weight, u, v, dim
    raise ValueError(
        f"the {name} of this {type(layer).__name__} has no spectral norm's vectors; "
        "apply torch.nn.utils.parametrizations.spectral_norm to it, as its first parametrization"
    )


class _FlatShards(NamedTuple):
    group: Any  # The ranks that hold one copy between them.
    is_copy: bool  # Another such group gives the histograms.
    device: torch.device


def _flat_shards(module: Any) -> _FlatShards | None:
    """How a `FullyShardedDataParallel` splits its parameters, which are plain tensors."""
    fsdp = sys.modules.get("torch.distributed.fsdp")
    if not fsdp or not isinstance(module, fsdp.FullyShardedDataParallel):
        return None
    if module.sharding_strategy is fsdp.ShardingStrategy.NO_SHARD:
        return None
    copies = getattr(module, "_inter_node_pg", None)
    is_copy = copies is not None and copies.rank() != 0
    return _FlatShards(module.process_group, is_copy, module.compute_device)


def _settled(gradient: Any) -> torch.Tensor:
    """Completes the reduction of a `Partial` gradient, as tensor parallelism leaves some."""
    settled: torch.Tensor = gradient.detach()
    if is_distributed(gradient) and any(p.is_partial() for p in gradient.placements):
        from torch.distributed.tensor import Replicate

        placements = [Replicate() if p.is_partial() else p for p in gradient.placements]
        settled = gradient.detach().redistribute(placements=placements)
    return settled


def _sum_of_squares(tensors: Iterable[Any]) -> torch.Tensor:
    """In float64, with a few launches and one all-reduce for each way of sharding."""
    batches = collections.defaultdict(list)
    for tensor in tensors:
        mesh = None
        sharded: tuple[bool, ...] = ()
        if is_distributed(tensor):
            mesh = tensor.device_mesh
            sharded = tuple(not placement.is_replicate() for placement in tensor.placements)
            tensor = local_part(tensor)
        elif tensor.is_sparse:
            tensor = tensor.coalesce().values()
        if tensor.is_complex():
            tensor = torch.view_as_real(tensor.resolve_conj())
        batches[mesh, sharded, tensor.device, tensor.dtype].append(tensor)

    totals = []
    for (mesh, sharded, _, _), batch in batches.items():
        total = torch.stack(torch._foreach_norm(batch, 2, dtype=torch.float64)).square().sum()
        for dim, is_sharded in enumerate(sharded):
            if is_sharded and mesh is not None:
                total = total.to(mesh.device_type, non_blocking=True)
                torch.distributed.all_reduce(total, group=mesh.get_group(dim))
        totals.append(total)
    # A copy to a GPU need not wait, and one from it would.
    device = next((total.device for total in totals if not total.is_cpu), totals[0].device)
    return torch.stack([total.to(device, non_blocking=True) for total in totals]).sum()
