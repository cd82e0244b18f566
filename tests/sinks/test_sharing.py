"""Two jobs in one folder, mounts that are no disk, and resumes of axes that are not the step."""

import contextlib
import enum
import itertools
import math
import socket

import numpy as np
import pytest
import rankmeter
import readers
from sinks.trainer import Trainer, curve, eventually


class Mount(enum.IntEnum):
    """As in mounts.hpp."""

    GCSFUSE = 0
    MOUNTPOINT = 1
    NFS_WITH_LOCAL_LOCKS = 2
    NFS_WITHOUT_LOCKS = 3


def series(dir, name):
    return [
        (row["step"], row["value"]) for row in rankmeter.read(dir).points if row["name"] == name
    ]


def wait_for(dir, name, point):
    eventually(lambda: point in series(dir, name))


def wait_for_events(dir, name, point):
    eventually(lambda: point in readers.scalars(dir).get(name, []))


def assert_curves(dir, **expected):
    assert {name: series(dir, name) for name in expected} == expected
    for reader in readers.READERS:
        scalars = readers.scalars(dir, reader)
        assert {name: scalars.get(name) for name in expected} == expected, reader


def assert_told_of(trainer, other):
    named = f"another job, process {other.pid} on {socket.gethostname()}, also writes"
    assert sum(named in warning for warning in trainer.warnings) == 1, trainer.warnings


class KilledError(Exception):
    pass


@contextlib.contextmanager
def killed_at_the_end(dir, **options):
    with contextlib.suppress(KilledError), Trainer(dir, **options) as trainer:
        yield trainer
        raise KilledError


def test_both_are_told_without_json_lines_too(tmp_path):
    with Trainer(tmp_path, jsonl=False) as first, Trainer(tmp_path, jsonl=False) as second:
        first.train(1, 2)
        wait_for_events(tmp_path, "loss", (2, 2))
    assert_told_of(first, second)
    assert_told_of(second, first)


@pytest.mark.parametrize("options", [{}, {"resume_step": 3}])
def test_an_evaluator_hides_nothing_of_a_live_trainer_and_both_are_told(tmp_path, options):
    with Trainer(tmp_path) as trainer:
        trainer.train(1, 5)
    with Trainer(tmp_path, resume_step=5) as trainer:
        trainer.train(6, 8)
        wait_for(tmp_path, "loss", (8, 8))
        with Trainer(tmp_path, **options) as evaluator:
            evaluator.report(4, {"fid": 30})
        assert series(tmp_path, "loss") == curve(1, 8)
        assert not rankmeter.read(tmp_path).closed
        trainer.train(9, 10)
    assert_curves(tmp_path, loss=curve(1, 10), fid=[(4, 30)])
    assert rankmeter.read(tmp_path).closed
    assert_told_of(trainer, evaluator)
    assert_told_of(evaluator, trainer)
    assert len(trainer.warnings + evaluator.warnings) == 2
    assert not list(tmp_path.glob(".*"))


def test_a_trainer_that_resumes_beside_its_evaluator_hides_only_its_own_tail(tmp_path):
    with Trainer(tmp_path) as evaluator:
        with killed_at_the_end(tmp_path) as trainer:
            trainer.train(1, 9)
            evaluator.report(8, {"fid": 30})
            wait_for(tmp_path, "loss", (9, 9))
            wait_for_events(tmp_path, "loss", (9, 9))
            wait_for(tmp_path, "fid", (8, 30))
        with Trainer(tmp_path, resume_step=5) as trainer:
            trainer.train(6, 7, offset=1000)
    assert_curves(tmp_path, loss=curve(1, 5) + curve(6, 7, 1000), fid=[(8, 30)])
    assert_told_of(trainer, evaluator)


def test_a_job_that_hangs_is_replaced_by_the_one_that_resumes_it(tmp_path):
    with Trainer(tmp_path) as hung:
        hung.train(1, 9)
        hung.report(10, {"loss": math.nan})
        eventually(lambda: rankmeter.read(tmp_path).alerts)
        wait_for_events(tmp_path, "loss", (9, 9))
        with Trainer(tmp_path, resume_step=5) as resumed:
            resumed.train(6, 7, offset=1000)
        assert rankmeter.read(tmp_path).closed
    assert_curves(tmp_path, loss=curve(1, 5) + curve(6, 7, 1000))
    assert rankmeter.read(tmp_path).alerts == []
    assert_told_of(resumed, hung)


def test_a_resume_on_a_second_mount_of_one_host_purges_no_other_tags(tmp_path):
    with Trainer(tmp_path, mount=Mount.GCSFUSE) as trainer:
        trainer.train(1, 5)
        wait_for_events(tmp_path, "loss", (5, 5))
        with Trainer(tmp_path, mount=Mount.GCSFUSE, resume_step=2) as evaluator:
            evaluator.report(3, {"fid": 30})
    assert_curves(tmp_path, loss=curve(1, 5), fid=[(3, 30)])


def test_a_killed_job_is_not_live_though_its_workers_are(tmp_path):
    with killed_at_the_end(tmp_path) as trainer:
        trainer.train(1, 9)
        wait_for(tmp_path, "loss", (9, 9))
        trainer("orphan")
        trainer.kill()
        with Trainer(tmp_path, resume_step=5) as resumed:
            resumed.train(6, 7, offset=1000)
    assert resumed.warnings == []
    assert series(tmp_path, "loss") == curve(1, 5) + curve(6, 7, 1000)


