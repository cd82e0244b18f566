"""The logger. The runtime does the work; this finds its ranks and stream, and ends it at exit."""

from __future__ import annotations

import atexit
import datetime
import functools
import os
import uuid
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, SupportsFloat, TypeVar, overload

from . import _compiled, _copies, _core, _cuda, _dynamo, _notebook
from ._compiled import TRACED
from ._core import Alert, Flush, GpuMemory, Health, Incident, Meter, NonFiniteError, Preset, Timer
from ._exits import at_worker_exit, is_crashing
from ._sink import Sink, overrides
from ._transport.ranks import find_link
from ._types import Kind, Stream, Value, Values, Whole
from ._values.edges import to_edges
from ._values.hparams import to_hparams
from ._values.pictures import is_picture, to_pixels, unmasked
from ._values.resolve import resolve

_Self = TypeVar("_Self", bound="Logger")
_ABSENT: Any = object()


class Logger(_copies.Shared):
    """One rank's end of a run's log. Making one is collective, and waits.

    Calls are local and do not wait, unless they say otherwise. All are thread-safe, but every rank
    must make the collective ones in the same order. Misuse raises ValueError, TypeError or
    RuntimeError and changes nothing. A failed peer, disk or sink never raises: it is warned of, and
    counted in `health`. A logger stays open until `close` or the end of the process. A deep copy of
    its holder shares it.

    Args:
        dir: The run's folder, which only the primary touches. With None no files are written.
            In a notebook or a shell with one rank, it ends an open logger of the same folder.
        every: `step` flushes when this divides the step: 50, or the preset's. With 0 it never does.
        total_steps: The run's last step, for the ETA.
        resume_step: The last step that the checkpoint holds. Readers drop older points after it.
        timeout: The longest wait for a peer, a device or the disk, in seconds. `close` may give a
            peer twice that.
        on_nonfinite: With "raise", every rank raises NonFiniteError from its next flush or `close`.
        on_alert: Called on the primary, from a thread of its own, at most once in 120 minutes for
            each meter.
        transport: What carries a flush. "host" never holds up a device.
        device: By default the current CUDA device if it is in use, else the first CUDA value's.
        preset: The schedule, tags and lines of another logger.
        sinks: More sinks, beside TensorBoard, JSON lines and the console.
        spread: Draws each meter's minimum and maximum in TensorBoard, beside its mean.
        histograms_every: `histograms_due` holds when this divides the step.
        gpu_memory: An allocator's figures. By default torch's if it uses CUDA, else the driver's.
        group: A torch process group, an mpi4py communicator or the result of `rankmeter.nccl`. By
            default the whole job. With "self" it is this process alone, whatever launched it.
        on_incident: Called on the primary, from a thread of its own. A burst is thinned out.
        stall_after: After so many seconds without a step or a write there is a stall. By default
            the larger of 120 and 10 usual steps, and `timeout` until the first step has ended.
        slow_ratio: A rank is named when its time in a timer stays this many times the others'.
        peak_flops: One device's operations a second, for `Progress.mfu`. By default a known card's
            dense bfloat16 peak.
    """

    def __init__(
        self,
        dir: str | os.PathLike[str] | None = None,
        *,
        every: int | float | None = None,
        total_steps: int | float | None = None,
        resume_step: int | float | None = None,
        timeout: float | datetime.timedelta = 300,
        on_nonfinite: Literal["warn", "raise"] = "warn",
        on_alert: Callable[[Alert], object] | None = None,
        transport: Literal["auto", "nccl", "host"] = "auto",
        device: object = None,
        preset: str | Preset | None = None,
        sinks: Iterable[Sink] = (),
        tensorboard: bool = True,
        jsonl: bool = True,
        console: bool = True,
        spread: bool = False,
        histograms_every: int | float | None = None,
        gpu_memory: Callable[[], GpuMemory] | None = None,
        group: object = None,
        on_incident: Callable[[Incident], object] | None = None,
        stall_after: float | datetime.timedelta | None = None,
        slow_ratio: float | None = None,
        peak_flops: float | None = None,
    ) -> None:
        if isinstance(stall_after, datetime.timedelta):
            stall_after = stall_after.total_seconds()
        if isinstance(timeout, datetime.timedelta):
            timeout = timeout.total_seconds()
        if not isinstance(timeout, SupportsFloat):
            raise TypeError(f"timeout must be seconds or a timedelta, not {type(timeout).__name__}")
        sinks = list(sinks)
        if len({id(sink) for sink in sinks}) < len(sinks):
            raise ValueError("sinks holds the same sink twice")
        index = _cuda.device_index(device)
        options: dict[str, object] = {
            "dir": dir,
            "every": every,
            "total_steps": total_steps,
            "resume_step": resume_step,
            "timeout": timeout,
            "on_nonfinite": on_nonfinite,
            "on_alert": on_alert,
            "transport": transport,
            "device": index,
            "preset": preset,
            "sinks": [overrides(sink) for sink in sinks],
            "tensorboard": tensorboard,
            "jsonl": jsonl,
            "console": console,
            "spread": spread,
            "histograms_every": histograms_every,
            "gpu_memory": gpu_memory,
            "on_incident": on_incident,
            "stall_after": stall_after,
            "slow_ratio": slow_ratio,
            "peak_flops": peak_flops,
        }
        selected = _cuda.current_device() if index is None else None
        self._native = self._open(options, group, float(timeout), selected)
        self._real_dir = _notebook.real_dir(dir) if self.world_size == 1 else None
        self._announce()
        _dynamo.exempt([*vars(Logger).values(), resolve, _dynamo.exempt])
        _compiled.prepare()
        self._process = os.getpid()
        # This also keeps the logger from the garbage collector, whose timing differs between ranks.
        # Handlers run last to first, so what a sink was given, such as a W&B run, is still there.
        atexit.register(self._leave)
        self._finalizer = at_worker_exit(self._leave)

    @property
    def rank(self) -> int:
        return self._native.rank

    @property
    def world_size(self) -> int:
        return self._native.world_size

    @property
    def is_primary(self) -> bool:
        """Rank 0 of the group. Only it creates files."""
        return self._native.rank == 0

    def meter(
        self,
        name: str,
        kind: Kind | None = None,
        reduce: bool | None = None,
        *,
        each_step: bool | None = None,
        spike: float | None = None,
    ) -> Meter:
        """The meter of that name. A new one is a reduced mean, unless the options say otherwise.

        Other options than the meter already has are misuse. With `reduce=False` it does nothing on
        other ranks than the primary. May wait when it needs more device memory.

        With `each_step` its curve has a point for each step, in place of each window. `spike`
        implies that, and gives an incident when a rank's value in a step lies that many robust
        deviations above the last 128 steps.
        """
        if TRACED is True:
            return _compiled.inputs.find_meter(self, name, kind, reduce, each_step, spike)
        if isinstance(spike, bool | str):
            raise TypeError(f"{name}: spike is a number of deviations, such as 6, not {spike!r}")
        if each_step not in (None, False, True):
            raise TypeError(f"{name}: each_step is True or False, not {each_step!r}")
        if spike is not None and each_step is not None and not each_step:
            raise ValueError(f"{name}: spike needs a point for each step; leave each_step out")
        return self._native.meter(
            name,
            kind,
            None if reduce is None else bool(reduce),
            None if each_step is None else bool(each_step),
            None if spike is None else float(spike),
        )

    @overload
    def write(self, name: str, value: Value | Values, weight: Value = 1) -> None: ...
    @overload
    def write(self, name: Values, /, *, weight: Value = 1) -> None: ...
    def write(self, name: str | Values, value: Any = _ABSENT, weight: Value = _ABSENT) -> None:
        """As `meter(name).write(value, weight)`; or a mapping of names to values, in one launch.

        The names in a nested mapping are joined by "/".
        """
        if TRACED is True:
            _compiled.tracing.write(self, name, value, weight)
        elif isinstance(name, str) and value is not _ABSENT:
            self._native.write(name, value, 1 if weight is _ABSENT else weight)
        else:
            self._native.write_all(to_mapping(name, value), 1 if weight is _ABSENT else weight)

    def write_each(self, name: str, values: Value, weight: Value = 1) -> None:
        """Writes element i of a vector to the meter `<name>/<i>`, with one launch on a GPU.

        Those meters take the options of `meter(name)`. The weight may be a vector too.
        """
        if TRACED is True:
            _compiled.tracing.write_each(self, name, values, weight)
        else:
            self._native.write_each(name, values, weight)

    def histogram(
        self,
        name: str,
        values: Value,
        step: Whole,
        reduce: bool = True,
        *,
        bins: Iterable[SupportsFloat] | None = None,
    ) -> None:
        """Bins the values where they live. The result travels with the next flush.

        It is merged by name and step over the ranks that gave one, so a plain tensor that every
        rank holds wants `reduce=False`. `bins` are ascending edges in place of TensorBoard's, the
        same on every rank.
        """
        edges = None if bins is None else to_edges(name, bins)
        self._native.histogram(name, values, step, bool(reduce), edges)

    def histograms_due(self, step: Whole) -> bool:
        """Whether `histograms_every`, or the preset, asks for histograms at this step."""
        return self._native.histograms_due(step)

    def derive(self, name: str, function: Callable[[_core.Report], SupportsFloat | None]) -> None:
        """Draws `function(report)` under that name for each later report.

        It runs on the primary, on a thread of its own, and replaces any function that the name had.
        There is no point where it returns None, or where `report[name]` raises for a meter with no
        finite value. Any other exception is warned of once.
        """
        if not callable(function):
            raise TypeError(f"derive needs a function of a report, not {type(function).__name__}")
        self._native.derive(name, functools.partial(_derived, function))

    def scalar(self, name: str, value: Value, step: Whole) -> None:
        """One point, from the primary only."""
        self._native.scalar(name, value, step)

    def image(self, name: str, pixels: Any, step: Whole) -> None:
        """From the primary only: HW, CHW, HWC or a batch, as integers to 255 or floats to 1.

        Or a PIL image, a matplotlib figure, a file's path or a list of those, which it draws now.
        """
        if is_picture(pixels):
            pixels = to_pixels(pixels) if self.is_primary else None
        self._native.image(name, unmasked(pixels), step)

    def text(self, name: str, text: str, step: Whole) -> None:
        """Markdown, from the primary only."""
        self._native.text(name, text, step)

    def hparams(self, values: object) -> None:
        """From the primary only: a mapping, or a configuration object such as a dataclass.

        Nested ones get dotted names. What is no number or bool becomes text.
        """
        self._native.hparams(to_hparams(values))

    def timer(self, name: str, stream: Stream | None = None) -> Timer:
        """Times a `with` block on the host's clock, or the work that it queues on `stream`."""
        return self._native.timer(name, stream)

    def note(self, text: str | os.PathLike[str]) -> None:
        """Says what this rank works on in this step, such as a file and sample numbers.

        An alert or an incident carries its culprit's note. Text past 1,024 bytes is cut off.
        """
        if isinstance(text, os.PathLike):
            text = os.fsdecode(text)
        self._native.note(text)

    def progress(
        self,
        epoch: Whole | None = None,
        samples: float | None = None,
        *,
        epoch_step: Whole | None = None,
        batches: Whole | None = None,
        paused: bool | None = None,
        validation_every: Whole | None = None,
        validation_batches: Whole | None = None,
        flops: float | None = None,
    ) -> None:
        """Tells what only the trainer knows, before the step's `step`. Each value holds until the
        next. `samples` and `flops` are those of each step, over all ranks; `paused` stops the
        steps' clock.
        """
        self._native.progress(
            _core.ProgressUpdate(
                epoch=epoch,
                samples=samples,
                epoch_step=epoch_step,
                batches=batches,
                paused=paused,
                validation_every=validation_every,
                validation_batches=validation_batches,
                flops=flops,
            )
        )

    def step(self, step: Whole, stream: Stream | None = None) -> Flush | None:
        """Ends a step; steps strictly increase. When the schedule says so it is a `flush`."""
        return self._native.step(step, self._stream(stream))

    def flush(self, step: Whole, stream: Stream | None = None) -> Flush:
        """Collective. Ends the window at this step, which may repeat the last one.

        Device work goes on `stream`, by default torch's current one.
        """
        return self._native.flush(step, self._stream(stream))

    def health(self) -> Health:
        return self._native.health()

    def close(self) -> None:
        """Collective and idempotent. Flushes what is left, then drains and syncs the sinks.

        It waits for every rank, so no collective of the trainer's may span it. Ctrl-C ends that.
        """
        try:
            self._native.close(self._stream(None))
        except (NonFiniteError, KeyboardInterrupt):
            self._forget()
            raise
        self._forget()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Closes. A rank that fails alone gives the others 5 s, so that it is free to die."""
        if error is None or isinstance(error, NonFiniteError):
            self.close()
        else:
            self._end(failed=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return _copies._load, ("logger", self._token)

    def _announce(self) -> None:
        self._token = uuid.uuid4().hex
        _copies.open_loggers[self._token] = self

    def _owns(self, meter: object) -> bool:
        return isinstance(meter, Meter) and self._native.owns(meter)

    def _open(
        self, options: dict[str, object], group: object, timeout: float, selected: int | None
    ) -> _core.Logger:
        link = group if isinstance(group, _core.Communicator) else find_link(group, timeout)
        start = functools.partial(_core.Logger, options, link, selected, _cuda.allocator_memory)
        return _notebook.take_over(options["dir"], start) if link.size == 1 else start()

    def _stream(self, stream: Stream | None) -> Stream | None:
        if stream is None and (device := self._native.device()) is not None:
            return _cuda.current_stream(device)
        return stream

    def _leave(self, failed: bool = False) -> None:
        if os.getpid() == self._process:
            self._native.leave(failed or is_crashing())

    def _end(self, failed: bool = False) -> None:
        """The automatic close. It never raises, and nor do later calls."""
        self._leave(failed)
        self._forget()

    def _forget(self) -> None:
        _copies.open_loggers.pop(self._token, None)
        atexit.unregister(self._leave)
        if self._finalizer:
            self._finalizer.cancel()


def to_mapping(name: object, value: object) -> dict[str, Any]:
    """The values of a `write` that was not given a name and a value."""
    if isinstance(name, str):
        raise TypeError(f"{name}: write needs a value")
    if type(name) is not dict and not isinstance(name, Mapping):  # The second test is slow.
        raise TypeError(f"write takes a name or a mapping, not {type(name).__name__}")
    if value is not _ABSENT:
        raise TypeError("write takes no step; for a mapping's weight, say weight=")
    return dict(name)


def _derived(
    function: Callable[[_core.Report], SupportsFloat | None], report: _core.Report
) -> float | str | None:
    try:
        value = function(report)
    except _core.MissingMeterError as error:
        return str(error.args[0])
    return None if value is None else float(value)
