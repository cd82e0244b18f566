"""The sink against a real MLflow server on loopback, read back through MLflow's own client."""

import contextlib
import http.server
import json
import math
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request

os.environ |= {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "no_proxy": "127.0.0.1",
}

import mlflow
import numpy
import PIL.Image
import pytest
import rankmeter
from launching import TORCHRUN, reserved_port, run
from python.versions import has
from rankmeter.mlflow import MlflowSink


def until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    with reserved_port() as port, (folder / "log").open("wb") as output:
        command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}"]
        command += ["--workers=1", f"--backend-store-uri=sqlite:///{folder}/runs.db"]
        process = subprocess.Popen(
            command, cwd=folder, stdout=output, stderr=output, start_new_session=True
        )

        def answers():
            assert process.poll() is None, (folder / "log").read_text()
            with contextlib.suppress(OSError):
                return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").status == 200

        try:
            until(answers)
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


class Relay(http.server.ThreadingHTTPServer):
    """Stands before the server, keeps each batch's bytes, and can be out of order."""

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), RelayedCall)
        self.target, self.batches, self.is_down = server, [], False
        self.uri = f"http://127.0.0.1:{self.server_port}"


class RelayedCall(http.server.BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, answer = 503, b""
        if not self.server.is_down:
            if self.path.endswith("log-batch"):
                self.server.batches.append(body)
            headers = {"Content-Type": "application/json"}
            request = urllib.request.Request(
                self.server.target + self.path, body or None, headers, method=self.command
            )
            try:
                response = urllib.request.urlopen(request)
            except urllib.error.HTTPError as error:
                response = error
            status, answer = response.status, response.read()
        self.send_response(status)
        self.send_header("Content-Length", len(answer))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST = relay

    def log_message(self, *arguments):
        pass


@pytest.fixture
def relay(server):
    with Relay(server) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.01]).start()
        yield relay
        relay.shutdown()


@pytest.fixture
def client(server):
    return mlflow.MlflowClient(server)


@pytest.fixture
def run_id(client):
    return client.create_run("0").info.run_id


def logger(run_id, client, **options):
    return rankmeter.Logger(sinks=[MlflowSink(run_id, client)], console=False, **options)


def history(client, run_id, key):
    return sorted((metric.step, metric.value) for metric in client.get_metric_history(run_id, key))


def test_values_text_images_and_trouble_arrive(server, client, tmp_path):
    mlflow.set_tracking_uri(server)
    pixels = numpy.arange(60, dtype=numpy.uint8).reshape(2, 10, 3)
    with mlflow.start_run() as active:
        sink = pickle.loads(pickle.dumps(MlflowSink(active)))
        with rankmeter.Logger(every=2, sinks=[sink], console=False) as log:
            log.hparams({"lr": 1.2345e-4, "model": {"name": "gpt", "tied": True}})
            log.meter("each", each_step=True)
            log.derive("double", lambda report: 2 * report["loss"].value)
            for step in range(1, 7):
                log.write({"loss": step / 3, "each": step, "bad": math.nan if step > 2 else 1})
                log.step(step)
            log.scalar("fid", 31.5, 3)
            log.text("sample/größe", "# Hello", 4)
            log.image("grid@1", pixels, 5)
            log.image("a long prompt " * 15, pixels, 2**62)
            log.histogram("weights", [1, 2], 6)
    assert log.health().sink_errors == 0
    run_id = active.info.run_id
    means = [(step, ((step - 1) / 3 + step / 3) / 2) for step in (2, 4, 6)]
    assert history(client, run_id, "loss") == means
    assert history(client, run_id, "double") == [(step, 2 * mean) for step, mean in means]
    assert history(client, run_id, "each") == [(step, step) for step in range(1, 7)]
    assert history(client, run_id, "bad") == [(2, 1)]
    assert history(client, run_id, "fid") == [(3, 31.5)]
    assert [step for step, _ in history(client, run_id, "rankmeter/step_seconds")] == [2, 4, 6]
    data = client.get_run(run_id).data
    assert data.params == {"lr": "0.00012345", "model.name": "gpt", "model.tied": "True"}
    assert "bad contained a nan or inf: first at step 3" in data.tags["rankmeter.first_alert"]
    if has(mlflow="3.19"):
        client.download_artifacts(run_id, "", str(tmp_path))
    else:  # Its server cannot give back images, whose names it has garbled.
        (tmp_path,) = tmp_path.parent.glob(f"mlflow0/mlartifacts/*/{run_id}/artifacts")
    assert (tmp_path / "text/sample/gr__e/4.md").read_text() == "# Hello"
    (picture,) = tmp_path.glob("images/grid_1*step*5*.png")
    assert (numpy.asarray(PIL.Image.open(picture)) == pixels).all()


def test_an_incident_is_a_tag_of_its_kind(client, run_id):
    with logger(run_id, client, every=10) as log:
        for step in range(1, 101):
            log.meter("loss", spike=6).write(100 if step == 90 else 1 + step % 3 / 100)
            log.step(step)
    assert "step 90" in client.get_run(run_id).data.tags["rankmeter.incident.spike"]


