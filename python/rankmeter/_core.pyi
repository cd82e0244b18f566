# The public classes have the docstrings of python/src here too, since editors read only this file.

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeAlias, final

from ._reading.records import Kind as LineKind
from ._transport.link import Link
from ._types import HParams, Kind, Stream, Value, Whole

version: str

@final
class Communicator:
    @property
    def size(self) -> int: ...

def nccl(comm: int, timeout: float, /) -> Communicator: ...
def find_launch() -> tuple[str, int, int] | None: ...
def print_line(descriptor: int, line: str, /) -> None: ...
def resolve_folder(dir: str | PathLike[str], /) -> str: ...
def skip_recomputation(is_on_stack: Callable[[], bool], /) -> None: ...
def to_integer(value: object, what: str, /) -> int: ...
def trust_torch(
    tensor_type: type, parameter_type: type, plain: object, negated: object, /
) -> None: ...

# What `rankmeter doctor` asks. See src/cuda/api/checkup.hpp and python/src/checkup/bind.cpp.
def cuda_runtime_version() -> int: ...
def find_nccl() -> tuple[str, str, str]: ...
def nccl_obstacle(logger: Logger, /) -> str: ...
def try_device(index: int, /) -> tuple[str, str]: ...
def write_from_device(logger: Logger, name: str, values: list[float], device: int, /) -> None: ...

@final
class Peers:
    def __init__(self, link: object, timeout: float, /) -> None: ...
    def gather(self, text: str, /) -> list[str]: ...
    def close(self) -> None: ...

# Reading a run. A line is its kind, data, file, number and offset.
_Line: TypeAlias = tuple[LineKind, dict[str, Any], str, int, int]
_ParsedLine: TypeAlias = tuple[_Line, list[tuple[int, str, float]]]
# An alert's first line. With an incident come the others of its window, and the line it replaces.
_AlertLines: TypeAlias = (
    tuple[dict[str, Any]] | tuple[dict[str, Any], list[dict[str, Any]], dict[str, Any] | None]
)

def find_ending(dir: Path, /) -> tuple[int, float] | None: ...

@final
class Log:
    def __init__(self, dir: Path, name: str, /) -> None: ...
    def replaced(self) -> bool: ...

@final
class LineParser:
    def __init__(self) -> None: ...
    def poll(self, log: Log, lines: list[_ParsedLine], /) -> bool: ...

@final
class Rows:
    def __iter__(self) -> Rows: ...
    def __next__(self) -> tuple[Any, ...]: ...

@final
class History:
    def __init__(self, dir: Path, /) -> None: ...
    def poll(self) -> tuple[list[_Line], list[dict[str, Any]]] | None: ...
    def outdated(self) -> bool: ...
    def names(self) -> list[str]: ...
    def kinds(self) -> list[str]: ...
    def series(self, name: str, /) -> dict[int, float]: ...
    def latest(self, name: str, /) -> tuple[int, float, int | None] | None: ...
    def outline(self, names: list[str], cells: int, /) -> list[float]: ...
    def rows(self, names: list[str], /) -> Rows: ...
    def columns(self, names: list[str], /) -> dict[str, Any]: ...
    def alerts(self) -> list[_AlertLines]: ...
    def alert_summaries(self) -> list[tuple[_AlertLines, int, int, bool]]: ...
    def nonfinite_incidents(self) -> list[tuple[str, int, dict[str, Any]]]: ...
    def keeps(
        self,
        file: str,
        offset: int,
        job: str,
        time: float,
        step: int,
        after_step: int | None,
        before_step: int | None,
    ) -> bool: ...
    def was_succeeded(self, file: str, offset: int, job: str, /) -> bool: ...
    def sharing_jobs(self) -> list[tuple[str, bool, float]]: ...
    def closed(self) -> bool: ...
    def elapsed_seconds(self) -> float: ...
    def pulse(self) -> tuple[float | None, float]: ...

@final
class Meter:
    """A cheap handle to one named meter. Its calls are local and thread-safe, and never wait."""

    @property
    def name(self) -> str:
        """The name that it was made with."""
    @property
    def kind(self) -> Kind:
        """How the values of a window become one number."""
    @property
    def reduce(self) -> bool:
        """If False, it does nothing on other ranks than the primary."""
    @property
    def each_step(self) -> bool:
        """Whether its curve has a point for each step."""
    @property
    def spike(self) -> float | None:
        """The robust deviations that make a spike, if it looks for any."""
    def write(self, value: Value, weight: Value = 1) -> None:
        """Adds a number, or each element of an array or tensor, to the window with that weight.

        The value is captured now, on torch's current stream if it is on a GPU. The weight may be
        a tensor of one element, or an array that broadcasts to the values' shape, such as a mask.
        None, an empty tensor and elements of weight 0 are ignored.
        """
    def reset(self) -> None:
        """Forgets this rank's values in the window, but not that any was non-finite."""