@pytest.mark.parametrize("mount", Mount)
def test_a_run_on_a_mount_shows_while_it_runs_and_resumes(tmp_path, mount):
    with killed_at_the_end(tmp_path, mount=mount) as trainer:
        trainer.train(1, 4)
        trainer.report(5, {"loss": 5, "bad": math.nan})
        eventually(
            lambda: (tmp_path / "metrics.jsonl").exists() and rankmeter.read(tmp_path).alerts
        )
        wait_for(tmp_path, "loss", (5, 5))
        wait_for_events(tmp_path, "loss", (5, 5))
    with Trainer(tmp_path, mount=mount, resume_step=3) as resumed:
        resumed.train(4, 6, offset=1000)
    assert_curves(tmp_path, loss=curve(1, 3) + curve(4, 6, 1000))
    run = rankmeter.read(tmp_path)
    assert run.closed
    assert run.alerts == []
    assert resumed.warnings == []
    assert resumed.health["dropped"] == resumed.health["sink_errors"] == 0


def test_two_jobs_without_locks_find_each_other_by_their_lines(tmp_path):
    steps = itertools.count(6)

    def train_until_both_are_told():
        step = next(steps)
        trainer.train(step, step)
        evaluator.report(step, {"fid": step})
        return trainer.warnings and evaluator.warnings

    (tmp_path / ".job.elsewhere.1.0").touch()  # As the trainer's would be named on another host.
    with Trainer(tmp_path, mount=Mount.NFS_WITHOUT_LOCKS) as trainer:
        trainer.train(1, 5)
        wait_for(tmp_path, "loss", (5, 5))
        with Trainer(tmp_path, mount=Mount.NFS_WITHOUT_LOCKS, resume_step=2) as evaluator:
            eventually(train_until_both_are_told)
    last = next(steps) - 1
    assert_curves(tmp_path, loss=curve(1, last), fid=curve(6, last))
    assert_told_of(trainer, evaluator)
    assert_told_of(evaluator, trainer)


@pytest.mark.parametrize("scalar_comes_first", [False, True])
def test_a_resume_keeps_what_was_logged_before_the_checkpoint_on_any_axis(
    tmp_path, scalar_comes_first
):
    def train(trainer, first, last, offset):
        for step in range(first, last + 1):
            if not scalar_comes_first:
                trainer.report(step, {"loss": offset + step})
            if step % 10 == 0:
                trainer("scalar", "tokens", step * 1000, float(offset + step))
                trainer("scalar", "epochs", step // 10, float(offset + step))
                trainer("text", "text", step * 1000, str(offset + step))
                trainer.array("histogram", "histogram", step * 1000, np.arange(3.0))
                trainer.array("image", "image", step * 1000, np.ones((2, 2)))
            if scalar_comes_first:
                trainer.report(step, {"loss": offset + step})

    with Trainer(tmp_path) as trainer:
        train(trainer, 1, 40, 0)
        trainer("scalar", "epochs", 5, math.nan)
    with Trainer(tmp_path, resume_step=20):
        pass
    assert series(tmp_path, "tokens") == [(10_000, 10), (20_000, 20)]
    assert series(tmp_path, "epochs") == [(1, 10), (2, 20)]
    assert rankmeter.read(tmp_path).alerts == []

    with Trainer(tmp_path, resume_step=20) as trainer:
        train(trainer, 21, 30, 1000)
    assert_curves(
        tmp_path,
        loss=curve(1, 20) + curve(21, 30, 1000),
        tokens=[(10_000, 10), (20_000, 20), (30_000, 1030)],
        epochs=[(1, 10), (2, 20), (3, 1030)],
    )
    for reader in readers.READERS:
        for name, read in [
            ("text", readers.text),
            ("histogram", readers.buckets),
            ("image", readers.images),
        ]:
            assert [step for step, _ in read(tmp_path, reader)[name]] == [10_000, 20_000, 30_000]


@pytest.mark.parametrize("scalar_comes_first", [False, True])
def test_a_count_of_tokens_that_differs_after_a_resume_leaves_one_point_a_step(
    tmp_path, scalar_comes_first
):
    def train(steps, extra, **options):
        with Trainer(tmp_path, **options) as trainer:
            for step in steps:
                calls = [("step", step), ("scalar", "t", step * 1000 + extra, float(step))]
                for call in reversed(calls) if scalar_comes_first else calls:
                    trainer(*call)

    train(range(1, 6), 0)
    train(range(3, 6), 7, resume_step=2)
    train(range(3, 5), -7, resume_step=2)
    assert series(tmp_path, "t") == [(1000, 1), (2000, 2), (2993, 3), (3993, 4)]


def test_scalars_before_the_first_step_go_by_their_own_only_if_no_step_follows(tmp_path):
    with Trainer(tmp_path / "steps") as trainer:
        trainer("scalar", "a", 5000, 1.0)
        trainer.train(1, 9)
    with Trainer(tmp_path / "none") as trainer:
        for step in (4, 5, 6):
            trainer("scalar", "a", step, 1.0)
    for name, kept in [("steps", [5000]), ("none", [4, 5])]:
        with Trainer(tmp_path / name, resume_step=5):
            pass
        assert [step for step, _ in series(tmp_path / name, "a")] == kept
