"""Checkpoints, the end, and what we leave behind."""

import copy
import gc
import math
import pickle
import queue
import weakref
from datetime import timedelta
from unittest import mock

import pytest
import rankmeter
import readers
import torch
from accelerate.data_loader import DataLoaderShard
from accelerate.utils import InitProcessGroupKwargs, ProjectConfiguration
from python.frameworks.accelerate_glue.scripts import (
    attach,
    prepare,
    samples,
    series,
    train_step,
    validate,
)
from python.recording import Recording
from rankmeter._frameworks import trainer_log

pytestmark = pytest.mark.filterwarnings("error:rankmeter")


class Counter:
    """A script's own state."""

    step = 0

    def state_dict(self):
        return {"step": self.step}

    def load_state_dict(self, state):
        self.step = state["step"]


class Script:
    def __init__(self, accelerator, dir=None, optimizer=torch.optim.SGD, **options):
        self.accelerator, self.counter = accelerator, Counter()
        self.handle = dir and attach(accelerator, dir, **options)
        self.model, self.optimizer, _ = prepare(accelerator, optimizer=optimizer)
        accelerator.register_for_checkpointing(self.counter)

    def train(self, steps, value=1):
        for batch in samples(steps):
            train_step(self.accelerator, self.model, self.optimizer, batch)
            self.counter.step += 1
            self.accelerator.log({"x": value}, step=self.counter.step)


@pytest.mark.parametrize("new_process", [True, False])
def test_a_resume_draws_one_curve(new_accelerator, tmp_path, capfd, new_process):
    def start():
        config = ProjectConfiguration(project_dir=tmp_path, automatic_checkpoint_naming=True)
        return Script(new_accelerator(project_config=config), tmp_path / "run")

    script = start()
    script.train(3)
    script.accelerator.save_state()
    script.train(6)
    if new_process:
        script.accelerator.end_training()
        script = start()
    script.accelerator.load_state()
    assert script.counter.step == 3
    script.train(2, value=2)
    script.accelerator.end_training()
    expected = [(1, 1), (2, 1), (3, 1), (4, 2), (5, 2)]
    for reader in readers.READERS:
        assert readers.scalars(tmp_path / "run", reader)["x"] == expected
    assert series(tmp_path / "run", "x") == dict(expected)
    assert "rankmeter" not in capfd.readouterr().err


@pytest.mark.parametrize("new_process", [True, False])
def test_loading_the_best_checkpoint_for_a_test_hides_nothing(
    new_accelerator, tmp_path, new_process
):
    script = Script(new_accelerator(), tmp_path / "run")
    script.train(2)
    script.accelerator.save_state(tmp_path / "best")
    script.train(3)
    if new_process:
        script.accelerator.end_training()
        script = Script(new_accelerator(), tmp_path / "run")
    script.accelerator.load_state(tmp_path / "best")
    validate(script.model, samples(1))
    script.accelerator.log({"test": 7})
    script.accelerator.end_training()
    drawn = readers.scalars(tmp_path / "run")
    assert (drawn["x"], drawn["test"]) == ([(step, 1) for step in range(1, 6)], [(5, 7)])


def test_a_validation_before_a_checkpoint_is_sent_when_the_next_step_begins(accelerator, tmp_path):
    class Validations(rankmeter.Sink):
        def on_report(self, report):
            if "val" in report:
                steps.put(report.step)

    steps = queue.Queue()
    script = Script(accelerator, tmp_path, every=100, sinks=[Validations()])
    script.train(3)
    accelerator.log({"val": 7})
    accelerator.save_state(tmp_path / "saved")
    script.train(1)
    assert steps.get(timeout=300) == 3


