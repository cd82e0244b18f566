"""Checks on the runs of the example trainers."""

import numpy as np
import pytest
import readers


def check_loss_against_every_rank(run, losses, every, ranks=4):
    """`losses` is the folder in which each rank has written its own."""
    own = np.array([np.loadtxt(losses / f"{rank}.txt") for rank in range(ranks)])
    assert len(set(own[:, 0])) == ranks, "the ranks should see different data"
    ends = range(every, own.shape[1] + 1, every)
    expected = {end: np.nanmean(own[:, end - every : end]) for end in ends}

    reports = [report for report in readers.reports(run) if "train/loss" in report["meters"]]
    exact = {report["step"]: report["meters"]["train/loss"]["value"] for report in reports}
    assert exact == pytest.approx(expected, rel=1e-12)
    assert dict(readers.scalars(run)["train/loss"]) == pytest.approx(expected, rel=1e-6)
    assert len(list(run.glob("*tfevents*"))) == 1


def alerts(run):
    lines = readers.json_lines(run / "alerts.jsonl")
    return [(line["meter"], line["step"], line["rank"]) for line in lines]
