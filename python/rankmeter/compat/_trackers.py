"""Trackers that patch torch's writer to get its values. Ours goes around those patches."""

import sys
import warnings
from typing import Any

from .._imported import imported

_TORCH_WRITER = "torch.utils.tensorboard.writer"


def show_to_wandb(dir: str) -> None:
    """Has `wandb.init(sync_tensorboard=True)` follow the folder's event files.

    W&B hears of a folder through its subclass of `EventFileWriter`. We run that constructor without
    the base's, since readers would follow a second file in place of ours.
    """
    patched: Any = getattr(sys.modules.get(_TORCH_WRITER), "EventFileWriter", object)
    if patched.__module__.startswith("wandb."):
        idle = type("Idle", patched.__bases__, {"__init__": lambda *_, **__: None})
        type("Announcer", (patched, idle), {})(dir)


def warn_of_listeners() -> None:
    """Those that patch `add_event` want each value during the call, when we do not have it yet."""
    if not (module := imported(_TORCH_WRITER)):
        return
    add_event = module.FileWriter.add_event
    if hasattr(add_event, "__wrapped__") or add_event.__module__ != _TORCH_WRITER:
        warnings.warn(
            "a tracker, such as MLflow's autolog, has patched torch's SummaryWriter, and will not "
            "see this one's scalars, histograms, images and text; use torch's writer, or a "
            "rankmeter.Logger with a sink",
            stacklevel=3,
        )
