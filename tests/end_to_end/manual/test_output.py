"""The tutorial, the commands that read its run, and the output that the pages show."""

import csv
import json
import math
import re
import shutil
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest
import rankmeter
import readers
from end_to_end.manual.pages import check_shown, runs, take
from launching import MPIRUN, run

from python import wandb_files

TUTORIAL = "docs/tutorial.md"
COMMANDS = "docs/reference/command-line.md"
TROUBLESHOOTING = "docs/guides/troubleshooting.md"
TRAINER = take(TUTORIAL, "class Normalize(")
TORCHRUN = take(TUTORIAL, "torchrun")


def train(folder, trainer):
    (folder / "train.py").write_text(trainer)
    return run("bash", "-ec", TORCHRUN, cwd=folder, PET_LOCAL_ADDR="localhost")


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """The folder in which the tutorial's trainer ran, and its output."""
    folder = tmp_path_factory.mktemp("tutorial")
    return folder, train(folder, TRAINER)


@pytest.fixture
def shell(tutorial, path):
    """Runs a block beside a copy of the tutorial's run."""
    shutil.copytree(tutorial[0] / "runs", "runs")
    return lambda code, **variables: run("bash", "-ec", code, **{**variables, "PATH": path})


def warnings_in(output):
    return "\n".join(re.findall(r"^\[.*?\] warning: (.*)", output, re.MULTILINE))


@runs(TUTORIAL, lines="step 80/300", alert="warning: first nan")
def test_the_tutorials_model_learns_until_its_nan_which_is_traced(tutorial, lines, alert):
    folder, output = tutorial
    check_shown(lines, output)
    check_shown(alert, output)
    first = rankmeter.read(folder / "runs/a").alerts[0]
    origin = {"step": 287, "rank": 1, "module": "norm", "phase": "forward", "note": "batches[286]"}
    assert origin.items() <= first.items()
    curves = readers.scalars(folder / "runs/a")
    assert curves["train/loss"][-1][1] < curves["train/loss"][0][1] / 2
    assert {points[-1][0] for tag, points in curves.items() if tag.startswith("weight/")} == {280}


@runs(TUTORIAL, fix="functional.normalize")
def test_the_tutorials_fix_ends_the_nan(fix, tmp_path):
    output = train(tmp_path, re.sub(r" *return x / .*\n", fix, TRAINER))
    assert (warnings_in(output), rankmeter.read("runs/a").alerts) == ("", [])
    assert {points[-1][0] for points in readers.scalars("runs/a").values()} == {300}


@runs(TUTORIAL, code="tensorboard --logdir")
def test_tensorboard_serves_the_layers_curves_and_the_alert(code, tutorial, path, tmp_path):
    def get(route):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url + route) as page:
            return json.load(page)

    def is_loaded():
        texts = get("data/plugin/text/tags").get("a", ())
        return "rankmeter/alerts" in texts and "a" in get("data/plugin/scalars/tags")

    command = ["env", f"PATH={path}", f"TMPDIR={tmp_path}", *code.split(), "--port", "0"]
    with subprocess.Popen(command, cwd=tutorial[0], stderr=subprocess.PIPE, text=True) as server:
        try:
            addresses = (re.search(r"http://localhost:\d+/", line) for line in server.stderr)
            url, deadline = next(filter(None, addresses))[0], time.monotonic() + 300
            while not is_loaded():
                assert time.monotonic() < deadline
                time.sleep(0.1)
            tags = get("data/plugin/scalars/tags")["a"]
            alerts = get("data/plugin/text/text?run=a&tag=rankmeter/alerts")
        finally:
            server.terminate()
    assert {"output/norm", "output_grad/norm", "grad/head.bias", "weight/head.bias"} <= set(tags)
    assert alerts[0]["step"] == 287
    assert "norm made it in the forward pass" in alerts[0]["text"].splitlines()[0]


@runs("README.md", shown="first nan")
def test_the_readme_shows_the_tutorials_alert(shown, tutorial):
    check_shown(shown, warnings_in(tutorial[1]))


