"""What the frameworks' glue shares: one curve over many calls, and the check of versions."""

import math
import pickle
import sys
import types

import pytest
import rankmeter
import readers
import torch
from rankmeter._frameworks.trainer_log import TrainerLog
from rankmeter._frameworks.versions import require


def new_log(dir, **options):
    return TrainerLog(dir, {"every": 1, "console": False, **options})


def train(log, steps, **resume):
    log.open_training(steps[0] - 1, **resume)
    for step in steps:
        log.write("loss", step)
        log.end_step(step)
    log.close()


def evaluate(log, step, value):
    log.open_evaluation(step)
    log.write("score", value)
    log.end_validation()
    log.close()


def curve(dir, name):
    """The points on which our reader and both of TensorBoard's agree."""
    points = rankmeter.read(dir).series(name)
    for reader in readers.READERS:
        assert readers.scalars(dir, reader)[name] == list(points.items()), reader
    return points


@pytest.mark.parametrize("in_a_new_process", [False, True])
def test_a_second_training_from_zero_continues_the_curve(tmp_path, in_a_new_process):
    log = new_log(tmp_path)

    def handed_over():
        return pickle.loads(pickle.dumps(log)) if in_a_new_process else log

    evaluate(handed_over(), 0, 10)
    train(handed_over(), [1, 2])
    train(handed_over(), [1, 2])
    evaluate(handed_over(), 0, 20)
    assert curve(tmp_path, "loss") == {1: 1, 2: 2, 3: 1, 4: 2}
    assert curve(tmp_path, "score") == {0: 10, 4: 20}


def test_the_curve_also_goes_on_without_metrics_jsonl(tmp_path):
    log = new_log(tmp_path, jsonl=False)
    train(log, [1, 2])
    train(log, [1])
    assert readers.scalars(tmp_path)["loss"] == [(1, 1), (2, 2), (3, 1)]


def test_a_checkpoint_of_a_shifted_curve_resumes_on_it(tmp_path):
    log = new_log(tmp_path)
    train(log, [1, 2])
    train(log, [1, 2, 3])
    train(new_log(tmp_path), [2], offset=log.offset)
    assert rankmeter.read(tmp_path).series("loss") == {1: 1, 2: 2, 3: 1, 4: 2}


def test_a_job_that_only_evaluates_hides_nothing(tmp_path):
    train(new_log(tmp_path), [1, 2, 3, 4])
    train(new_log(tmp_path), [3], offset=0)
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"v":1,"step":9,"ti')
    evaluate(new_log(tmp_path), 0, 10)
    run = rankmeter.read(tmp_path)
    assert (run.series("loss"), run.series("score")) == ({1: 1, 2: 2, 3: 3}, {3: 10})


@pytest.mark.parametrize(("step", "resume"), [(0, {}), (2, {"offset": 0})])
def test_an_evaluation_before_training_in_a_used_folder_keeps_its_step(tmp_path, step, resume):
    train(new_log(tmp_path), [1, 2, 3, 4])
    log = new_log(tmp_path)
    evaluate(log, step, 10)
    train(log, [step + 1], **resume)
    run = rankmeter.read(tmp_path)
    assert list(run.series("loss")) == list(range(1, step + 2))
    assert run.series("score") == {step: 10}


def test_resume_step_serves_a_script_that_counts_from_zero_again(tmp_path):
    train(new_log(tmp_path), [1, 2, 3])
    train(new_log(tmp_path, resume_step=2), [1, 2])
    assert curve(tmp_path, "loss") == {1: 1, 2: 2, 3: 1, 4: 2}


def test_each_trial_is_a_run_of_its_own(tmp_path):
    log = new_log(tmp_path)
    for trial in "a", "b":
        train(log, [1, 2], subfolder=trial)
        assert rankmeter.read(tmp_path / trial).series("loss") == {1: 1, 2: 2}


def test_a_count_that_jumps_over_the_period_flushes(tmp_path):
    train(new_log(tmp_path, every=4), [1, 3, 5, 7, 9, 11])
    assert list(rankmeter.read(tmp_path).series("loss")) == [5, 9, 11]


def test_a_call_that_an_exception_ended_does_not_block_the_next(tmp_path):
    log = new_log(tmp_path)
    log.open_training(0)
    log.write("loss", math.nan)
    train(log, [1])
    run = rankmeter.read(tmp_path)
    assert (run.series("loss")[1], run.closed) == (1, True)


def test_an_evaluation_after_an_exception_leaves_the_alert_of_the_unfinished_step(tmp_path):
    log = new_log(tmp_path)
    log.open_training(0)
    log.end_step(1)
    log.write("loss", math.nan)
    evaluate(log, 1, 10)
    assert [alert["step"] for alert in rankmeter.read(tmp_path).alerts] == [2]


@pytest.mark.parametrize("watch", [False, True])
def test_the_gradient_norm_comes_alone_unless_the_model_is_watched(tmp_path, watch):
    model = torch.nn.Sequential(torch.nn.Linear(3, 2))
    optimizer = torch.optim.SGD([{"params": [p]} for p in model.parameters()], lr=0.5)
    log = new_log(tmp_path, watch=watch)
    log.open_training(0)
    log.observe(model)
    model(torch.arange(3.0)).square().sum().backward()
    log.gradients()
    log.learning_rates([optimizer])
    log.end_step(1)
    log.close()
    values = {name: points[0][1] for name, points in readers.scalars(tmp_path).items()}
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    assert values.pop("grad/total") == pytest.approx(norm.item())
    assert (values.pop("lr/0"), values.pop("lr/1")) == (0.5, 0.5)
    assert {"output/0", "grad/0.weight"} <= values.keys() if watch else not values
    assert not model[0]._forward_hooks


def test_a_value_that_cannot_be_taken_is_one_warning_and_a_declared_meter_stays(tmp_path):
    log = new_log(tmp_path)
    log.open_training(0)
    log.logger.meter("tokens", kind="sum")
    with pytest.warns(RuntimeWarning, match="leaves out odd") as caught:
        for _ in range(2):
            log.write("odd", torch.ones(1, dtype=torch.complex64))
            log.write("tokens", 2)
    log.end_step(1)
    log.close()
    assert (len(caught), rankmeter.read(tmp_path).series("tokens")) == (1, {1: 4})


def test_a_wrong_option_is_refused_at_once(tmp_path):
    with pytest.raises(TypeError, match="evry"):
        new_log(tmp_path, evry=1)


@pytest.mark.parametrize(
    ("version", "supported"),
    [("2.3.9", False), ("2.4.0rc1", True), ("2.10.0+cpu", True), ("3.0.0.dev0", False)],
)
def test_an_unsupported_version_names_the_range(monkeypatch, version, supported):
    package = types.SimpleNamespace(__version__=version, __spec__=object())
    monkeypatch.setitem(sys.modules, "trainer", package)
    if supported:
        assert require("trainer", extra="x", oldest="2.4", below="3") is package
    else:
        with pytest.raises(ImportError, match=r"trainer>=2\.4,<3, but .* is installed"):
            require("trainer", extra="x", oldest="2.4", below="3")


def test_a_missing_package_names_the_extra():
    with pytest.raises(ImportError, match=r'pip install "rankmeter\[x\]"'):
        require("no_such_trainer", extra="x", oldest="2.4", below="3")