def test_every_name_gets_a_key_of_its_own_and_a_fit_one_stays(client, run_id):
    fit = ["train/loss", "größe", "a b:c.d-e", "x" * 250]
    generator = random.Random(1)
    pieces = ["/", ".", "..", "a", " ", "@", "_", "é", "\N{ROCKET}", "(", "\\", "x" * 125]
    drawn = ("".join(generator.choices(pieces, k=generator.randint(1, 5))) for _ in range(300))
    names = list(dict.fromkeys([*fit, "acc@1", "acc#1", "x" * 251, *drawn]))
    with logger(run_id, client) as log:
        for index, name in enumerate(names):
            log.scalar(name, index, 1)
        log.hparams({name: index for index, name in enumerate(names)})
    data = client.get_run(run_id).data
    assert sorted(data.metrics.values()) == list(range(len(names)))
    assert sorted(map(int, data.params.values())) == list(range(len(names)))
    assert [data.metrics[key] for key in (*fit, "acc_1")] == list(range(5))


def test_calls_are_batched_within_the_limits(relay, client, run_id):
    with logger(run_id, mlflow.MlflowClient(relay.uri), every=1250) as log:
        log.hparams({f"p{index}": "\N{ROCKET}" * 7000 for index in range(20)})
        log.hparams({f"q{index}": index for index in range(250)})
        meters = [log.meter(name, each_step=True) for name in ("a", "é" * 250)]
        for step in range(1, 1251):
            for meter in meters:
                meter.write(step)
            log.step(step)
    assert log.health().sink_errors == 0
    assert history(client, run_id, "é" * 250) == [(step, step) for step in range(1, 1251)]
    assert len(client.get_run(run_id).data.params) == 270
    batches = [json.loads(body) for body in relay.batches]
    assert max(map(len, relay.batches)) <= 10**6
    assert max(len(batch.get("metrics", ())) for batch in batches) <= 1000
    assert max(len(batch.get("params", ())) for batch in batches) <= 100
    assert len(batches) < 20  # For 2,770 entities.


def test_a_resumed_run_may_change_a_hyperparameter(client, run_id):
    for values in {"lr": 0.1, "seed": 1}, {"lr": 0.2, "seed": 1, "new": 3}:
        with logger(run_id, client) as log:
            log.hparams(values)
        assert log.health().sink_errors == 0
    data = client.get_run(run_id).data
    assert data.params == {"lr": "0.1", "seed": "1", "new": "3"}
    assert {k: v for k, v in data.tags.items() if "changed" in k} == {"rankmeter.changed.lr": "0.2"}


def test_an_outage_loses_no_value(relay, client, run_id):
    with logger(run_id, mlflow.MlflowClient(relay.uri), every=1) as log:
        relay.is_down = True
        log.hparams({"lr": 1})
        for step in 1, 2, 3:
            log.write("loss", step)
            log.step(step)
        until(lambda: log.health().sink_errors)
        relay.is_down = False
        until(lambda: len(history(client, run_id, "loss")) == 3)
    assert history(client, run_id, "loss") == [(1, 1), (2, 2), (3, 3)]
    assert client.get_run(run_id).data.params == {"lr": "1"}


def test_a_refused_batch_holds_up_no_other(client, run_id):
    client.delete_run(run_id)
    with logger(run_id, client) as log:
        log.scalar("loss", 1, 1)
        until(lambda: log.health().sink_errors)
        client.restore_run(run_id)
        log.scalar("loss", 2, 2)
    assert history(client, run_id, "loss") == [(2, 2)]


def test_a_name_that_a_store_of_files_cannot_hold_holds_up_no_other(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    client = mlflow.MlflowClient((tmp_path / "mlruns").as_uri())
    run_id = client.create_run("0").info.run_id
    with logger(run_id, client, every=1) as log:
        for step in 1, 2:
            log.write({"a": step, "a/b": step, "c": step})
            for name in "d/x", "d", "d/y":
                log.scalar(name, step, step)
            log.step(step)
            until(lambda: log.health().sink_errors)
    for name in "a", "c", "d/x", "d/y":
        assert history(client, run_id, name) == [(1, 1), (2, 2)]


def test_two_ranks_send_their_mean_once(server, client, run_id, tmp_path):
    script = tmp_path / "job.py"
    script.write_text(f"""
import rankmeter, torch.distributed as dist
from rankmeter.mlflow import MlflowSink
dist.init_process_group("gloo")
with rankmeter.Logger(sinks=[MlflowSink(None if dist.get_rank() else {run_id!r})]) as log:
    log.write("rank", log.rank)
    log.step(1)
dist.destroy_process_group()
""")
    run(TORCHRUN, script, RANKS_PER_NODE=2, MLFLOW_TRACKING_URI=server)
    assert history(client, run_id, "rank") == [(1, 0.5)]


def test_misuse_names_its_remedy(capfd):
    with pytest.raises(TypeError, match=r"mlflow\.start_run"):
        MlflowSink(mlflow)
    with logger(None, None) as log:
        log.scalar("loss", 1, 1)
    assert "no run on the primary rank" in capfd.readouterr().err
