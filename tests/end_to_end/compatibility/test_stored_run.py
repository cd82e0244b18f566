"""Runs that released versions wrote, which every later version must read and resume.

The files under stored/ are never changed. record_release.py adds a release's folder, with the same
story: steps 1 to 8 with a loss equal to the step, which go to W&B, then a resume from 6 that logs
100 more than the step up to 10. The meter `grad` is NaN at steps 3 and 8 of the first start.
The run in before-1.0 is from a build that preceded the first release, and never went to W&B.

From 1.1 on a release also stores the runs `watched`, `in-parts` and `shared`, which
record_release.py describes.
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


def copies_of(name):
    """A fixture with a copy of each release's run of that name."""

    @pytest.fixture(params=releases_with(name))
    def copy(request, tmp_path):
        return shutil.copytree(STORED / request.param / name, tmp_path / name)

    return copy


watched, in_parts, shared = map(copies_of, ("watched", "in-parts", "shared"))


def test_read_gives_the_statistics_and_the_points_of_single_steps(watched):
    run = rankmeter.read(watched)
    assert run.series("loss") == {s: 9 if s == 20 else 2 + s % 2 / 8 for s in range(1, 29)}
    first = {row["name"]: row for row in run.points if row["step"] == 4}
    values = [first[name]["value"] for name in ("rms", "std", "norm", "twice", "load/0")]
    assert values == pytest.approx([12.5**0.5, 0.5, 5, 1, 2.5])
    assert (first["std"]["mean"], first["norm"]["span"]) == (3.5, 4)
    assert first["rate"]["value"] * first["rate"]["span"] == pytest.approx(28)
    assert {"output/0", "output_grad/1", "grad/total", "weight/1.weight"} <= first.keys()
    assert run.progress["mfu"] > 0


def test_read_gives_the_spike_and_the_origin_with_their_notes(watched):
    run = rankmeter.read(watched)
    (spike,) = (row for row in run.incidents if row["kind"] == "spike")
    assert (spike["name"], spike["step"], spike["note"]) == ("loss", 20, "shard 20")
    (origin,) = run.alerts
    where = [origin[key] for key in ("step", "module", "phase", "note", "host")]
    assert where == [22, "1", "forward", "shard 22", "node0"]


def test_a_resume_cuts_single_steps_and_an_axis_of_tokens_at_the_training_step(watched):
    with rankmeter.Logger(watched, every=1, resume_step=22, console=False) as log:
        log.write("loss", 1)
        log.step(23)
    run = rankmeter.read(watched)
    assert list(run.series("loss").items())[-3:] == [(21, 2.125), (22, 2), (23, 1)]
    assert run.series("by_tokens") == {500: 0, 10_000: 10}


def test_a_run_in_parts_is_read_and_resumed_and_keeps_the_nan_of_a_killed_job(in_parts):
    assert list(in_parts.glob("metrics.jsonl.parts/*"))
    with Trainer(in_parts, resume_step=6) as trainer:
        trainer.train(7, 8, offset=200)
    run = rankmeter.read(in_parts)
    assert run.series("loss") == {2: 1.5, 4: 3.5, 6: 106, 7: 207, 8: 208}
    assert [(row["meter"], row["step"]) for row in run.alerts] == [("grad", 5)]
    assert run.closed


def test_an_evaluators_start_hides_none_of_its_trainers_points(shared):
    run = rankmeter.read(shared)
    assert list(run.series("loss").items()) == curve(1, 6)
    assert (run.series("val"), run.closed) == ({3: 0.5}, True)
