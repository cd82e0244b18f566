"""One callback, or one folder, over several calls of the Trainer."""

import copy
import gc
import pickle
import weakref

import optuna
import pytest
import rankmeter
import readers
import torch
from python.frameworks.transformers_trainer import rig

SAVING = {"save_strategy": "steps", "save_steps": 3, "eval_strategy": "steps", "eval_steps": 3}
resumes = pytest.mark.needs(torch="2.6")  # With an older one, transformers loads no optimizer.


def steps_drawn(dir, tag="train/loss"):
    """Both of TensorBoard's readers and ours must agree."""
    steps = list(rig.series(dir, tag))
    for reader in readers.READERS:
        assert [step for step, _ in readers.scalars(dir, reader)[tag]] == steps, reader
    return steps


@pytest.mark.parametrize("restore", [False, True])
@resumes
def test_a_resume_draws_the_curves_of_a_run_that_never_failed(dir, tmp_path, restore):
    options = {**SAVING, "max_steps": 9, "restore_callback_states_from_checkpoint": restore}
    options |= {"eval_on_start": True}
    whole = tmp_path / "whole"
    rig.trainer(whole, rig.callback(whole, every=2), **options).train()
    failing = rig.trainer(dir, rig.callback(dir, every=2), rig.fail_at("on_step_end", 6), **options)
    with pytest.raises(MemoryError):
        failing.train()
    trainer = rig.trainer(dir, callback := rig.callback(dir, every=2), **options)
    trainer.train(resume_from_checkpoint=True)

    assert callback in trainer.callback_handler.callbacks
    for reader in readers.READERS:
        curves, expected = readers.scalars(dir, reader), readers.scalars(whole, reader)
        for tag in "train/loss", "train/grad_norm", "train/learning_rate", "eval/loss":
            assert curves[tag] == expected[tag], (reader, tag)
    progress = rankmeter.read(dir).progress
    assert (progress["epoch"], progress["epoch_step"]) == (0, 9)


@resumes
def test_a_checkpoint_that_was_made_without_us_resumes_into_a_new_folder(dir):
    options = {**SAVING, "restore_callback_states_from_checkpoint": True, "eval_on_start": True}
    rig.trainer(dir, rig.on("on_log", lambda state: None), **options, max_steps=3).train()
    rig.trainer(dir, **options).train(resume_from_checkpoint=True)
    assert list(rig.series(dir, "train/loss")) == [4, 5, 6]
    assert list(rig.series(dir, "eval/loss")) == [3, 6]


@pytest.mark.parametrize("restore", [False, True])
@resumes
def test_training_again_continues_the_curves_and_so_does_its_checkpoint(dir, restore):
    options = {**SAVING, "restore_callback_states_from_checkpoint": restore, "max_steps": 4}
    options |= {"parts": {"model": None, "model_init": lambda: rig.Regression()}}
    trainer = rig.trainer(dir, rig.callback(dir, watch=True), **options)
    trainer.train()
    trainer.train()
    assert list(rig.series(dir, "output/first")) == [*range(1, 9)]
    rig.trainer(dir, **options).train(resume_from_checkpoint=f"{dir}.out/checkpoint-3")
    assert steps_drawn(dir) == [*range(1, 9)]
    losses = list(rig.series(dir, "train/loss").values())
    assert losses[:4] == losses[4:]


def test_a_script_that_only_evaluates_hides_nothing(dir):
    rig.trainer(dir).train()
    rig.trainer(dir).evaluate()
    assert steps_drawn(dir) == [*range(1, 7)]
    assert list(rig.series(dir, "eval/loss")) == [6]


def test_each_trial_of_a_search_is_a_run_of_its_own_even_if_it_is_pruned(dir):
    class SecondOnly(optuna.pruners.BasePruner):
        def prune(self, study, trial):
            return trial.number == 1

    parts = {"model": None, "model_init": lambda: rig.Regression()}
    trainer = rig.trainer(dir, parts=parts, eval_strategy="steps", eval_steps=3)
    rates = [0.1, 0.2, 0.3]
    trainer.hyperparameter_search(
        lambda trial: {"learning_rate": trial.suggest_float("rate", *[rates[trial.number]] * 2)},
        n_trials=3,
        backend="optuna",
        pruner=SecondOnly(),
    )
    runs = [rankmeter.read(dir / f"run-{number}") for number in range(3)]
    assert [list(run.series("eval/loss")) for run in runs] == [[3, 6], [3], [3, 6]]
    assert [(run.hparams["learning_rate"], run.hparams["rate"]) for run in runs] == [
        (rate, rate) for rate in rates
    ]
    assert all(run.closed for run in runs) and rig.wrapped(trainer) == []