@runs(COMMANDS, code="--meters", shown="Alerts")
def test_show_folds_the_layers_and_selects_meters(code, shown, shell):
    everything, selected = map(shell, code.splitlines())
    check_shown(shown, everything)
    assert re.findall(r"^\w+/\S+", selected, re.MULTILINE) == ["train/loss"]


@runs(COMMANDS, code="--check")
def test_the_check_of_a_run_with_a_nan_exits_with_3(code, shell):
    output = shell(f"{code.strip()} || echo status $?")
    assert re.fullmatch(r"runs/a: ALERT: first nan at step 287 .*\nstatus 3\n", output)


@runs(COMMANDS, code="rankmeter export")
def test_the_csv_holds_what_tensorboard_draws(code, shell):
    shell(code)
    rows = csv.DictReader(Path("a.csv").read_text().splitlines())
    losses = {int(row["step"]): float(row["value"]) for row in rows if row["name"] == "train/loss"}
    assert losses == pytest.approx(dict(readers.scalars("runs/a")["train/loss"]))


@runs(COMMANDS, code="rankmeter doctor")
def test_the_doctor_finds_all_well(code, path):
    assert run("bash", "-ec", code, PATH=path).endswith("All is well.\n")


@runs("docs/guides/trackers.md", code="rankmeter wandb")
def test_a_closed_run_is_sent_to_wandb_and_the_command_ends(code, shell, tmp_path):
    shell(code, **wandb_files.environment(tmp_path))
    sent = wandb_files.Offline(tmp_path)
    assert dict(sent.series("train/loss")) == rankmeter.read("runs/a").series("train/loss")
    assert "norm made it" in sent.alerts[0].text


@runs(TROUBLESHOOTING, code="rankmeter show")
def test_show_lists_a_runs_alerts(code, shell):
    assert "Alerts\n  first nan at step 287 on rank 1" in shell(code)


@pytest.fixture(scope="module")
def troubles(tmp_path_factory):
    """The warnings of trouble.py."""
    folder = tmp_path_factory.mktemp("troubles")
    shutil.copy(Path(__file__).with_name("trouble.py"), folder / "train.py")
    return warnings_in(run(MPIRUN, sys.executable, "train.py", cwd=folder, RANKS_PER_NODE=2))


@runs("README.md", shown="no step for")
def test_the_readme_shows_a_real_stall(shown, troubles):
    check_shown(shown, troubles)


@runs(TROUBLESHOOTING, lost="lost rank", nan="contained a nan", spike="spike in", slow="is slow")
def test_troubleshooting_shows_real_messages(lost, nan, spike, slow, troubles):
    for shown in lost, nan, spike, slow:
        check_shown(shown, troubles)


def check_json(shown, real, key=None):
    """The same keys, types and words. The page leaves out some figures of `progress`."""
    if isinstance(shown, dict):
        assert list(shown) == [one for one in real if key != "progress" or one in shown]
        for one in shown:
            check_json(shown[one], real[one], one)
    elif key == "job":
        assert all(re.fullmatch(r".+\.\d+\.\w+", job) for job in (shown, real))
    elif key == "message":
        check_shown(shown, real)
    elif key in ("host", "time", "elapsed_seconds"):
        assert type(shown) is type(real)
    else:
        assert (key, shown) == (key, real)


@runs("docs/reference/file-formats.md", report='"meters"', incident='"incident"', alert='"meter":')
def test_the_file_formats_show_real_lines(report, incident, alert):
    with rankmeter.Logger("runs/a", every=3) as log:
        for step in 1, 2, 3:
            log.meter("train/loss", each_step=True).write(3 - step / 4)
            log.step(step)
        log.note("shard 7")
        log.write("x", math.nan)
        deadline = time.monotonic() + 300
        while "nonfinite" not in Path("runs/a/metrics.jsonl").read_text():
            assert time.monotonic() < deadline
            time.sleep(0.05)
        log.step(4)
    lines = readers.json_lines("runs/a/metrics.jsonl")
    check_json(json.loads(report), next(line for line in lines if "meters" in line))
    check_json(json.loads(incident), next(line for line in lines if "incident" in line))
    check_json(json.loads(alert), *readers.json_lines("runs/a/alerts.jsonl"))
