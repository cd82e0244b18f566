"""Four ranks log, and TensorBoard's own readers read the result."""

import os
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest
import readers

STEPS = [3, 6, 9, 12, 15, 18]
MEANS = {
    "both": 11,  # 1, 2, 3 and 10, 20, 30
    "loss": 2,  # Rank 1 writes it without acc.
    "acc": 0.5,
    "even": 0.5,  # Each of these two is on one rank only.
    "odd": 0.7,
    "a": 2,  # The ranks write these two in opposite orders.
    "b": 15,
    "weighted": 0.375,
    "stage_loss": 3,  # The primary never writes it.
    "tokens": 3221225472,
    "lr": 4e-6,
    "nan_once": 2,
    "nan_on_primary": 1,
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job") / "run"
    job = Path(os.environ["RANKMETER_BIN"]) / os.environ["RANKMETER_TEST_JOB"]
    subprocess.run(["mpiexec", "-n", "4", job, folder], check=True, timeout=600)
    return folder


def test_four_ranks_leave_one_event_file(run):
    assert len(list(run.rglob("*tfevents*"))) == 1


@pytest.mark.parametrize("reader", ["python", "rust"])
def test_tensorboard_holds_every_mean_and_no_point_without_a_finite_value(run, reader):
    scalars = readers.scalars(run, reader)
    for name, mean in MEANS.items():
        assert scalars[name] == [(step, float(np.float32(mean))) for step in STEPS], name
    assert "only_inf" not in scalars


def test_the_json_lines_are_strict_and_hold_full_precision(run):
    reports = [line for line in readers.json_lines(run / "metrics.jsonl") if "meters" in line]
    assert [report["step"] for report in reports] == STEPS
    for report in reports:
        values = {name: meter["value"] for name, meter in report["meters"].items()}
        assert values == {**MEANS, "only_inf": None}


def test_alerts_name_the_first_step_the_rank_and_its_host(run):
    lines = [line for line in readers.json_lines(run / "alerts.jsonl") if "meter" in line]
    assert {line["host"] for line in lines} == {socket.gethostname()}
    found = [(a["meter"], a["step"], a["rank"], a["nan_count"], a["inf_count"]) for a in lines]
    assert found == [
        alert
        for step in STEPS
        for alert in [
            ("nan_once", step - 1, 1, 1, 0),
            ("nan_on_primary", step, 0, 1, 0),
            ("h/all_nan", step, 2, 2, 0),
            ("h/some_nan", step, 2, 1, 0),
            ("h/inf", step, 2, 0, 1),
            ("only_inf", step, 3, 0, 1),
        ]
    ]


def test_histograms_hold_the_finite_values_of_all_ranks(run):
    expected = {  # num, min, max, sum
        "h/some_nan": (2, 1, 3, 4),
        "h/inf": (1, 1, 1, 1),
        "h/plain": (3, 1, 3, 6),
        "h/bfloat16": (2, 1, 131072, 131073),
        "h/shards": (4, 1, 4, 10),
    }
    histograms = readers.histograms(run)
    assert histograms.keys() == expected.keys()
    for name, points in histograms.items():
        assert [step for step, _ in points] == STEPS
        for _, found in points:
            assert (found.num, found.min, found.max, found.sum) == expected[name]
            assert sum(found.bucket) == found.num
