"""Two stages of two ranks each. World rank 3, which is rank 1 of its stage, writes a NaN."""

import os
import sys
from pathlib import Path

import pytest
import rankmeter
import readers
from launching import MPIRUN, run

CURVES = {
    "stage0/activation": [(1, 1), (2, 2), (3, 3)],
    "stage1/activation": [(1, 11), (2, 12), (3, 13)],
}


@pytest.fixture(scope="module")
def pipeline(flags, tmp_path_factory):
    job = tmp_path_factory.mktemp("pipeline") / "job"
    source = Path(__file__).with_name("programs") / "pipeline.cpp"
    run(os.environ["MPICXX"], "-std=c++20", source, "-o", job, *flags("rankmeter_mpi"))
    return job


def test_one_logger_serves_all_stages(pipeline, tmp_path):
    assert "global rank" not in run(MPIRUN, pipeline, "job", cwd=tmp_path)
    assert readers.scalars(tmp_path / "run") == CURVES
    (alert,) = rankmeter.read(tmp_path / "run").alerts
    assert alert["rank"] == 3 and "global_rank" not in alert


def test_a_stages_alert_gives_the_rank_in_the_whole_job(pipeline, tmp_path):
    output = run(MPIRUN, pipeline, "stages", cwd=tmp_path)
    folder = tmp_path / "run/stage1"
    (alert,) = rankmeter.read(folder).alerts
    assert (alert["rank"], alert["global_rank"]) == (1, 3)
    culprit = f"on rank 1 ({alert['host']}, global rank 3)"
    assert culprit in output
    assert culprit in readers.text(folder)["rankmeter/alerts"][0][1]
    assert culprit in run(sys.executable, "-m", "rankmeter", "show", folder)
    assert "rankmeter warning (rank 0, global rank 2): MPI was initialised below" in output
    assert "another job" not in output


def test_two_stages_in_one_folder_are_both_told_and_lose_nothing(pipeline, tmp_path):
    output = run(MPIRUN, pipeline, "clash", cwd=tmp_path)
    for primary in "rank 0", "rank 0, global rank 2":
        assert output.count(f"rankmeter warning ({primary}): another job") == 1, output
    assert "stage of a pipeline" in output
    assert readers.scalars(tmp_path / "run", "rust") == CURVES
    points = rankmeter.read(tmp_path / "run").points
    for name, curve in CURVES.items():
        assert [(row["step"], row["value"]) for row in points if row["name"] == name] == curve
