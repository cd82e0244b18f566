"""Two real processes. A job makes many checks, since starting one takes far longer."""

import sys
from pathlib import Path

import rankmeter
import readers
from launching import ROOT, TORCHRUN, reserved_port, run

HERE = Path(__file__).parent


def test_a_job_under_torchrun_passes_its_checks_and_ends_when_one_rank_fails(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=":")
    output = run(TORCHRUN, HERE / "two_ranks.py", tmp_path, succeeds=False, RANKS_PER_NODE=2)
    assert len(list(tmp_path.glob("passed.*"))) == 2, output
    assert "MemoryError: as the test has planned" in output
    assert list(rankmeter.read(tmp_path / "died").series("train/loss"))[:3] == [1, 2, 3]


def test_ranks_that_a_notebook_starts_share_one_log(tmp_path):
    with reserved_port() as port:
        run(sys.executable, HERE / "notebook.py", tmp_path / "run", port)
    result = rankmeter.read(tmp_path / "run")
    assert [row["count"] for row in result.points if row["name"] == "train/loss"] == [2] * 6
    assert list(result.series("eval/loss")) == [6] and result.closed


def test_the_example_learns_under_accelerate_launch(tmp_path):
    with reserved_port() as port:
        # Without a GPU this still starts two ranks, which then choose Gloo.
        launcher = ["accelerate", "launch", "--multi_gpu", "--num_processes", 2]
        launcher += ["--main_process_ip", "127.0.0.1", "--main_process_port", port]
        example = ROOT / "examples/frameworks/with_transformers.py"
        run(*launcher, example, tmp_path, HF_HOME=tmp_path / "home")
    curves = {tag: dict(points) for tag, points in readers.scalars(tmp_path).items()}
    assert list(curves["train/loss"]) == list(curves["output/model.layers.1"]) == [10, 20, 30, 40]
    assert curves["test/loss"][40] < curves["eval/loss"][20] < curves["train/loss"][10]
    assert readers.reports(tmp_path)[0]["meters"]["train/loss"]["count"] == 2 * 10
