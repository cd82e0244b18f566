"""Names of modules and parameters that stay the same however a model is wrapped or compiled."""

import torch

_WRAPPERS = ("_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module")


def unwrapped(module: torch.nn.Module) -> torch.nn.Module:
    """The module inside `torch.compile`, `DistributedDataParallel` and `DataParallel`."""
    if isinstance(module, torch.nn.parallel.DistributedDataParallel | torch.nn.DataParallel):
        return unwrapped(module.module)
    compiled = dict(module._modules.items()).get("_orig_mod")  # A scripted module's is no dict.
    return module if compiled is None else unwrapped(compiled)


def bare(key: str) -> str:
    """A dotted path without the parts that compiling, FSDP and checkpointing put into it."""
    return ".".join(part for part in key.split(".") if part not in _WRAPPERS)