def test_the_search_for_a_batch_size_leaves_one_curve_and_the_size_that_fitted(dir):
    class Cramped(rig.Trainer):
        def compute_loss(self, model, inputs, **kwargs):
            if len(inputs["x"]) > 2:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return super().compute_loss(model, inputs, **kwargs)

    options = {"auto_find_batch_size": True, "per_device_train_batch_size": 4}
    trainer = rig.trainer(dir, kind=Cramped, **options)
    trainer.train()
    assert steps_drawn(dir) == [*range(1, 7)]
    rig.check_figures(dir, trainer)
    assert rankmeter.read(dir).hparams["train_batch_size"] == 2


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
@pytest.mark.parametrize("event", ["on_step_begin", "on_evaluate", "on_save", "on_epoch_end"])
def test_an_exception_closes_the_log_and_restores_the_trainer(dir, event, error):
    options = {**SAVING, "gradient_accumulation_steps": 4}
    trainer = rig.trainer(dir, rig.callback(dir, every=50), rig.fail_at(event, 3, error), **options)
    with pytest.raises(error):
        trainer.train()
    assert rankmeter.read(dir).closed and rig.wrapped(trainer) == []
    assert list(rig.series(dir, "train/loss")) == list(rig.series(dir, "eval/loss")) == [3]


def test_an_exception_in_an_evaluation_closes_the_log(dir):
    trainer = rig.trainer(dir, parts={"compute_metrics": lambda prediction: 1 / 0})
    with pytest.raises(ZeroDivisionError):
        trainer.evaluate()
    assert rankmeter.read(dir).closed and rig.wrapped(trainer) == []


@pytest.mark.parametrize(
    ("event", "call"), [("on_train_begin", "train"), ("on_prediction_step", "evaluate")]
)
def test_an_exception_that_we_cannot_see_leaves_the_folder_to_the_next_callback(dir, event, call):
    failing = rig.trainer(dir, rig.callback(dir), rig.fail_at(event, 0))
    with pytest.raises(MemoryError):
        getattr(failing, call)()
    trainer = rig.trainer(dir)
    trainer.train()
    rig.check_figures(dir, trainer)
    assert rig.wrapped(failing) == []


def test_an_evaluation_is_drawn_after_an_interrupt_that_we_could_not_see(dir):
    interrupt = rig.fail_at("on_train_begin", 0, KeyboardInterrupt)
    trainer = rig.trainer(dir, rig.callback(dir), interrupt)
    with pytest.raises(KeyboardInterrupt):
        trainer.train()
    metrics = trainer.evaluate()
    assert rig.series(dir, "eval/loss") == {0: metrics["eval_loss"]}
    assert rankmeter.read(dir).closed and rig.wrapped(trainer) == []


def test_two_callbacks_share_a_trainer(dir, tmp_path):
    trainer = rig.trainer(dir, rig.callback(dir), rig.callback(tmp_path / "other"))
    trainer.train()
    rig.check_figures(dir, trainer)
    rig.check_figures(tmp_path / "other", trainer)
    assert rig.wrapped(trainer) == []


def test_a_callback_can_be_copied_at_any_time_and_the_copy_is_closed(dir):
    copies = []
    callback = rig.callback(dir)
    copying = rig.on("on_step_end", lambda state: copies.append(copy.deepcopy(callback)))
    rig.trainer(dir, callback, copying, max_steps=1).train()
    with pytest.raises(RuntimeError, match="open only while"):
        copies[0].logger.note("")
    rig.trainer(dir, pickle.loads(pickle.dumps(copies[0])), max_steps=1).train()
    assert list(rig.series(dir, "train/loss")) == [1, 2]


def test_a_callback_does_not_keep_its_last_model_in_memory(dir):
    trainer = rig.trainer(dir, callback := rig.callback(dir), max_steps=1)
    trainer.train()
    model = weakref.ref(trainer.model)
    del trainer
    gc.collect()
    assert model() is None, callback


def test_a_wrong_option_is_refused_at_once(dir):
    with pytest.raises(TypeError, match="evry"):
        rig.callback(dir, evry=3)
