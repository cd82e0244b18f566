"""One run over several calls of the trainer, and what a call leaves behind."""

import copy
import inspect
import io
import math
import pickle
import signal

import lightning
import pytest
import pytorch_lightning
import rankmeter
import readers
import torch
from lightning.pytorch.callbacks import LearningRateFinder, ModelCheckpoint
from lightning.pytorch.tuner import Tuner
from pytest import approx
from python.frameworks.lightning_callback import rig
from python.frameworks.lightning_callback.rig import Model, blamed, fit, loader
from rankmeter.lightning import RankmeterCallback


def steps(dir, tag):
    """As both of TensorBoard's readers and ours draw them."""
    found = list(rankmeter.read(dir).series(tag))
    for reader in "python", "rust":
        assert [step for step, _ in readers.scalars(dir, reader)[tag]] == found, reader
    return found


class Epochs(Model):
    def in_training(self, batch):
        self.log("mean_step", self.global_step + 1.0, on_step=False, on_epoch=True)

    def on_train_epoch_end(self):
        self.log("end", torch.tensor(self.losses).mean())  # NaN, if it has seen no batch.


class Tunable(Model):
    lr, batch_size = 0.01, 2

    def train_dataloader(self):
        return loader(12, self.batch_size)

    def val_dataloader(self):
        return loader(2)


def test_the_package_pytorch_lightning_is_served_too(tmp_path):
    class Other(pytorch_lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = torch.nn.Linear(2, 1)

        def training_step(self, batch, batch_idx):
            self.log("x", batch[0, 0], on_epoch=True)
            return self.net(batch).mean()

        configure_optimizers = Model.configure_optimizers

    ours = rig.callback(tmp_path, every=3)
    assert isinstance(ours, lightning.Callback) and isinstance(ours, pytorch_lightning.Callback)
    rig.trainer(ours, package=pytorch_lightning).fit(Other(), loader())
    run = rankmeter.read(tmp_path)
    assert (run.series("x_step"), run.series("x_epoch")) == ({3: 2, 6: 8}, {6: 5})


def test_an_unsupported_version_is_an_error_that_names_the_range(tmp_path, monkeypatch):
    monkeypatch.setattr(lightning, "__version__", "2.4.0")
    with pytest.raises(ImportError, match=r"lightning>=2\.5,<3, but 2\.4\.0"):
        fit(tmp_path, Model())


def test_a_wrong_option_is_refused_at_once():
    with pytest.raises(TypeError, match="evry"):
        RankmeterCallback("runs/a", evry=5)


def test_a_config_finds_each_option_in_the_signature_and_may_pass_every_default(tmp_path):
    """As `LightningCLI` does."""
    call = inspect.signature(RankmeterCallback).bind(tmp_path, console=False)
    call.apply_defaults()
    assert call.arguments.keys() == {"watch", *inspect.signature(rankmeter.Logger).parameters}
    rig.trainer(RankmeterCallback(**call.arguments)).fit(Model(), loader())
    assert rankmeter.read(tmp_path).progress["total_steps"] == 6


def test_repeated_calls_draw_one_curve(tmp_path):
    ours, model = rig.callback(tmp_path, every=3), Model()
    trainer = rig.trainer(ours)
    trainer.validate(model, loader(3), verbose=False)
    trainer.fit(model, loader(), loader(3))
    trainer.test(model, loader(3), verbose=False)
    trainer.predict(model, loader(3))
    trainer.fit_loop.max_epochs = 2
    trainer.fit(model, loader(), loader(3))
    again = rig.trainer(ours)  # It counts from 0.
    again.fit(model, loader(), loader(3))
    again.test(model, loader(5), verbose=False)
    assert steps(tmp_path, "loss") == [3, 6, 9, 12, 15, 18]
    assert steps(tmp_path, "val") == [0, 6, 12, 18]
    assert rankmeter.read(tmp_path).series("test") == {6: 1, 18: 2}

    again.save_checkpoint("a.ckpt")
    rig.trainer(rig.callback(tmp_path, every=3), max_epochs=2).fit(
        Model(), loader(), ckpt_path="a.ckpt"
    )
    assert steps(tmp_path, "loss") == [3, 6, 9, 12, 15, 18, 21, 24]


@pytest.mark.parametrize(
    "when, saved",
    [
        ({"every_n_train_steps": 2}, 8),
        ({"every_n_train_steps": 2}, 6),
        ({"save_on_train_epoch_end": True}, 6),
        ({"save_on_train_epoch_end": False}, 6),
    ],
    ids=["mid-epoch", "last batch", "epoch's end", "validation's end"],
)
def test_a_resume_draws_one_clean_curve(tmp_path, when, saved):
    keep = ModelCheckpoint("kept", "{step}", save_top_k=-1, **when)
    fit(tmp_path, Epochs(), val=loader(3), every=2, callbacks=[keep], max_epochs=2)
    trainer = rig.trainer(rig.callback(tmp_path, every=2), max_epochs=3)
    trainer.fit(Epochs(), loader(), loader(3), ckpt_path=f"kept/step={saved}.ckpt")

    last = trainer.global_step
    assert steps(tmp_path, "loss") == list(range(2, last + 1, 2))
    for tag in "val", "end", "mean_step":
        assert steps(tmp_path, tag) == list(range(6, last + 1, 6))
    assert rankmeter.read(tmp_path).alerts == []
    # As in Lightning, an epoch's value covers the batches since the resume.
    assert rankmeter.read(tmp_path).series("mean_step")[12] == (saved + 1 + 12) / 2


def test_a_checkpoint_is_evaluated_at_its_own_step(tmp_path):
    model = Model()
    fit(tmp_path / "training", model)
    model.trainer.save_checkpoint("a.ckpt")
    trainer = rig.trainer(Early(), rig.callback(tmp_path / "test"))
    trainer.test(Model(), loader(3), ckpt_path="a.ckpt", verbose=False)
    assert readers.scalars(tmp_path / "test") == {"test": [(6, 1)], "early": [(6, 7)]}


class Early(lightning.Callback):
    def on_test_start(self, *_):
        self.log("early", 7.0)


def test_the_tuners_trials_are_left_out(tmp_path):
    model, trainer = Tunable(), rig.trainer(rig.callback(tmp_path / "run"))
    Tuner(trainer).lr_find(model, num_training=3, update_attr=False)
    Tuner(trainer).scale_batch_size(model, max_trials=1, steps_per_trial=1)
    assert not (tmp_path / "run").exists()
    model.batch_size, model.losses = 2, []
    trainer.fit(model)
    expected = dict(enumerate(map(float, model.losses), 1))
    assert rankmeter.read(tmp_path / "run").series("loss") == approx(expected)


def test_a_finders_checkpoint_is_no_resume(tmp_path):
    ours = rig.callback(tmp_path)
    rig.trainer(ours).fit(Tunable())
    model = Tunable()
    trainer = rig.trainer(LearningRateFinder(num_training_steps=3, update_attr=False), ours)
    trainer.fit(model)
    steps = trainer.global_step  # In Lightning 2.5 the finder uses up some of the epoch's batches.
    found = rankmeter.read(tmp_path).series("loss")
    assert list(found) == list(range(1, 7 + steps))
    assert found[7] == approx(float(model.losses[-steps]))


def test_a_fast_dev_run_leaves_the_folder_alone(tmp_path):
    rig.trainer(rig.callback(tmp_path), fast_dev_run=True).fit(Model(), loader(), loader())
    assert list(tmp_path.iterdir()) == []


class Copier(lightning.Callback):
    def on_train_batch_end(self, trainer, module, *_):
        torch.save(module, io.BytesIO())
        for duplicate in copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing)):
            assert duplicate(module).net(rig.rows(2) * math.nan).isnan().all()
            twin = duplicate(trainer)  # A module may hold it, through a data module.
            assert inspect.ismethod(twin._logger_connector.on_batch_end)
            with pytest.raises(RuntimeError, match="open only"):
                _ = twin.callbacks[0].logger