@pytest.mark.parametrize(("allowed", "ours"), [(None, 30), (10, 30), (120, 120)])
def test_a_rank_may_work_alone_for_as_long_as_the_job_allows(
    new_accelerator, tmp_path, allowed, ours
):
    handlers = [InitProcessGroupKwargs(timeout=timedelta(minutes=allowed))] if allowed else []
    accelerator = new_accelerator(kwargs_handlers=handlers)
    with mock.patch.object(trainer_log, "Logger", wraps=rankmeter.Logger) as opened:
        Script(accelerator, tmp_path).train(1)
    assert opened.call_args.kwargs["timeout"] == timedelta(minutes=ours)


def test_checkpoints_pass_between_scripts_with_and_without_us(new_accelerator, tmp_path):
    for start, dir in enumerate([None, tmp_path / "run", None]):
        script = Script(new_accelerator(), dir, torch.optim.Adam)
        if start:
            script.accelerator.load_state(tmp_path / f"{start - 1}")
        assert script.counter.step == 4 * start
        script.train(4)
        script.accelerator.save_state(tmp_path / f"{start}")
        script.accelerator.end_training()
    assert list(series(tmp_path / "run", "x")) == [5, 6, 7, 8]


def test_a_checkpoint_without_any_count_goes_on_after_the_curves(new_accelerator, tmp_path):
    script = Script(new_accelerator(), tmp_path / "run")
    script.train(4)
    script.accelerator.save_state(tmp_path / "saved")
    script.accelerator.end_training()
    (tmp_path / "saved/rankmeter.json").write_text("{")
    script = Script(new_accelerator(), tmp_path / "run")
    with pytest.warns(RuntimeWarning, match="no count of steps"):
        script.accelerator.load_state(tmp_path / "saved")
    script.train(2)
    script.accelerator.end_training()
    assert list(series(tmp_path / "run", "x")) == [1, 2, 3, 4, 5, 6]


def test_resume_step_serves_a_script_that_loads_its_own_checkpoint(accelerator, tmp_path):
    Script(accelerator, tmp_path, resume_step=10).train(2)
    accelerator.end_training()
    assert series(tmp_path, "x") == {11: 1, 12: 1}


def test_what_is_set_up_on_the_logger_lasts_and_sinks_close_once(accelerator, tmp_path):
    sink = Recording()
    script = Script(accelerator, tmp_path, sinks=[sink])
    log = script.handle.logger
    assert isinstance(log, rankmeter.Logger)
    log.hparams({"width": 4})
    log.meter("x")
    tokens = log.meter("tokens", kind="sum")
    log.progress(samples=64)
    log.derive("twice", lambda report: 2 * report["x"].value)
    for _ in range(2):
        script.train(1, value=3)
        tokens.write(5)
    accelerator.end_training()
    assert series(tmp_path, "x") == {2: 3}
    assert (series(tmp_path, "tokens"), series(tmp_path, "twice")) == ({2: 10}, {2: 6})
    progress = sink.calls["report"][0].progress
    assert progress.samples_per_second * progress.step_seconds == pytest.approx(64)
    assert len(sink.calls["close"]) == 1
    assert rankmeter.read(tmp_path).closed
    assert rankmeter.read(tmp_path).hparams == {"width": 4}


def test_the_end_restores_everything_and_a_later_value_is_one_warning(accelerator, tmp_path):
    model, optimizer, _ = prepare(accelerator)

    def state():
        names = [sorted(vars(owner)) for owner in (accelerator, optimizer, model)]
        clip = dict(vars(torch.nn.utils.clip_grad))
        return names, clip, DataLoaderShard.__iter__, len(model._forward_pre_hooks)

    train_step(accelerator, model, optimizer, samples(1))
    before = state()
    handle = attach(accelerator, tmp_path, watch=True)
    train_step(accelerator, model, optimizer, samples(1))
    accelerator.end_training()
    with pytest.warns(RuntimeWarning, match="after end_training"):
        accelerator.log({"late": 1})
    accelerator.log({"late": 2})
    accelerator.end_training()
    assert state() == before
    with pytest.raises(RuntimeError, match="closed by end_training"):
        handle.logger.note("late")


