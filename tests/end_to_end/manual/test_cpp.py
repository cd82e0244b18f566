"""The C++ blocks. CMakeLists.txt cuts them out of their pages, and builds them into programs."""

import os
from pathlib import Path

import readers
from end_to_end.manual.pages import runs
from launching import BIN, MPIRUN, run


def curves(code, page, *command):
    assert code == Path(os.environ["RANKMETER_SNIPPETS"], f"{page}.inc").read_text()
    assert "rankmeter warning" not in run(*command, RANKS_PER_NODE=2)
    return readers.scalars("runs/a")


def curves_of_two_ranks(code, page):
    return curves(code, page, MPIRUN, BIN / "manual_snippets", page)


@runs("README.md", code="void train(")
def test_the_trainer_logs_the_mean_of_its_ranks(code):
    scalars = curves_of_two_ranks(code, "README")
    expected = [(step, 0.5) for step in range(50, 1001, 50)]
    assert scalars["train/loss"] == scalars["train/accuracy"] == expected


@runs("docs/reference/cpp.md", code="rankmeter::Logger log(")
def test_one_meter_has_a_point_for_each_step_and_the_others_for_each_window(code):
    scalars = curves_of_two_ranks(code, "cpp")
    assert scalars["train/loss"] == [(step, 0.5) for step in range(1, 101)]
    assert scalars["train/accuracy"] == [(50, 0.5), (100, 0.5)]
    assert [step for step, _ in scalars["lr"]] == [50, 100]


@runs("docs/guides/gpus.md", code="cudaStreamBeginCapture")
def test_a_captured_write_counts_at_each_replay(code):
    assert curves_of_two_ranks(code, "gpus")["train/loss"] == [(50, 0.5), (100, 0.5)]
    reports = readers.reports("runs/a")
    assert [report["meters"]["train/loss"]["count"] for report in reports] == [100, 100]


@runs("docs/guides/watching.md", code="watcher.probe")
def test_probes_draw_a_libtorch_models_outputs_and_gradients(code):
    scalars = curves(code, "watching", BIN / "manual_libtorch")
    assert scalars["output/encoder"] == scalars["weight/encoder.factor"] == [(1, 2)]
    assert scalars["output_grad/encoder"] == [(1, 1)]
    assert scalars["grad/total"] == [(1, 4)]