@final
class Timer:
    """A scope that writes its seconds to a meter."""

    def stop(self) -> None:
        """Ends the timing before the scope does. Never waits."""
    def __enter__(self) -> Timer: ...
    def __exit__(self, *args: object) -> None: ...

@final
class Flush:
    """A flush whose report may not have arrived yet. Dropping it cancels nothing."""

    def done(self) -> bool:
        """Whether the report has arrived. It is local and does not wait."""
    def result(self, timeout: float | timedelta | None = None) -> Report:
        """Waits for the report. It is local, and Ctrl-C interrupts it.

        If a rank is lost, a partial report arrives after the logger's timeout. If the
        `timeout` given here passes first, the call raises TimeoutError.
        """

@final
class Reading:
    """One meter in one window, over all ranks."""

    @property
    def kind(self) -> Kind:
        """The meter's kind."""
    @property
    def value(self) -> float:
        """The result, as the kind defines it; NaN if no element was finite."""
    @property
    def count(self) -> int:
        """The number of finite elements, unweighted."""
    @property
    def weight(self) -> float:
        """The total weight of the finite elements."""
    @property
    def min(self) -> float:
        """The lowest finite element."""
    @property
    def max(self) -> float:
        """The highest finite element."""
    @property
    def nan_count(self) -> int:
        """The elements that were left out as NaN."""
    @property
    def inf_count(self) -> int:
        """The elements that were left out as Inf."""
    @property
    def min_rank(self) -> int:
        """The rank whose own value is lowest, or -1."""
    @property
    def max_rank(self) -> int:
        """The rank whose own value is highest, or -1."""
    @property
    def min_rank_value(self) -> float:
        """The own value of `min_rank`, rounded to float32."""
    @property
    def max_rank_value(self) -> float:
        """The own value of `max_rank`, rounded to float32."""
    @property
    def mean(self) -> float:
        """For `std`: the mean about which the values deviate."""
    @property
    def span(self) -> float:
        """The steps of a `norm`, or the seconds of a `rate`."""

@final
class Report:
    """One window. Reduced meters read the same on every rank."""

    @property
    def step(self) -> int:
        """The step of the flush."""
    @property
    def time(self) -> float:
        """The time of the flush, in seconds since 1970."""
    @property
    def partial(self) -> bool:
        """Whether some rank's values are missing, or from another window."""
    @property
    def meters(self) -> dict[str, Reading]:
        """The meters that were written, by name."""
    @property
    def alerts(self) -> list[Alert]:
        """The window's alerts, earliest first."""
    @property
    def progress(self) -> Progress:
        """This rank's step times, ETA and memory."""
    def __contains__(self, name: str, /) -> bool: ...
    def __getitem__(self, name: str, /) -> Reading: ...
    def __iter__(self) -> Iterator[str]: ...

@final
class Alert:
    """A meter or histogram held a NaN or an Inf in one window.

    All the meters of watched models share one alert, the origin, which says where the NaN
    began. Its counts are those of the first bad tensor.
    """

    @property
    def meter(self) -> str:
        """The meter's name; for an origin, the first that went bad."""
    @property
    def step(self) -> int:
        """The first bad step."""
    @property
    def rank(self) -> int:
        """The lowest rank that was bad at that step."""
    @property
    def host(self) -> str:
        """That rank's host."""
    @property
    def nan_count(self) -> int:
        """The number of NaNs."""
    @property
    def inf_count(self) -> int:
        """The number of Infs."""
    @property
    def ranks_affected(self) -> int:
        """The number of ranks that were bad."""
    @property
    def world_size(self) -> int:
        """The number of the logger's ranks."""
    @property
    def note(self) -> str:
        """That rank's `Logger.note` in that step."""
    @property
    def module(self) -> str:
        """For an origin: the module or parameter; '' is the model's own code."""
    @property
    def phase(self) -> str:
        """For an origin: 'input', 'forward', 'backward', 'gradient' or 'weight'."""
    @property
    def followed(self) -> int:
        """For an origin: how many more of the model's meters went bad."""
    @property
    def rank_uncertain(self) -> bool:
        """Whether a collective may have brought it from another rank."""
    @property
    def global_rank(self) -> int:
        """That rank's number in the whole job; -1 if it is not known."""
    def message(self) -> str:
        """The sentence that the console prints."""