@pytest.mark.parametrize("ended", [True, False])
def test_a_second_attach_takes_over_and_the_curve_goes_on(accelerator, tmp_path, ended):
    script = Script(accelerator, tmp_path)
    script.train(2)
    if ended:
        accelerator.end_training()
    attach(accelerator, tmp_path)
    script.train(2, value=2)
    accelerator.end_training()
    assert readers.scalars(tmp_path)["x"] == [(1, 1), (2, 1), (3, 2), (4, 2)]


def test_a_notebook_may_run_its_cell_again(new_accelerator, tmp_path):
    Script(new_accelerator(), tmp_path).train(2)
    script = Script(new_accelerator(), tmp_path)
    script.train(2, value=2)
    script.accelerator.end_training()
    assert series(tmp_path, "x") == {1: 2, 2: 2}


def test_freed_models_are_let_go_and_new_ones_go_on_with_the_curve(accelerator, tmp_path):
    script = Script(accelerator, tmp_path, watch=True)
    script.train(2)
    weight = weakref.ref(script.model[0].weight)
    script.model = script.optimizer = None
    accelerator.free_memory()
    gc.collect()
    assert weight() is None
    Script(accelerator).train(2)
    accelerator.end_training()
    assert list(series(tmp_path, "grad/total")) == [2, 4]


def test_copies_and_pickles_hold_nothing_of_ours(accelerator, tmp_path):
    script = Script(accelerator, tmp_path)
    script.train(2)
    originals = accelerator, script.model, script.optimizer
    pickled = pickle.dumps(originals)
    assert b"rankmeter" not in pickled
    restored, model, optimizer = pickle.loads(pickled)
    train_step(restored, model, optimizer, samples(1))
    restored.log({"x": 100})
    train_step(restored, *copy.deepcopy(originals[1:]), samples(1))
    accelerator.end_training()
    assert series(tmp_path, "x") == {1: 1, 2: 1}


def test_copies_and_pickles_share_the_attachments_logger_until_the_end(accelerator, tmp_path):
    attachment = attach(accelerator, tmp_path, every=2.0)
    held = attachment, attachment.logger.meter("x", "sum")
    saved = pickle.dumps(held)
    copies = copy.deepcopy(held), pickle.loads(saved)
    model, optimizer, _ = prepare(accelerator)
    train_step(accelerator, model, optimizer, samples(1))
    for twin, meter in copies:
        twin.logger.write("x", 1)
        meter.write(10)
    accelerator.end_training()
    with pytest.warns(RuntimeWarning, match="put a new one in its place"):
        pickle.loads(saved)[1].write(100)
    assert series(tmp_path, "x") == {1: 22}


def test_an_evaluations_step_may_be_any_whole_number(accelerator, tmp_path):
    attach(accelerator, tmp_path)
    accelerator.log({"x": 1}, step=1e3)
    with pytest.warns(RuntimeWarning, match="must be a whole number, not 2000.5"):
        accelerator.log({"x": 2}, step=2000.5)
    accelerator.end_training()
    assert series(tmp_path, "x") == {1000: 1, 1001: 2}


def test_a_nan_can_be_made_to_raise(accelerator, tmp_path):
    script = Script(accelerator, tmp_path, on_nonfinite="raise")
    with pytest.raises(rankmeter.NonFiniteError, match="step 1"):
        script.train(6, value=math.nan)


def test_misuse_is_refused_at_once_and_changes_nothing(accelerator, tmp_path):
    with pytest.raises(TypeError, match="Accelerator first"):
        attach(tmp_path, accelerator)
    with pytest.raises(TypeError, match="evry"):
        attach(accelerator, tmp_path, evry=3)
    with pytest.raises(ValueError, match="every"):
        attach(accelerator, tmp_path, every=-1)
    assert "log" not in vars(accelerator)
