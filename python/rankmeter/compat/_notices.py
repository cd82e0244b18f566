"""Where Imaginaire's meters speak besides TensorBoard: the console, and whichever W&B run is on."""

from __future__ import annotations

import atexit
import sys
from collections.abc import Callable
from typing import Any, TextIO

from .._core import Alert, Histogram, Image, Incident, Report, Scalar, print_line
from .._sink import PagingSink, Sink
from ..wandb import WandbSink
from ._per_meter import PerMeterLogger

DRAIN_SECONDS = 120


class Notices(PagingSink):
    """Prints alerts and incidents, and passes everything on to the active W&B run."""

    def __init__(self) -> None:
        self._run: Any = None
        self._wandb = Sink()

    def follow_wandb(self, log: PerMeterLogger) -> None:
        """Turns to the run that is active now. It never imports W&B itself."""
        run = getattr(sys.modules.get("wandb"), "run", None)
        if run is self._run:
            return
        self._turn_to(run, log)
        if run is None:
            return
        # What is still in flight must reach the run before that ends. Exit handlers run last to
        # first, so this one comes before W&B's, even if the run is younger than the logger.
        atexit.register(log.leave)
        _before_finish(run, lambda: self._turn_to(None, log) if self._run is run else None)

    def _turn_to(self, run: Any, log: PerMeterLogger) -> None:
        if self._run is not None:
            log.drain(DRAIN_SECONDS)
        self._run = run
        self._wandb = Sink() if run is None else WandbSink(run)

    def on_alerts(self, alerts: list[Alert]) -> None:
        try:
            _print(sys.stdout, [alert.message() for alert in alerts])
        finally:
            self._wandb.on_alerts(alerts)

    def on_incident(self, incident: Incident) -> None:
        try:
            _print(sys.stderr, [incident.message()])
        finally:
            self._wandb.on_incident(incident)

    def on_report(self, report: Report) -> None:
        self._wandb.on_report(report)

    def on_scalar(self, scalar: Scalar) -> None:
        self._wandb.on_scalar(scalar)

    def on_histogram(self, histogram: Histogram) -> None:
        self._wandb.on_histogram(histogram)

    def on_image(self, image: Image) -> None:
        self._wandb.on_image(image)

    def flush(self) -> None:
        self._wandb.flush()


def _print(stream: TextIO, lines: list[str]) -> None:
    """A write into a full pipe would keep the stream's lock, so the process's own go around it."""
    if stream is sys.__stdout__ or stream is sys.__stderr__:
        for line in lines:
            print_line(stream.fileno(), line)
    else:
        stream.write("".join(f"{line}\n" for line in lines))
        stream.flush()


def _before_finish(run: Any, call: Callable[[], None]) -> None:
    """W&B has no public hook for `finish`. Without its private one, the last values may be late."""
    module = sys.modules.get("wandb.sdk.wandb_run")
    hooks = getattr(run, "_teardown_hooks", None)
    if module and hasattr(module, "TeardownHook") and isinstance(hooks, list):
        hooks.append(module.TeardownHook(call, module.TeardownStage.EARLY))