class MissingMeterError(KeyError): ...

class NonFiniteError(RuntimeError):
    """Raised on every rank under on_nonfinite='raise'. `alerts` has the earliest first."""

    alerts: list[Alert]
    """Earliest first; never empty."""

@final
class SlowRank:
    """One rank's time in a timer stays above the others'."""

    @property
    def meter(self) -> str:
        """The timer's name."""
    @property
    def step(self) -> int:
        """The end of the first slow window."""
    @property
    def rank(self) -> int:
        """The slow rank."""
    @property
    def host(self) -> str:
        """That rank's host."""
    @property
    def seconds(self) -> float:
        """That rank's mean time."""
    @property
    def ratio(self) -> float:
        """That time, divided by the other ranks' mean."""
    @property
    def global_rank(self) -> int:
        """That rank's number in the whole job; -1 if it is not known."""
    def message(self) -> str:
        """The sentence that the console prints."""

@final
class Incident:
    """An event other than an alert that someone on call wants to hear of.

    Its kind is 'stall', 'recovered', 'lost', 'rejoined', 'nonfinite', 'slow_rank', 'spike' or
    'drift'. Later releases may add kinds.
    """

    @property
    def kind(self) -> str:
        """What happened, such as 'stall'."""
    @property
    def step(self) -> int:
        """Its step; for a stall, the one that is under way."""
    @property
    def time(self) -> float:
        """In seconds since 1970."""
    @property
    def ranks(self) -> list[int]:
        """The ranks to blame, ascending; 16 at most."""
    @property
    def host(self) -> str:
        """The host of the first of those ranks."""
    @property
    def name(self) -> str:
        """The meter, timer or parameter, if there is one."""
    @property
    def note(self) -> str:
        """The first rank's `Logger.note` in that step."""
    def message(self) -> str:
        """A sentence for people. Its words may change."""

@final
class IncidentLimiter:
    def admit(self, incident: Incident, /) -> list[Incident]: ...
    def release(self, time: float, /) -> list[Incident]: ...

@final
class Health:
    """What this rank has dropped, or seen fail, since the start."""

    @property
    def transport(self) -> Literal["nccl", "host"]:
        """The transport that is in use."""
    @property
    def connected(self) -> bool:
        """False while the other ranks are given up."""
    @property
    def partial_reports(self) -> int:
        """Reports that were marked partial."""
    @property
    def dropped(self) -> int:
        """Lost writes, reports, scalars, histograms, images and texts."""
    @property
    def sink_errors(self) -> int:
        """Failed writes, and exceptions from sinks or callbacks."""
    @property
    def device_errors(self) -> int:
        """Windows whose device values were lost."""
    @property
    def conflicts(self) -> int:
        """Names whose options differ between ranks."""
    @property
    def overflows(self) -> int:
        """Results that were not finite, though their inputs were."""

@final
class Scalar:
    """One point of a curve."""

    @property
    def name(self) -> str:
        """The name that it was logged under."""
    @property
    def step(self) -> int:
        """The step that it was logged at."""
    @property
    def time(self) -> float:
        """In seconds since 1970."""
    @property
    def value(self) -> float:
        """The value, which is finite."""

@final
class Text:
    """Markdown, from `Logger.text`."""

    @property
    def name(self) -> str:
        """The name that it was logged under."""
    @property
    def step(self) -> int:
        """The step that it was logged at."""
    @property
    def time(self) -> float:
        """In seconds since 1970."""
    @property
    def text(self) -> str:
        """The Markdown."""

@final
class Histogram:
    """The finite values, on the given edges or TensorBoard's."""

    @property
    def name(self) -> str:
        """The name that it was logged under."""
    @property
    def step(self) -> int:
        """The step that it was logged at."""
    @property
    def time(self) -> float:
        """In seconds since 1970."""
    @property
    def count(self) -> int:
        """The number of values."""
    @property
    def min(self) -> float:
        """The lowest value."""
    @property
    def max(self) -> float:
        """The highest value."""
    @property
    def sum(self) -> float:
        """The sum of the values."""
    @property
    def sum_squares(self) -> float:
        """The sum of their squares."""
    @property
    def edges(self) -> list[float]:
        """The edges, which are one more than the bins."""
    @property
    def counts(self) -> list[int]:
        """The values in each bin, which holds its left edge."""

