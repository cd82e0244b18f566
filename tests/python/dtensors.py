"""DTensors, which are public from torch 2.5 on."""

from python.versions import has

if has(torch="2.5"):
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
    from torch.distributed.tensor.debug import CommDebugMode
else:
    from torch.distributed._tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
    from torch.distributed._tensor.debug import CommDebugMode

__all__ = ["CommDebugMode", "DTensor", "Partial", "Replicate", "Shard", "cut", "distribute_tensor"]


def cut(whole, mesh, placements):
    """Each rank takes its part of its own copy, with no collective."""
    if has(torch="2.7"):
        return distribute_tensor(whole, mesh, placements, src_data_rank=None)
    part = whole
    for dim, placement in enumerate(placements):
        if placement.is_shard():
            parts, _ = placement._split_tensor(part, mesh.size(dim), with_padding=False)
            part = parts[mesh.get_local_rank(dim)]
    return DTensor.from_local(
        part, mesh, placements, run_check=False, shape=whole.shape, stride=whole.stride()
    )
