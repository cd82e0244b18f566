"""Resumes, and disks that tear, fill, stall and vanish under a running logger."""

import shutil

import pytest
import readers
from sinks.trainer import PLENTY, Trainer, curve, event_files, eventually


def assert_loss(dir, expected):
    for reader in readers.READERS:
        assert readers.scalars(dir, reader)["loss"] == expected, reader


def json_steps(dir):
    return [report["step"] for report in readers.reports(dir)]


def wait_for_json(dir, step):
    path = dir / "metrics.jsonl"
    eventually(lambda: path.exists() and f'"step":{step},' in path.read_text())


def wait_for_both(dir, step):
    wait_for_json(dir, step)
    eventually(lambda: (step, step) in readers.scalars(dir).get("loss", []))


def test_a_resumed_run_draws_one_curve_and_nothing_is_overwritten(tmp_path):
    with Trainer(tmp_path) as trainer:
        trainer.train(1, 150)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with Trainer(tmp_path, resume_step=100) as trainer:
        trainer.train(101, 120, offset=1000)
    assert trainer.warnings == []
    assert_loss(tmp_path, curve(1, 100) + curve(101, 120, 1000))
    assert all(path.read_bytes().startswith(old) for path, old in before.items())


def test_a_resume_from_step_zero_replaces_the_whole_curve(tmp_path):
    with Trainer(tmp_path) as trainer:
        trainer.train(1, 5)
    with Trainer(tmp_path, resume_step=0) as trainer:
        trainer.train(1, 3, offset=1000)
    assert_loss(tmp_path, curve(1, 3, 1000))


def test_old_and_new_points_load_after_a_torn_tail(tmp_path):
    with Trainer(tmp_path) as trainer:
        trainer.train(1, 10)
    for path in [*event_files(tmp_path), tmp_path / "metrics.jsonl"]:
        path.write_bytes(path.read_bytes()[:-5])
    with Trainer(tmp_path, resume_step=9) as trainer:
        trainer.train(10, 12, offset=1000)
    assert_loss(tmp_path, curve(1, 9) + curve(10, 12, 1000))
    assert json_steps(tmp_path) == [*range(1, 11), 10, 11, 12]


@pytest.mark.parametrize("reader", readers.READERS)
def test_an_event_file_may_be_cut_at_any_byte(tmp_path, reader):
    source, cuts = tmp_path / "source", tmp_path / "cuts"
    for resume_step, last in [(0, 2), (2, 4), (2, 3)]:
        with Trainer(source, resume_step=resume_step) as trainer:
            trainer.train(resume_step + 1, last, offset=100 * last)
    middle = event_files(source)[1]
    whole = middle.read_bytes()
    for size in range(len(whole)):
        shutil.copytree(source, cuts / str(size))
        (cuts / str(size) / middle.name).write_bytes(whole[:size])
    found = [run["loss"] for run in readers.scalars_by_run(cuts, reader).values()]
    assert found == [curve(1, 2, 200) + curve(3, 3, 300)] * len(whole)


@pytest.mark.parametrize("fault", ["free_bytes", "limit_file_size"])
def test_a_full_disk_gives_one_warning_and_loses_nothing(tmp_path, fault):
    """The first fault is injected. The second is the kernel's own, which comes with a signal."""
    with Trainer(tmp_path) as trainer:
        trainer.train(1, 9)
        wait_for_both(tmp_path, 9)
        trainer(fault, 7 if fault == "free_bytes" else event_files(tmp_path)[0].stat().st_size + 7)
        trainer.train(10, 20)
        eventually(lambda: len(event_files(tmp_path)) > 1 and trainer("status")["sink_errors"] > 3)
        trainer(fault, PLENTY)
        wait_for_both(tmp_path, 20)  # With no further call from the trainer.
        trainer.train(21, 30)
    assert len(trainer.warnings) == 1
    assert f"cannot write to {tmp_path}" in trainer.warnings[0]
    assert trainer.health["dropped"] == 0
    assert_loss(tmp_path, curve(1, 30))
    assert json_steps(tmp_path) == list(range(1, 31))


def test_a_disk_that_stays_full_lets_the_logger_close_and_counts_the_loss(tmp_path):
    with Trainer(tmp_path) as trainer:
        trainer("free_bytes", 0)
        trainer.train(1, 5)
    assert len(trainer.warnings) == 1
    assert trainer.health["dropped"] == 5 + 5 + 1  # Events, lines, and the mark of the close.


def test_training_goes_on_while_storage_is_stalled(tmp_path):
    with Trainer(tmp_path) as trainer:
        trainer("stall", True)
        trainer.train(1, 1)
        eventually(lambda: trainer("status")["waiting"] == 2)
        trainer.train(2, 200)
        trainer("flush", 200)
        status = trainer("status")
        assert status["waiting"] == 2
        trainer("stall", False)
        wait_for_both(tmp_path, 200)
    assert_loss(tmp_path, curve(1, 200))
    assert trainer.health["writes"] - status["writes"] < 100  # For 400 records.


def test_points_are_written_and_synced_without_a_further_call(tmp_path):
    with Trainer(tmp_path) as trainer:
        trainer.train(1, 1)
        eventually(lambda: trainer("status")["syncs"] == 2)
        assert_loss(tmp_path, curve(1, 1))
        assert json_steps(tmp_path) == [1]


def test_logging_resumes_in_a_folder_that_was_removed(tmp_path):
    dir = tmp_path / "runs" / "a"
    with Trainer(dir) as trainer:
        trainer.train(1, 3)
        wait_for_both(dir, 3)
        shutil.rmtree(tmp_path / "runs")
        trainer.train(4, 6)
    assert ["moved or removed" in warning for warning in trainer.warnings] == [True]
    assert_loss(dir, curve(4, 6))
    assert json_steps(dir) == [4, 5, 6]


def test_forked_children_leave_the_files_and_the_console_alone(tmp_path):
    with Trainer(tmp_path, console=True) as trainer:
        for step in range(1, 21):
            trainer.train(step, step)
            trainer("fork")
    assert_loss(tmp_path, curve(1, 20))
    assert json_steps(tmp_path) == list(range(1, 21))
    assert len(trainer.console) == 21
