from __future__ import annotations

import functools
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from .._core import Alert, Image, Incident, Report, Scalar, Text
from .._sink import PagingSink
from .._trackers import speed_and_memory, to_pil
from .._types import HParams
from ._keys import Keys
from ._outbox import Outbox

_MAX_VALUE = 5000  # Of a tag in MLflow 2. Parameters may be a little longer.


class MlflowSink(PagingSink):
    """Sends values, images, text, hyperparameters, alerts and incidents to an MLflow run.

    Hyperparameters are cut to 5,000 characters. MLflow never changes one, so a new value goes in
    the tag `rankmeter.changed.<name>`. Text is the artifact `text/<name>/<step>.md`. A meter with
    no finite value is left out. MLflow 2.20 garbles the names of images that it uploads through its
    server, and may not show them; 3.19 does not.

    A batch has at most 1,000 metrics or 100 parameters, and under 1 MB. Images and text do not wait
    for a server that is down. A batch that the server refuses, as for a deleted run, is dropped.
    Each failure counts in `health().sink_errors`, and the first gives a warning.

    Args:
        run: From `mlflow.start_run`, or its id. It stays yours: end it after the logger has closed.
            Sinks work on the primary alone, so other ranks may give None.
        client: By default one for the tracking URI that is set now.
    """

    def __init__(self, run: Run | str | None, client: MlflowClient | None = None) -> None:
        if not isinstance(run, Run | str | None):
            raise TypeError(
                f"run must be what mlflow.start_run returns, or its id, not {type(run).__name__}"
            )
        self._run_id: str = run.info.run_id if isinstance(run, Run) else run or ""
        self._maybe_client = None if run is None else client or MlflowClient()
        self._metric_keys = Keys(r"[^/\w.\- :]")
        self._param_keys = Keys(r"[^/\w.\- :]")
        # MLflow adds up to 100 characters to an image's key, and a file's name has 255 at most.
        self._file_keys = Keys(r"[^/a-zA-Z0-9_.\- ]", max_length=150)
        self._metrics = Outbox(max_batch=1000)
        # A store of files fails on these every time, which must not hold up the others.
        self._nested_metrics = Outbox(max_batch=1000)
        self._params = Outbox(max_batch=100)
        self._tags = Outbox(max_batch=100)
        self._alerted = False

    @property
    def _client(self) -> MlflowClient:
        if self._maybe_client is None:
            raise RuntimeError("MlflowSink has no run on the primary rank; start one there")
        return self._maybe_client

    def on_report(self, report: Report) -> None:
        figures = speed_and_memory(functools.partial(getattr, report.progress))
        for name, value in figures.items():
            self._add_metric(name, value, report.step, report.time)

    def on_points(self, points: list[Scalar]) -> None:
        for point in points:
            self._add_metric(point.name, point.value, point.step, point.time)

    def on_scalar(self, scalar: Scalar) -> None:
        self._add_metric(scalar.name, scalar.value, scalar.step, scalar.time)

    def on_alerts(self, alerts: list[Alert]) -> None:
        if not self._alerted:
            self._alerted = True
            self._add_tag("rankmeter.first_alert", alerts[0].message())

    def on_incident(self, incident: Incident) -> None:
        self._add_tag(f"rankmeter.incident.{incident.kind}", incident.message())

    def on_hparams(self, values: HParams) -> None:
        for name, value in values.items():
            self._params.add(Param(self._param_keys[name], str(value)[:_MAX_VALUE]))

    def on_image(self, image: Image) -> None:
        key = self._file_keys[image.name]
        self._client.log_image(
            self._run_id,
            to_pil(image),
            key=key,
            step=image.step,
            timestamp=round(image.time * 1000),
            synchronous=True,
        )

    def on_text(self, text: Text) -> None:
        path = f"text/{self._file_keys[text.name]}/{text.step}.md"
        self._client.log_text(self._run_id, text.text, path)

    def flush(self) -> None:
        self._metrics.send(lambda batch: self._send(metrics=batch))
        self._params.send(self._send_params)
        self._tags.send(lambda batch: self._send(tags=batch))
        self._nested_metrics.send(lambda batch: self._send(metrics=batch))

    def sync(self) -> None:
        """Tries again what an outage has left."""
        self.flush()

    def _add_metric(self, name: str, value: float, step: int, time: float) -> None:
        key = self._metric_keys[name]
        outbox = self._nested_metrics if key in self._metric_keys.nested else self._metrics
        outbox.add(Metric(key, value, round(time * 1000), step))

    def _add_tag(self, key: str, text: str) -> None:
        self._tags.add(RunTag(key, text[:_MAX_VALUE]))

    def _send_params(self, batch: list[Param]) -> None:
        """MLflow refuses a whole batch that changes a parameter, as a resumed run may."""
        stored = self._client.get_run(self._run_id).data.params
        new = []
        for param in batch:
            if param.key not in stored:
                stored[param.key] = param.value
                new.append(param)
            elif stored[param.key] != param.value:
                self._add_tag(self._param_keys[f"rankmeter.changed.{param.key}"], param.value)
        self._send(params=new)

    def _send(self, **entities: Any) -> None:
        self._client.log_batch(self._run_id, **entities, synchronous=True)
