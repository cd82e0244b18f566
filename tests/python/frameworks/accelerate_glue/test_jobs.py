"""Two real processes, under each launcher."""

import os
import sys
from pathlib import Path

import rankmeter
import readers
from launching import ROOT, TORCHRUN, reserved_port, run
from python.frameworks.accelerate_glue import job
from python.frameworks.accelerate_glue.scripts import alerts, series

JOB = Path(job.__file__)
VARIABLES = {
    "RANKS_PER_NODE": 2,
    "PYTHONPATH": f"{os.environ['PYTHONPATH']}:{ROOT / 'tests'}",
    "GLOO_SOCKET_IFNAME": "lo",
}


def check_short_run(dir):
    assert series(dir, "rank") == dict.fromkeys(range(1, 6), 0.5)
    assert rankmeter.read(dir).closed


def test_a_job_under_torchrun_passes_its_checks_and_the_main_process_alone_ends_it(tmp_path):
    output = run(TORCHRUN, JOB, tmp_path, "checks", **VARIABLES)
    assert all((tmp_path / f"{check.__name__}.passed").exists() for check in job.CHECKS)
    assert "lost contact" not in output and "different" not in output, output
    check_short_run(tmp_path / "main")
    bare = tmp_path / job.check_each_rank_logs_its_rank_and_the_mean_is_drawn.__name__
    assert all(readers.scalars(bare, reader)["x"] == [(1, 0.5)] for reader in readers.READERS)


def test_forked_and_spawned_ranks_log_to_the_end_though_not_all_end_training(tmp_path):
    with reserved_port() as port:
        run(sys.executable, JOB, tmp_path, "children", MASTER_PORT=port, **VARIABLES)
    check_short_run(tmp_path / "forked")
    check_short_run(tmp_path / "spawned")


def test_an_exception_on_one_rank_ends_the_job_and_leaves_its_nan(tmp_path):
    output = run(TORCHRUN, JOB, tmp_path, "failure", succeeds=False, **VARIABLES)
    assert "MemoryError: rank 1 fails alone" in output
    assert alerts(tmp_path) == [("last words", 3, 1)]


def test_the_example_learns_under_accelerate_launch(tmp_path):
    """Its `--multi_gpu` starts the ranks, which then take the CPU."""
    example = ROOT / "examples/frameworks/with_accelerate.py"
    launch = ["accelerate", "launch", "--multi_gpu", "--num_processes", 2]
    with reserved_port() as port:
        address = ["--main_process_ip", "127.0.0.1", "--main_process_port", port]
        run(*launch, *address, example, tmp_path, ACCELERATE_USE_CPU="true", **VARIABLES)
    drawn = readers.scalars(tmp_path)
    assert [step for step, _ in drawn["train/loss"]] == list(range(1, 101))
    assert [step for step, _ in drawn["backward/loss"]] == [20, 40, 60, 80, 100]
    assert [step for step, _ in drawn["val/loss"]] == [25, 50, 75, 100]
    assert drawn["val/loss"][-1][1] < drawn["val/loss"][0][1] / 2
    first = readers.reports(tmp_path)[0]
    assert first["meters"]["train/loss"]["count"] == 20 * 2 * 2
    assert first["progress"]["total_steps"] == 100
