"""For a value that cannot be written yet."""

from typing import Any

import numpy
import torch


def kept(value: Any) -> Any:
    """The value as it is now, since its owner or a CUDA graph's next replay may overwrite it.

    A tensor stays on its device.
    """
    if isinstance(value, torch.Tensor):
        return value.detach().clone()
    return value.copy() if isinstance(value, list | numpy.ndarray) else value