def test_the_module_and_the_trainer_can_be_copied_and_saved_in_training(tmp_path):
    rig.trainer(rig.callback(tmp_path, watch=True), Copier()).fit(Model(), loader())
    assert rankmeter.read(tmp_path).alerts == []


def test_two_callbacks_both_log_and_leave_the_trainer_as_it_was(tmp_path):
    trainer = rig.trainer(rig.callback(tmp_path / "a"), rig.callback(tmp_path / "b"))
    loop = trainer.fit_loop.epoch_loop
    tapped = loop, loop._results, loop.val_loop._results, trainer._logger_connector
    trainer.fit(Model(), loader(), loader())
    a, b = (rankmeter.read(tmp_path / name) for name in "ab")
    assert a.series("loss") == b.series("loss")
    assert not any(hasattr(type(owner), name) for owner in tapped for name in vars(owner))


def test_the_logger_takes_meters_and_notes(tmp_path):
    ours = rig.callback(tmp_path, every=50)

    class Noting(Model):
        def on_train_start(self):
            ours.logger.meter("loss", each_step=True)
            ours.logger.meter("grad/total", kind="norm", each_step=True)

        def in_training(self, batch):
            ours.logger.note(f"row {batch[0, 0]:.0f}")
            self.log("x", math.nan if self.global_step == 2 else 0.0)

    rig.trainer(ours).fit(Noting(), loader())
    run = rankmeter.read(tmp_path)
    assert list(run.series("loss")) == list(run.series("grad/total")) == [1, 2, 3, 4, 5, 6]
    assert run.alerts[0]["note"] == "row 4"


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_exception_closes_the_log_with_the_nan_of_its_step(tmp_path, error):
    class Failing(Model):
        def in_training(self, batch):
            if batch[0, 0] == 8:
                self.log("x", math.nan)
                raise error

    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises((error, SystemExit)):
        fit(tmp_path, Failing(), every=50, accumulate_grad_batches=2)
    signal.signal(signal.SIGINT, handler)  # Lightning ignores it from now on.
    run = rankmeter.read(tmp_path)
    assert run.closed
    assert blamed(run) == [("x", 3, 0)]


def test_a_sigterm_keeps_the_last_window(tmp_path):
    model = Model()
    model.in_training = lambda batch: batch[0, 0] == 4 and signal.raise_signal(signal.SIGTERM)
    with pytest.raises(SystemExit):
        fit(tmp_path, model, every=50)
    run = rankmeter.read(tmp_path)
    assert run.closed
    assert run.series("loss") == approx({3: float(sum(model.losses)) / 3})


def test_on_nonfinite_can_end_the_training(tmp_path):
    model = Model()
    model.in_training = lambda batch: model.log("x", math.nan)
    trainer = rig.trainer(rig.callback(tmp_path, on_nonfinite="raise"))
    with pytest.raises(rankmeter.NonFiniteError):
        trainer.fit(model, loader())
    assert trainer.global_step == 2
