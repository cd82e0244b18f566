"""Selective checkpointing, which came with torch 2.5."""

from torch.utils import checkpoint


def contexts(policy=None):
    """A `context_fn` that treats every operation alike. `policy` names a `CheckpointPolicy`."""

    def decide(*_, **__):
        return checkpoint.CheckpointPolicy[policy]

    return lambda: checkpoint.create_selective_checkpoint_contexts(decide if policy else [])
