"""Two ranks, under each launcher."""

import sys
from pathlib import Path

import rankmeter
import readers
from launching import ROOT, TORCHRUN, run

JOB = Path(__file__).with_name("job.py")


def launch(*command, **options):
    path = f"{Path(rankmeter.__file__).parents[1]}:{ROOT / 'tests'}"
    return run(*command, PYTHONPATH=path, RANKS_PER_NODE=2, GLOO_SOCKET_IFNAME="lo", **options)


def run_until_rank_1_fails(launcher, dir, case):
    output = launch(launcher, JOB, dir, case, succeeds=False)
    assert "ValueError: rank 1 has failed" in output, output
    assert "rankmeter leaves out" not in output


def test_ddp_and_fsdp_under_torchrun_and_an_exception_on_one_rank(tmp_path):
    run_until_rank_1_fails(TORCHRUN, tmp_path, "launched")
    assert {2, 4} <= rankmeter.read(tmp_path / "failure").series("loss").keys()


def test_spawned_and_forked_calls_draw_one_curve(tmp_path):
    run_until_rank_1_fails(sys.executable, tmp_path, "spawning")
    for reader in "python", "rust":
        points = readers.scalars(tmp_path / "calls", reader)
        assert points["rank_step"] == [(step, 0.75) for step in range(1, 7)]
        assert points["test"] == [(6, 1.5)]


def test_the_example_under_lightnings_own_launcher(tmp_path):
    launch(sys.executable, ROOT / "examples/frameworks/with_lightning.py", tmp_path)
    points = readers.scalars(tmp_path)
    assert [step for step, _ in points["val/loss"]] == [50, 100]
    assert points["train/loss"][-1][1] < points["train/loss"][0][1]
    last = readers.reports(tmp_path)[-2]["meters"]["val/loss"]
    assert last["weight"] == 400
