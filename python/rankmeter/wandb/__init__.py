"""Weights & Biases, through its own SDK: `pip install "rankmeter[wandb]"`.

See docs/guides/trackers.md.
"""

from .. import _pickles
from ._sink import WandbSink

__all__ = ["WandbSink"]

_pickles.name_publicly(__name__, WandbSink)
