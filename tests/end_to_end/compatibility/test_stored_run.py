"""Runs that released versions wrote, which every later version must read and resume.

The files under stored/ are never changed. record_release.py adds a release's folder, with the same
story: steps 1 to 8 with a loss equal to the step, which go to W&B, then a resume from 6 that logs
100 more than the step up to 10. The meter `grad` is NaN at steps 3 and 8 of the first start.
The run in before-1.0 is from a build that preceded the first release, and never went to W&B.
"""

import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import rankmeter
import readers
from PIL import Image
from python.wandb_files import Offline, environment
from sinks.trainer import Trainer, curve

LOSS = curve(1, 6) + curve(7, 10, 100)
STORED = Path(__file__).parent / "stored"


def releases_with(path):
    return sorted(folder.name for folder in STORED.iterdir() if (folder / path).exists())


@pytest.fixture(params=releases_with("run"))
def dir(request, tmp_path):
    return shutil.copytree(STORED / request.param / "run", tmp_path / "run")


def test_read_gives_all_of_it(dir):
    run = rankmeter.read(dir)
    assert list(run.series("loss").items()) == LOSS
    assert run.series("fid") == {4: 31.5}
    assert [(row["meter"], row["step"], row["host"]) for row in run.alerts] == [
        ("grad", 3, "node0")
    ]
    assert [(row["rank"], row["host"], row["ratio"]) for row in run.slow_ranks] == [
        (3, "node1", 8.5)
    ]
    assert run.hparams == {"lr": 4e-6, "layers": 12, "optimizer": "adamw", "amp": True}
    assert (run.step, run.closed, run.progress["total_steps"]) == (10, True, 20)


@pytest.mark.parametrize("reader", readers.READERS)
def test_a_resume_continues_its_curve_and_keeps_the_rest(dir, reader):
    with Trainer(dir, resume_step=9) as trainer:
        trainer.train(10, 12, offset=200)
    expected = LOSS[:9] + curve(10, 12, 200)
    assert trainer.warnings == []
    assert list(rankmeter.read(dir).series("loss").items()) == expected
    assert readers.scalars(dir, reader)["loss"] == expected
    assert readers.buckets(dir, reader)["weights"][0][1][:, 2].sum() == 3
    assert Image.open(io.BytesIO(readers.images(dir, reader)["sample"][0][1])).size == (2, 2)
    assert readers.text(dir, reader)["note"] == [(1, "*first* start")]


def test_python_resumes_it_too(dir):
    with rankmeter.Logger(dir, every=1, resume_step=9, console=False) as log:
        for step in range(10, 13):
            log.write("loss", 200 + step)
            log.step(step)
    expected = LOSS[:9] + curve(10, 12, 200)
    run = rankmeter.read(dir)
    assert list(run.series("loss").items()) == readers.scalars(dir)["loss"] == expected
    assert (run.series("fid"), len(run.alerts), run.hparams["layers"]) == ({4: 31.5}, 1, 12)
    assert log.health().sink_errors == 0


def test_show_prints_it(dir):
    shown = subprocess.check_output([sys.executable, "-m", "rankmeter", "show", dir], text=True)
    assert shown.startswith("step 10/20 (50%)")
    assert "first at step 3 on rank 0 (node0)" in shown
    assert "rank 3 (node1) is slow in data" in shown


@pytest.mark.parametrize("dir", releases_with("run/wandb.json"), indirect=True)
def test_the_wandb_command_goes_on_from_its_bookmark(dir, tmp_path):
    sent_to = json.loads((dir / "wandb.json").read_text())["run"]["id"]
    command = [sys.executable, "-m", "rankmeter", "wandb", dir]
    subprocess.run(command, env=environment(tmp_path), cwd=tmp_path, check=True)
    sent = Offline(tmp_path)
    assert (sent.id, sent.series("loss"), sent.alerts) == (sent_to, LOSS[6:], [])
