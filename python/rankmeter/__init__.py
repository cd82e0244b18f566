"""The metrics logger for multi-GPU training.

Any rank writes any value under any name, and the primary logs the mean over all of them:

    with rankmeter.Logger("runs/a", every=50) as log:
        for step in range(1, 10_001):
            log.write("train/loss", loss, weight=n_tokens)
            log.step(step)
"""

from . import _core, _pickles
from ._copies import _load
from ._core import (
    Alert,
    Flush,
    GpuMemory,
    Health,
    Histogram,
    Image,
    Incident,
    Meter,
    NonFiniteError,
    Preset,
    Progress,
    Reading,
    Report,
    Scalar,
    SlowRank,
    Text,
    Timer,
)
from ._logger import Logger
from ._reading.errors import FormatError
from ._reading.history import read
from ._reading.run import Run
from ._sink import Sink
from ._transport.nccl import nccl

__version__ = _core.version

__all__ = [
    "Alert",
    "Flush",
    "GpuMemory",
    "Health",
    "Histogram",
    "Image",
    "Incident",
    "Logger",
    "Meter",
    "NonFiniteError",
    "Preset",
    "Progress",
    "Reading",
    "Report",
    "Run",
    "Scalar",
    "Sink",
    "SlowRank",
    "Text",
    "Timer",
    "nccl",
    "read",
]

_pickles.name_records_publicly(__name__, Alert, GpuMemory, Health, Histogram, Image, Incident)
_pickles.name_records_publicly(__name__, Preset, Progress, Reading, Report, Scalar, SlowRank, Text)
_pickles.name_publicly(__name__, Run, Sink, nccl, read)
_pickles.name_publicly(__name__, FormatError)  # Here only for pickles; callers catch ValueError.
_pickles.name_publicly(__name__, _load)
_pickles.keep_old_module("rankmeter._read", Run, read)
_pickles.keep_old_module("rankmeter._read_lines", FormatError)
