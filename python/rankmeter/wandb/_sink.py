from __future__ import annotations

import functools
import math
import time
from typing import Any

from .._core import Alert, Histogram, Image, Incident, Report, Scalar, Text
from .._sink import PagingSink
from .._trackers import to_pil
from .._types import HParams
from ._sender import STEP_METRIC, Sender, import_wandb

_MAX_BINS = 512


class WandbSink(PagingSink):
    """Sends values, histograms, images, text, hyperparameters, alerts and incidents to a W&B run.

    What arrives together shares a row, so one step may have several. If a step is reported twice,
    the later row covers both windows. A meter with no finite value is left out, and a histogram's
    bins are merged to fit W&B's 512. Under a preset W&B gets the meters' own names and every
    window, and not the preset's tags or smoothing.

    Alerts have the level WARN. One titled "NaN in <meter>" comes at most once in 120 minutes for
    each meter, and may come before its window ends. Of each other kind of incident, 8 come at once
    and then one a minute.

    A sink that wraps this one must pass on `on_points`, or W&B gets only each window's values. A
    subclass whose `on_report` does not call this one's sends nothing for that report. A logger that
    is left to close at exit gives W&B 30 s at most.

    Args:
        run: From `wandb.init`. It stays yours: finish it after the logger has closed. Sinks work on
            the primary alone, so other ranks may give None.
        step_metric: The name of the x-axis.
    """

    # A report waits here for the points that are drawn in its place. A sink that passes its calls
    # on to this one may leave those out.
    _undrawn: Report | None = None

    def __init__(self, run: Any, step_metric: str = STEP_METRIC) -> None:
        if run is not None and not hasattr(run, "define_metric"):
            raise TypeError(f"run must be what wandb.init returns, not {type(run).__name__}")
        self._maybe_sender = None if run is None else Sender(run, step_metric)

    @property
    def _sender(self) -> Sender:
        if self._maybe_sender is None:
            raise RuntimeError("WandbSink has no run on the primary rank; call wandb.init there")
        return self._maybe_sender

    def on_report(self, report: Report) -> None:
        self._draw_report()
        self._undrawn = report
        if isinstance(report, Report):
            self._sender.add_progress(functools.partial(getattr, report.progress), report.step)
        else:  # A subclass has made one of its own.
            self._draw_report()

    def on_points(self, points: list[Scalar]) -> None:
        overridden = getattr(self.on_report, "__func__", None) is not WandbSink.on_report
        if self._undrawn is None and overridden:
            return  # A subclass has held the report back, or has sent something else for it.
        self._undrawn = None
        for point in points:
            self._sender.add(point.name, point.value, point.step)

    def _draw_report(self) -> None:
        report, self._undrawn = self._undrawn, None
        if report is not None:
            for name, reading in report.meters.items():
                self._sender.add(name, reading.value, report.step)

    def on_alerts(self, alerts: list[Alert]) -> None:
        for alert in alerts:
            self._sender.alert(alert.meter, alert.message(), time.monotonic())

    def on_incident(self, incident: Incident) -> None:
        self._sender.incident(incident, time.monotonic())

    def on_scalar(self, scalar: Scalar) -> None:
        self._sender.add(scalar.name, scalar.value, scalar.step)

    def on_histogram(self, histogram: Histogram) -> None:
        counts, edges = histogram.counts, histogram.edges
        if not counts:
            return
        width = math.ceil(len(counts) / _MAX_BINS)
        starts = range(0, len(counts), width)
        bins = [sum(counts[i : i + width]) for i in starts], [edges[i] for i in (*starts, -1)]
        value = import_wandb().Histogram(np_histogram=bins)
        self._sender.add(histogram.name, value, histogram.step)

    def on_image(self, image: Image) -> None:
        self._sender.add(image.name, import_wandb().Image(to_pil(image)), image.step)

    def on_text(self, text: Text) -> None:
        self._sender.add(text.name, text.text, text.step)

    def on_hparams(self, values: HParams) -> None:
        self._sender.configure(values)

    def flush(self) -> None:
        self._draw_report()
        self._sender.flush()