@final
class Image:
    """Pixels in row-major order, channels last."""

    @property
    def name(self) -> str:
        """The name that it was logged under."""
    @property
    def step(self) -> int:
        """The step that it was logged at."""
    @property
    def time(self) -> float:
        """In seconds since 1970."""
    @property
    def height(self) -> int:
        """The number of rows."""
    @property
    def width(self) -> int:
        """The number of columns."""
    @property
    def channels(self) -> int:
        """1, 3 or 4."""
    @property
    def pixels(self) -> bytes:
        """One byte for each channel of each pixel."""

@final
class Preset:
    """Another logger's schedule, tags and line shape, with its settings."""

    @property
    def name(self) -> str:
        """'vissl', 'core-pytorch-utils', 'mmf' or 'imaginaire'."""
    def __init__(
        self,
        name: str,
        *,
        steps_per_epoch: Whole | None = None,
        window: Whole | None = None,
        losses: Sequence[str] = (),
        batch_size: Whole | None = None,
        json: bool = False,
        lightning: bool = False,
        experiment: str = "run",
        monitor: str = "val/total_loss",
        maximize: bool = False,
    ) -> None: ...

@final
class ProgressUpdate:
    def __init__(
        self,
        epoch: Whole | None = None,
        samples: float | None = None,
        epoch_step: Whole | None = None,
        batches: Whole | None = None,
        paused: bool | None = None,
        validation_every: Whole | None = None,
        validation_batches: Whole | None = None,
        flops: float | None = None,
    ) -> None: ...

@final
class GpuMemory:
    """An allocator's figures, or the driver's."""

    @property
    def peak_allocated_bytes(self) -> int | None:
        """The most that the allocator has handed out."""
    @property
    def peak_reserved_bytes(self) -> int | None:
        """The most that the allocator has held."""
    @property
    def reserved_bytes(self) -> int | None:
        """What the allocator holds now."""
    @property
    def used_bytes(self) -> int | None:
        """What the driver counts for the whole device."""
    def __init__(
        self,
        peak_allocated_bytes: Whole | None = None,
        peak_reserved_bytes: Whole | None = None,
        reserved_bytes: Whole | None = None,
        used_bytes: Whole | None = None,
    ) -> None: ...

@final
class Progress:
    """One rank's figures at the end of a window. What is not known is None."""

    @property
    def total_steps(self) -> int | None:
        """The run's last step."""
    @property
    def steps(self) -> int:
        """The number of steps that ended in this window."""
    @property
    def batches(self) -> int | None:
        """The batches so far."""
    @property
    def epoch(self) -> int | None:
        """The epoch, as told or counted."""
    @property
    def epoch_step(self) -> int | None:
        """The steps done in this epoch."""
    @property
    def finished_epoch(self) -> int | None:
        """The latest epoch that this process saw whole."""
    @property
    def finished_epoch_seconds(self) -> float | None:
        """How long that epoch took."""
    @property
    def elapsed_seconds(self) -> float:
        """The time since the logger was made."""
    @property
    def paused_seconds(self) -> float:
        """The part of that time that went to validation and other pauses."""
    @property
    def step_seconds(self) -> float | None:
        """The mean time of a step in this window."""
    @property
    def steps_per_second(self) -> float | None:
        """The steps a second in this window."""
    @property
    def samples_per_second(self) -> float | None:
        """The samples a second in this window."""
    @property
    def mean_step_seconds(self) -> float | None:
        """The mean time of a step since the logger was made."""
    @property
    def eta_seconds(self) -> float | None:
        """The time left at that mean, with the pauses to come."""
    @property
    def rolling_steps(self) -> int:
        """How many of the latest steps the rolling figures cover."""
    @property
    def rolling_step_seconds(self) -> float | None:
        """The mean time of those steps."""
    @property
    def rolling_eta_seconds(self) -> float | None:
        """The time left at the rolling mean."""
    @property
    def gpu_memory(self) -> GpuMemory:
        """This rank's GPU memory."""
    @property
    def mfu(self) -> float | None:
        """Model FLOPs utilisation in this window; 0.4 is 40%."""
    @property
    def max_gpu_memory_bytes(self) -> int | None:
        """The most GPU memory that any rank holds."""
    @property
    def max_gpu_memory_rank(self) -> int | None:
        """The rank that holds the most GPU memory."""

