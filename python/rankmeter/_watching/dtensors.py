"""How DTensors are cut among the ranks, and the collective that a `Partial` gradient needs."""

import collections
import importlib
import math
from collections.abc import Sequence
from typing import Any

import torch


def count_shards(spec: Any) -> int:
    """Into how many parts a tensor of this `DTensorSpec` is cut, once it is no longer partial."""
    return math.prod(
        spec.mesh.size(dim)
        for dim, placement in enumerate(spec.placements)
        if not (placement.is_replicate() or placement.is_partial())
    )


def is_partial(spec: Any) -> bool:
    return any(placement.is_partial() for placement in spec.placements)


def settled(gradient: Any) -> Any:
    """Completes the reduction of a `Partial` DTensor, into a copy. Collective on its mesh."""
    placements = [_api().Replicate() if p.is_partial() else p for p in gradient.placements]
    return gradient.detach().redistribute(placements=placements)


def settled_parts(gradients: Sequence[Any]) -> list[torch.Tensor]:
    """This rank's elements of each, as `settled`, but those that are alike share one all-reduce."""
    api = _api()
    batches = collections.defaultdict(list)
    for index, gradient in enumerate(gradients):
        placements = tuple(p if p.is_partial() else api.Replicate() for p in gradient.placements)
        batches[gradient.device_mesh, placements, gradient.dtype].append(index)

    parts = [gradient._local_tensor.detach() for gradient in gradients]
    for (mesh, placements, _), indices in batches.items():
        joined = torch.cat([parts[index].flatten() for index in indices])
        whole = settled(
            api.DTensor.from_local(joined, mesh, placements, run_check=False)
        ).to_local()
        sizes = [parts[index].numel() for index in indices]
        for index, part in zip(indices, whole.split(sizes), strict=True):
            parts[index] = part
    return parts


def _api() -> Any:
    is_public = torch.__version__ >= "2.5"
    return importlib.import_module(f"torch.distributed.{'tensor' if is_public else '_tensor'}")
