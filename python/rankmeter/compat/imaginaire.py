"""Stands in for `imaginaire.utils.meters`. See docs/reference/presets.md.

As there, the writer is global, and nobody closes it. Unlike there, a mean covers all ranks.

Rank 0 may flush a meter with `reduce=False` alone. The ranks connect, over the host, at the first
flush of a reduced meter, and a flush raises if their number has changed since the first write. A
flush does not wait. The end of the process and `wandb.finish` wait up to two minutes for what is in
flight, and the ranks may end at different times.

To begin another run in one process, call `set_summary_writer` again on every rank, outside
Imaginaire's `make_logging_dir`. If only rank 0 does, the others keep their unflushed values, and
rank 1 warns of it.

As in Imaginaire, values that were never flushed are not logged, a restart adds to the folder
without hiding older points, and two flushes of a meter at one step give two points. A `Meter` can
be pickled or copied, but its values stay with its process.

The other differences:

- Ranks may write a meter unequally often, which hangs Imaginaire.
- An alert names the rank and the step. Its title is "NaN in <meter>", so that one meter never
  silences another.
- Values are float64, so a large finite double does not look infinite. They are summed as they come,
  and not kept.
- Two meters of one name are one meter within a run, and must agree in `reduce`.
- `Meter.flush` and histograms refuse a negative step.
- Neither CUDA nor W&B is needed.
- W&B's x-axis is `global_step`, not its own step.
"""

from __future__ import annotations

import dataclasses
import functools
import os
import warnings
from typing import Any

from .. import _core
from .._exits import is_crashing
from .._transport.ranks import torch_world_size
from .._types import Value
from ._notices import DRAIN_SECONDS, Notices
from ._per_meter import PerMeterLogger

__all__ = [
    "Meter",
    "get_weight_stats",
    "set_summary_writer",
    "sn_reshape_weight_to_matrix",
    "write_summary",
]

_folder: str | None = None
_run = 0  # How often the folder was named again.


@dataclasses.dataclass
class _Shared:
    """What all `Meter`s of one name share."""

    meter: _core.Meter
    unflushed_run: int | None = None  # The run of its latest value, until that is flushed.


class _Writer(PerMeterLogger):
    """The process's logger. Making it is local, so each rank does so when it first needs it."""

    def __init__(self) -> None:
        self._notices = Notices()
        self._folder: str | None = None
        self._shared: dict[str, _Shared] = {}
        super().__init__(every=0, transport="host", console=False, sinks=[self._notices])

    def join(self, name: str, reduce: bool) -> _Shared:
        """For a new `Meter`: it gets the values that this run has given to its name."""
        shared = self._shared.setdefault(name, _Shared(self.meter(name, reduce=reduce)))
        if shared.unflushed_run is None:
            return shared
        if shared.unflushed_run != _run:
            shared.meter.reset()
        elif _folder is None and reduce and self.rank == 1:
            # Rank 0 may have begun a new run alone. One rank speaks for all that cannot know.
            warnings.warn(
                f"the new Meter {name!r} keeps the values that an older one left unflushed; if "
                "those are an earlier run's, call set_summary_writer on every rank for each run",
                stacklevel=1,
            )
        return shared

    def ready(self) -> _Writer:
        """Comes before each call that writes to the folder and to W&B."""
        size = torch_world_size()
        if size not in (None, self.world_size):
            raise RuntimeError(
                f"torch.distributed has {size} ranks, but the meters were first used when there "
                f"were {self.world_size}. Call init_process_group before the first write."
            )
        if self.is_primary:
            if _folder is None:
                raise RuntimeError("Log writer not set. Call set_summary_writer on rank 0 first.")
            if self._folder != _folder:
                self.reopen_sinks(dir=_folder, console=False)
                self._folder = _folder
            self._notices.follow_wandb(self)
        return self

    def _leave(self, failed: bool = False) -> None:
        # Here the end of the process is the usual close, so what is in flight gets its time. A rank
        # that dies of an exception must still be free to go.
        if not is_crashing():
            self.drain(DRAIN_SECONDS)
            while self._shared:  # What was never flushed has no step to go under.
                self._shared.popitem()[1].meter.reset()
        super()._leave(failed)


@functools.cache
def _writer() -> _Writer:
    return _Writer()


def set_summary_writer(log_dir: str | os.PathLike[str]) -> None:
    """Names the folder of the event files. Local: rank 0 may call it alone, at any time.

    A later call begins a new run on this rank: a new `Meter` then gets none of the values that an
    older one has left unflushed.
    """
    global _folder, _run
    earlier, _folder = _folder, _core.resolve_folder(log_dir)
    if earlier is not None:
        _run += 1


def write_summary(name: str, summary: Value, step: int, hist: bool = False) -> None:
    """Writes rank 0's scalar, or a histogram of its values. Local."""
    log = _writer().ready()
    if summary is None:
        return
    if hist:
        log.histogram(name, summary, step, reduce=False)
        log.flush_histograms(step)
    else:
        log.scalar(name, summary, step)


class Meter:
    """The mean of the finite values since the last flush, over all ranks.

    With `reduce=False` it is rank 0's mean, and does nothing on other ranks.
    """

    def __init__(self, name: str, reduce: bool = True) -> None:
        self.name = name
        self.reduce = reduce

    @functools.cached_property
    def _shared(self) -> _Shared:
        # Not before its first use: a meter may be older than the process group.
        return _writer().join(self.name, self.reduce)

    def __getstate__(self) -> dict[str, object]:
        """A copy finds the meter of its name, in whichever process it is used."""
        return {key: value for key, value in vars(self).items() if key != "_shared"}

    def write(self, value: Value) -> None:
        """Adds a number or a tensor, without waiting for the GPU. None is ignored."""
        self._shared.meter.write(value)
        self._shared.unflushed_run = _run

    def reset(self) -> None:
        """Forgets this rank's values."""
        self._shared.meter.reset()
        self._shared.unflushed_run = None

    def flush(self, step: int) -> None:
        """Writes the mean, and starts anew. Collective if the meter is reduced; does not wait."""
        _writer().ready().flush_only(self._shared.meter, step)
        self._shared.unflushed_run = None

    def write_image(self, img_grid: Value, step: int) -> None:
        """Writes rank 0's image under the tag `Visualizations`."""
        _writer().ready().image("Visualizations", img_grid, step)


def get_weight_stats(mod: Any) -> tuple[Any, Any, Any]:
    """A spectral-norm layer's gradient norm, weight norm and sigma, left on its device."""
    from ..torch import weight_stats

    return weight_stats(mod)


def sn_reshape_weight_to_matrix(weight: Any) -> Any:
    """The weight as a matrix: its first dimension by all the others."""
    return weight.reshape(weight.shape[0], -1)