@final
class Logger:
    @property
    def rank(self) -> int: ...
    @property
    def world_size(self) -> int: ...
    def __init__(
        self,
        options: dict[str, object],
        link: Link | Communicator | None,
        selected_device: int | None,
        allocator_memory: Callable[[int], GpuMemory],
        /,
    ) -> None: ...
    def meter(
        self,
        name: str,
        kind: Kind | None,
        reduce: bool | None,
        each_step: bool | None,
        spike: float | None,
        /,
    ) -> Meter: ...
    def owns(self, meter: Meter, /) -> bool: ...
    def write(self, name: str, value: Value, weight: Value, /) -> None: ...
    def write_all(self, values: dict[str, Value], weight: Value, /) -> None: ...
    def write_each(self, name: str, values: Value, weight: Value, /) -> None: ...
    def histogram(
        self, name: str, values: Value, step: Whole, reduce: bool, bins: list[float] | None, /
    ) -> None: ...
    def histograms_due(self, step: Whole, /) -> bool: ...
    def derive(self, name: str, function: Callable[[Report], float | str | None], /) -> None: ...
    def scalar(self, name: str, value: Value, step: Whole, /) -> None: ...
    def image(self, name: str, pixels: Value, step: Whole, /) -> None: ...
    def text(self, name: str, text: str, step: Whole, /) -> None: ...
    def hparams(self, values: HParams, /) -> None: ...
    def timer(self, name: str, stream: Stream | None, /) -> Timer: ...
    def note(self, text: str, /) -> None: ...
    def progress(self, update: ProgressUpdate, /) -> None: ...
    def watch_pauses(self, watched: bool, /) -> None: ...
    def reserve_each_step(self, meters: int, /) -> None: ...
    def step(self, step: Whole, stream: Stream | None, /) -> Flush | None: ...
    def flush(self, step: Whole, stream: Stream | None, /) -> Flush: ...
    def health(self) -> Health: ...
    def close(self, stream: Stream | None, /) -> None: ...
    def leave(self, failed: bool, /) -> None: ...
    def device(self) -> int | None: ...

@final
class ModelWatch:
    def __init__(self, logger: Logger, name: str, scaled: bool, /) -> None: ...
    def add_module(self, path: str, parent: int | None, drawn: bool, /) -> int: ...
    def probe(
        self,
        module: int,
        side: int,
        tensors: Sequence[Value],
        scale: Value = None,
        figures: bool = True,
    ) -> None: ...
    def feed(self, module: int, source: int, /) -> None: ...
    def set_called_directly(self, module: int, directly: bool, /) -> None: ...
    def set_parameters(self, parameters: Sequence[tuple[str, int, int, int | None]], /) -> None: ...
    def is_due(self, step: Whole | None, /) -> bool: ...
    def gradients(
        self,
        step: Whole | None,
        gradients: Sequence[Value],
        weights: Sequence[Value] | None,
        scale: Value,
        /,
    ) -> None: ...

@final
class SummaryLog:
    max_edges: int
    def __init__(
        self,
        dir: bytes,
        suffix: bytes,
        purge_step: Whole | None,
        link: Link | None,
        patience: float,
        opens_device: bool,
        /,
    ) -> None: ...
    @property
    def is_primary(self) -> bool: ...
    def scalar(
        self,
        tag: str,
        value: Value,
        step: object,
        walltime: float | None,
        style: int,
        key: str | None,
        /,
    ) -> None: ...
    def histogram(
        self,
        tag: str,
        values: Value,
        step: object,
        walltime: float | None,
        bins: list[float] | Callable[[bytes], tuple[list[int], list[float]]],
        max_bins: Whole | None,
        /,
    ) -> None: ...
    def image(
        self, tag: str, pixels: Value, step: object, walltime: float | None, axes: str, /
    ) -> None: ...
    def text(self, tag: str, text: str, step: object, walltime: float | None, /) -> None: ...
    def hparams(self, values: HParams, /) -> None: ...
    def encoded(self, event: bytes, /) -> None: ...
    def flush(self) -> None: ...
    def close(self) -> None: ...
    def leave(self) -> None: ...

def with_quick_writes(write: Callable[..., None], /) -> Callable[..., None]: ...
def sum_of_squares(logger: Logger, tensors: Sequence[Value], out: Value, /) -> bool: ...
def open_per_meter(
    options: dict[str, object],
    link: Link | None,
    selected_device: int | None,
    allocator_memory: Callable[[int], GpuMemory],
    /,
) -> Logger: ...
def flush_meter(meter: Meter, step: Whole, stream: Stream | None, /) -> Flush: ...
def flush_histograms(logger: Logger, step: Whole, stream: Stream | None, /) -> Flush: ...
def reopen_sinks(logger: Logger, options: dict[str, object], /) -> None: ...
def drain(logger: Logger, timeout: float, /) -> None: ...
