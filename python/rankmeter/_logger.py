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
    """One rank's part of a run's log. Making one is collective, and waits for the other ranks.

    A call is local and does not wait, unless its docstring says otherwise. CUDA tensors are read on
    torch's current stream. All calls are thread-safe, but every rank must make the collective ones
    in the same order. Misuse raises ValueError, TypeError or RuntimeError and changes nothing. A
    failed rank, disk or sink never raises: the logger warns, and counts it in `health`.

    Every call that can wait releases the GIL. Ctrl-C interrupts the wait for other ranks, but if it
    does so in the constructor, the job must start again. Of a signal handler's exceptions in such a
    wait, only KeyboardInterrupt and SystemExit arrive as themselves; others count as a lost rank.

    A deep copy of a model that holds a logger or a meter shares it. So does a pickle that is loaded
    in the same process while the logger is open. Loaded anywhere else, it warns and drops what it
    is given, so assign a new one. A loaded timer is stopped.

    Args:
        dir: The run's folder, which only the primary touches. With None no files are written.
            A leading "~" is the home folder, and a URL is a ValueError. In a notebook or a shell
            with one rank, it ends an open logger of the same folder, with a warning, and that one
            then drops what it is given. In a script, that is a RuntimeError.
        every: `step` flushes when this divides the step: 50, or the preset's. With 0 it never does.
        total_steps: The run's last step, for the ETA.
        resume_step: The last step that the checkpoint holds. Readers drop older points after it.
        timeout: The longest wait for a peer, a device or the disk, in seconds. `close` may give a
            peer twice that.
        on_nonfinite: With "raise", every rank raises NonFiniteError from its next flush or `close`.
        on_alert: Called on the primary, from a thread of its own, at most once in 120 minutes for
            each meter.
        transport: What carries a flush. "host" never holds up a device.
        device: An index, "cuda:1", "cpu" or a `torch.device`. By default the current CUDA device if
            it is in use, else the first CUDA value's.
        preset: The schedule, tags and lines of another logger.
        sinks: More sinks, beside TensorBoard, JSON lines and the console.
        tensorboard: Whether to write event files.
        jsonl: Whether to write metrics.jsonl and alerts.jsonl.
        console: Whether to print reports, alerts and incidents.
        spread: Draws the minimum and maximum of each mean meter too. Not with a preset.
        histograms_every: `histograms_due` holds when this divides the step.
        gpu_memory: An allocator's figures. By default torch's if it uses CUDA, else the driver's.
        group: A torch process group, an mpi4py communicator or the result of `rankmeter.nccl`. By
            default the whole job. With "self" it is this process alone, whatever launched it.
        on_incident: Called with each incident on the primary, from a thread of its own. Of a burst
            of one kind it gets the first 8, and then one a minute.
        stall_after: After so many seconds without a step or a write there is a stall. By default
            the larger of 120 and 10 usual steps, and `timeout` until the first step has ended.
            Infinity turns it off.
        slow_ratio: A rank is reported as slow when its time in a timer stays this many times the
            others'. By default 1.13. Infinity turns it off.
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
        """This process's rank in the logger's group."""
        return self._native.rank

    @property
    def world_size(self) -> int:
        """The number of ranks in the logger's group."""
        return self._native.world_size

    @property
    def is_primary(self) -> bool:
        """Whether this is rank 0, which alone writes the files and runs the sinks."""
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
        """Returns the meter of that name. A new one is a mean, unless the options say otherwise.

        It is misuse to give an existing meter other options than it has. Making a meter may wait
        for device memory, also where a write makes it.

        Args:
            kind: How the values of a window become one number.
            reduce: If False, only the primary's writes count, and only its report has them.
            each_step: The curve gets a point for each step, in place of one for each window.
            spike: There is an incident when a rank's value in a step lies this many robust
                deviations above the last 128 steps. It must be above 1, and implies `each_step`.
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
        """Does `meter(name).write(value, weight)`, or writes a mapping's values in one launch.

        The names in a nested mapping are joined by "/". A value is a number, a tensor or an array,
        with any strides and real type, or whatever NumPy makes a real array of, such as nested
        lists, a `range` or a `Decimal`. A list, tuple or deque of tensors and numbers is stacked on
        the tensors' device. A CUDA array of another library needs DLPack's C exchange API. The
        masked elements of a NumPy array are left out. A missing value of pandas or Arrow is a NaN
        and gives an alert, so call `dropna()` or `drop_null()` first.

        A weight must not make the values grow, as the shape [batch, 1] would for [batch]. A
        negative or non-finite weight is misuse if it is a host number, and otherwise counts as a
        NaN.

        Text, complex numbers, sparse, nested, quantized, meta and masked tensors, `Partial`
        DTensors, and tensors inside `torch.func` transforms are a TypeError that names the remedy.
        Before torch 2.10, a quantized scalar may be read as its `item()`, and all tensors take a
        slower path.

        Each element of a DTensor counts once over the logger's ranks. Its weights are sharded as it
        is, or have its whole shape. For weights of one rank's part alone, write `to_local()`. A
        sharded DTensor is a TypeError where one rank's value stands for all: in `write_each`,
        `scalar` and `image`, and with `reduce=False`. To gather one, `redistribute` it to
        `Replicate()`, which still counts once.

        Under `torch.compile`, a write may be in `forward`, in a hook or in a `Function`'s backward,
        also with compiled autograd. Writes keep their order and leave gradients alone. Each is a
        call into Python, and makes the compiler store its value. pandas, `Decimal` and masked
        values break the graph. Misuse raises as the graph runs; under `fullgraph=True`, misuse that
        shows in the trace is torch's `Unsupported`, with the same reason.
        """
        if TRACED is True:
            _compiled.tracing.write(self, name, value, weight)
            return
        # The type comes first: torch 2.10 cannot compile this `is` for a number that changes.
        if type(weight) is object and weight is _ABSENT:
            weight = 1
        if isinstance(name, str) and (type(value) is not object or value is not _ABSENT):
            self._native.write(name, value, weight)
        else:
            self._native.write_all(to_mapping(name, value), weight)

    def write_each(self, name: str, values: Value, weight: Value = 1) -> None:
        """Writes element i of a vector to the meter `<name>/<i>`, with one launch on a GPU.

        Those meters take the options of `meter(name)`. The weight may be a vector too. `reset` on
        the named meter resets its elements. A vector that grows after other meters were made takes
        one more launch.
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
        """Counts the finite values into bins, on their device. Any others give an alert.

        The result is sent with the next flush. It is merged by name and step over the ranks that
        gave one, so pass `reduce=False` for a plain tensor that every rank holds a copy of. `bins`
        are your own edges in place of TensorBoard's, from 2 to 65,537 of them. They must be finite
        and ascending, and the same on every rank. A bin holds its left edge, and the last one its
        right edge too.
        """
        edges = None if bins is None else to_edges(name, bins)
        self._native.histogram(name, values, step, bool(reduce), edges)

    def histograms_due(self, step: Whole) -> bool:
        """Whether `histograms_every`, or the preset, asks for histograms at this step."""
        return self._native.histograms_due(step)

    def derive(self, name: str, function: Callable[[_core.Report], SupportsFloat | None]) -> None:
        """Logs `function(report)` under that name for each later report.

        It replaces any function that the name had. The primary calls it on a background thread, and
        other ranks ignore it. There is no point for a report if the function returns None, or asks
        `report[name]` for a meter that is missing or has no finite value. Any other exception gives
        one warning. If a meter was missing every time, a warning at the close names it. The name
        must not be a meter's.
        """
        if not callable(function):
            raise TypeError(f"derive needs a function of a report, not {type(function).__name__}")
        self._native.derive(name, functools.partial(_derived, function))

    def scalar(self, name: str, value: Value, step: Whole) -> None:
        """Logs one point without a meter. It takes effect on the primary only."""
        self._native.scalar(name, value, step)

    def image(self, name: str, pixels: Any, step: Whole) -> None:
        """Logs an image. It takes effect on the primary only.

        The shape is HW, CHW, HWC, NCHW or NHWC, with 1 to 4 channels; two channels are grey and
        alpha. A shape that can be read both ways has its channels first, unless that would make
        them two. A batch becomes a grid, eight across, which may have 65,536 pixels on a side and
        2^26 in all.

        Floats and bools run from 0 to 1, and NaN is black. Integers run from 0 to 255, but a type
        other than uint8 is a mask if no value is above 1. Values are clamped and rounded. An image
        that comes out nearly blank, such as one of floats up to 255, is drawn with one warning.

        `pixels` may also be a PIL image of any mode, a `wandb.Image`, a matplotlib figure or its
        axes, the path of a file, or a list of those as a batch. The primary draws or reads those
        during the call, and leaves a figure open.
        """
        if is_picture(pixels):
            pixels = to_pixels(pixels) if self.is_primary else None
        self._native.image(name, unmasked(pixels), step)

    def text(self, name: str, text: str, step: Whole) -> None:
        """Logs Markdown text. It takes effect on the primary only."""
        self._native.text(name, text, step)

    def hparams(self, values: object) -> None:
        """Logs hyperparameters. It takes effect on the primary only.

        `values` is a mapping, a dataclass, a namedtuple, a namespace, an object of attrs, pydantic,
        OmegaConf, ml_collections or yacs, Abseil's `FLAGS`, or an object with `to_dict`. Nested
        ones get dotted names. Only the outermost may be a plain object or class.

        A number, or a tensor or array of one element, is kept exactly, and reading one from a GPU
        waits. A float32 that stands for six digits or fewer, such as 0.1, gets those back. A list,
        a set or an array becomes text, with all digits for an array of up to 1,000 elements. An
        enum becomes its value if that is text, or else its name. An object inside itself becomes
        "...", and any other object its `str`. A field with `repr=False` is left out, since it may
        be a secret. A value that cannot be read, such as OmegaConf's "???", is left out with a
        warning.
        """
        self._native.hparams(to_hparams(values))

    def timer(self, name: str, stream: Stream | None = None) -> Timer:
        """Times one `with` block on the host's clock, or the work that it queues on `stream`.

        The time runs from this call, and goes to the meter of that name.
        """
        return self._native.timer(name, stream)

    def note(self, text: str | os.PathLike[str]) -> None:
        """Says what this rank works on in this step, such as a file and sample numbers.

        An alert or an incident carries the note of the rank that it blames. Text past 1,024 bytes
        is cut off.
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
        """Tells the logger what only the trainer knows. Call it before the step's `step`.

        Each value holds until it is given again.

        Args:
            epoch: The epoch of the step that is under way.
            samples: The samples in each step, over all ranks.
            epoch_step: That step's number within its epoch, from 1. It counts on by itself, so only
                a resume in the middle of an epoch needs it.
            batches: The batches so far, where gradient accumulation makes them more than the steps.
            paused: True stops the steps' clock. False starts it again, and so does a step's end.
            validation_every: The steps from one validation to the next, for the ETA.
            validation_batches: The batches in each validation, for the ETA.
            flops: The operations in each step, over all ranks, for `Progress.mfu`.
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
        """Ends a step. Each step's number must be higher than the last.

        When `every` or the preset ends a window here, the call is a `flush`, and so collective.
        Otherwise it returns None. `stream` is as for `flush`. A step may have any type that holds a
        whole number, such as 1e5 or a tensor, but reading one from a GPU waits.
        """
        return self._native.step(step, self._stream(stream))

    def flush(self, step: Whole, stream: Stream | None = None) -> Flush:
        """Ends the window at this step, which may repeat the last one.

        Its device work goes on `stream`, by default torch's current one. This call is collective,
        and usually does not wait. It waits for the other ranks with `rankmeter.nccl`, and with MPI
        below `MPI_THREAD_MULTIPLE`. It waits for an earlier window under `on_nonfinite="raise"`,
        and while too many windows are in flight.
        """
        return self._native.flush(step, self._stream(stream))

    def health(self) -> Health:
        """Returns this rank's counts of what was dropped or has failed."""
        return self._native.health()

    def close(self) -> None:
        """Flushes what is left, then drains and syncs the sinks. A second call does nothing.

        This call is collective and waits for every rank, so no rank may call it while another waits
        for that rank in a collective of the trainer's. Ctrl-C ends the wait.

        A logger that is still open closes at exit or `MPI.Finalize()`, as it does after an
        exception inside `with`. Outside `with`, `sys.exit` looks like a normal end, so the writes
        of an unfinished step go under the last step. Later writes of a daemon thread are dropped
        with one warning, and the exit status stays the program's. Dropping the last reference
        closes nothing: the logger keeps its folder, and its meters work.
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
        """Closes the logger.

        After an exception other than NonFiniteError, it gives the other ranks 5 s and the sinks 30
        s at most, and never raises, so that a rank that failed alone can exit.
        """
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


QUICK_WRITE = _core.with_quick_writes(Logger.write)
Logger.write = QUICK_WRITE  # type: ignore[method-assign]


def to_mapping(name: object, value: object) -> dict[str, Any]:
    """The values of a `write` that was not given a name and a value."""
    if isinstance(name, str):
        raise TypeError(f"{name}: write needs a value")
    if type(name) is not dict and not isinstance(name, Mapping):  # The second test is slow.
        raise TypeError(f"write takes a name or a mapping, not {type(name).__name__}")
    if type(value) is not object or value is not _ABSENT:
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
