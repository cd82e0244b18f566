"""What `self.log` is given, and what the curves then show."""

import collections
import math

import lightning
import numpy as np
import pytest
import rankmeter
import readers
import torch
import torchmetrics
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import TensorBoardLogger
from pytest import approx
from python.frameworks.lightning_callback import rig
from python.frameworks.lightning_callback.rig import Model, blamed, fit, loader, names
from torch.utils.data import DataLoader

OURS = {"epoch", "grad/total", "lr", "time/data"}


class Talkative(Model):
    """Logs in every way that Lightning allows."""

    def __init__(self):
        super().__init__()
        self.seen, self.validated = torchmetrics.MeanMetric(), torchmetrics.SumMetric()
        self.extremes = torchmetrics.MetricCollection([torchmetrics.MaxMetric()], prefix="all/")

    def in_training(self, batch):
        first = batch[0, 0]
        self.log("both", first, on_epoch=True)
        self.log_dict({"a": first, "b/c": 3}, on_step=False, on_epoch=True)
        self.log("tokens", first, on_step=False, on_epoch=True, batch_size=first.long() + 1)
        for name, how in {"sum": sum, "min": "min", "max": torch.max, "avg": "avg"}.items():
            self.log(name, first - 3, on_epoch=True, reduce_fx=how)
        self.log("private", first, logger=False)
        self.seen(batch[:, 0])
        self.log("seen", self.seen, on_epoch=True)

    def in_evaluation(self, batch):
        self.log("highest", batch.max(), reduce_fx="max")
        if len(batch) == 4:
            self.log("unnumbered", batch.max(), add_dataloader_idx=False)
        self.validated.update(batch[:, 0])
        self.extremes.update(batch)
        self.log("validated", self.validated)

    def on_train_start(self):
        self.log("train_start", 1.0)

    def on_train_epoch_start(self):
        self.log("epoch_start", float(self.global_step))

    def on_before_optimizer_step(self, optimizer):
        self.log("before_step", float(self.global_step))

    def on_train_batch_end(self, *_):
        self.log("batch_end", float(self.global_step))

    def on_validation_epoch_end(self):
        self.log("val_end", float(self.global_step))
        self.log_dict(self.extremes)

    def on_train_epoch_end(self):
        self.log("epoch_end", float(self.global_step))


class Neighbour(lightning.Callback):
    def __init__(self, name):
        self.name = name

    def note(self, hook, trainer):
        self.log(f"{self.name}/{hook}", float(trainer.global_step))

    def on_train_start(self, trainer, _):
        self.note("start", trainer)

    def on_train_batch_end(self, trainer, *_):
        self.note("batch", trainer)

    def on_train_epoch_end(self, trainer, _):
        self.note("epoch", trainer)

    def on_validation_start(self, trainer, _):
        self.note("validation", trainer)


def test_the_curves_are_those_of_lightnings_own_logger_one_step_later(tmp_path):
    theirs = TensorBoardLogger(tmp_path, "theirs", "", default_hp_metric=False)
    callbacks = Neighbour("before"), rig.callback(tmp_path / "ours"), Neighbour("after")
    trainer = rig.trainer(*callbacks, logger=theirs, log_every_n_steps=1, max_epochs=2)
    trainer.fit(Talkative(), loader(11), [loader(5), loader(7, 4)])

    expected = readers.scalars(tmp_path / "theirs")
    assert len(expected) > 30
    expected["epoch"] = [(5, 0), (11, 1)]  # Ours has a point only at each epoch's end.
    for reader in "python", "rust":
        found = readers.scalars(tmp_path / "ours", reader)
        assert found.keys() == expected.keys() | OURS
        for tag, points in expected.items():
            assert dict(found[tag]) == approx({step + 1: value for step, value in points}), tag
            assert [step for step, _ in found[tag]] == sorted(dict(found[tag])), tag


def test_a_window_covers_every_step_weighted_by_its_batch(tmp_path):
    class Weighted(Model):
        def in_training(self, batch):
            self.log("inferred", batch[:, 0].mean())
            self.log("given", batch[:, 0].mean(), batch_size=1)
            self.log("count", float(len(batch)), reduce_fx="sum")

    run = fit(tmp_path, Weighted(), train=loader(10, 4), every=50)
    assert run.series("inferred") == approx({3: np.arange(10).mean()})
    assert run.series("given") == approx({3: np.mean([1.5, 5.5, 8.5])})
    assert run.series("count") == {3: 10}


@pytest.mark.parametrize("how, expected", [("mean", 5.2), ("sum", 26), ("min", 0), ("max", 10)])
@pytest.mark.parametrize("on_step", [False, True])
def test_an_epoch_leaves_out_a_nan_and_blames_its_step(tmp_path, how, expected, on_step):
    class Spoilt(Model):
        def in_training(self, batch):
            value = math.nan if self.global_step == 2 else batch[0, 0]
            self.log("x", value, on_step=on_step, on_epoch=True, reduce_fx=how)

    run = fit(tmp_path, Spoilt(), every=50)
    assert run.series("x_epoch" if on_step else "x") == approx({6: expected})
    assert blamed(run) == [("x_step" if on_step or how in ("min", "max") else "x", 3, 0)]


@pytest.mark.parametrize("how", ["mean", "sum", "min", "max"])
def test_an_epoch_without_a_finite_value_has_no_point(tmp_path, how):
    model = Model()
    options = {"on_step": False, "on_epoch": True, "reduce_fx": how}
    model.in_training = lambda _: model.log("x", math.inf, **options)
    assert fit(tmp_path, model, every=50).alerts[0]["step"] == 1
    assert readers.scalars(tmp_path).keys() == OURS | {"loss"}


def test_a_long_epoch_weighs_every_batch(tmp_path):
    values = np.sin(np.arange(80))
    weights = [2] * 70 + [1, 3, torch.tensor(5), torch.tensor(0)] + [3] * 6

    class Long(Model):
        def in_training(self, batch):
            value, weight = values[self.global_step], weights[self.global_step]
            for how in "mean", "min":
                self.log(how, value, on_step=False, on_epoch=True, reduce_fx=how, batch_size=weight)

    run = fit(tmp_path, Long(), train=loader(80, 1), every=50)
    assert run.series("mean") == approx({80: np.average(values, weights=list(map(int, weights)))})
    assert run.series("min") == approx({80: values.min()})


def test_an_epochs_value_has_no_point_before_the_epoch_ends(tmp_path):
    run = fit(tmp_path, Talkative(), every=2)
    assert list(run.series("a")) == list(run.series("min_epoch")) == [6]


def test_a_validations_values_for_each_batch_make_one_point(tmp_path):
    class Stepwise(Model):
        def in_evaluation(self, batch):
            self.log("x", batch[:, 0].mean(), on_step=True)

    run = fit(tmp_path, Stepwise(), val=loader(5))
    assert run.series("x_step") == run.series("x_epoch") == {6: 2}


@pytest.mark.parametrize("on_epoch", [False, True])
def test_a_name_that_the_stages_share_gives_a_curve_for_each(tmp_path, on_epoch):
    class Shared(Model):
        def in_training(self, batch):
            self.log("x", 1.0, on_step=not on_epoch, on_epoch=on_epoch)

        def in_evaluation(self, batch):
            self.log("x", batch[:, 0].mean())

        test_step = Model.validation_step

    trainer = rig.trainer(rig.callback(tmp_path, every=50))
    trainer.fit(Shared(), loader(), loader(5))
    trainer.save_checkpoint("a.ckpt")
    later = rig.trainer(rig.callback(tmp_path))
    later.test(Shared(), loader(7), ckpt_path="a.ckpt", verbose=False)
    points = readers.scalars(tmp_path)
    expected = {"x": 1, "val/x": 2, "test/x": 3, "val": 602, "test/val": 3}
    assert {tag: points[tag] for tag in expected} == {t: [(6, v)] for t, v in expected.items()}


def test_torchmetrics_are_computed_and_reset_as_often_as_without_us(tmp_path):
    calls = collections.Counter()

    class Counted(torchmetrics.SumMetric):
        def compute(self):
            calls["compute"] += 1
            return super().compute()

        def reset(self):
            calls["reset"] += 1
            super().reset()

    def count(*callbacks):
        calls.clear()
        model = Talkative()
        model.seen, model.validated = Counted(), Counted()
        rig.trainer(*callbacks, max_epochs=2).fit(model, loader(), loader())
        return dict(calls)

    assert count(rig.callback(tmp_path)) == count()


def test_monitors_decide_as_they_do_without_us(tmp_path):
    def train(folder, *ours):
        stop, keep = EarlyStopping("val", patience=1), ModelCheckpoint(folder, monitor="epoch_end")
        trainer = rig.trainer(*ours, stop, keep, max_epochs=5)
        trainer.fit(Talkative(), loader(), loader())
        return trainer.global_step, keep.best_model_score, trainer.callback_metrics

    assert train(tmp_path / "a", rig.callback(tmp_path)) == train(tmp_path / "b")
    assert rankmeter.read(tmp_path).series("val") == {6: 605.5, 12: 1205.5}


def test_the_modules_own_lr_and_epoch_take_the_place_of_ours(tmp_path):
    class Own(Model):
        def in_training(self, batch):
            self.log_dict({"lr": 7.0, "epoch": 8.0})

    run = fit(tmp_path, Own(), every=50)
    assert (run.series("lr"), run.series("epoch")) == ({6: 7}, {6: 8})


def test_a_meter_that_takes_no_weight_still_gets_its_values(tmp_path):
    class Late(Model):
        def on_train_batch_end(self, *_):
            self.log("lr", 7.0)  # By now ours has made it a `last`.

    assert fit(tmp_path, Late(), every=3).series("lr") == {3: 7, 6: 7}


def test_a_batch_without_tensors_counts_once(tmp_path):
    class Reader(Model):
        def training_step(self, batch, batch_idx):
            self.log("length", float(len(batch)))
            return self.loss(rig.rows(2))

    words = DataLoader(["a", "b", "c"], 2)
    assert fit(tmp_path, Reader(), train=words, every=50).series("length") == {2: 1.5}


def test_a_value_that_cannot_be_taken_is_one_warning(tmp_path):
    class Odd(Model):
        def in_training(self, batch):
            self.log("odd", 1.0, batch_size=-1)

    with pytest.warns(RuntimeWarning, match="rankmeter leaves out odd") as caught:
        run = fit(tmp_path, Odd())
    assert sum("rankmeter" in str(warning.message) for warning in caught) == 1
    assert names(run) == OURS | {"loss"}


@pytest.mark.needs(torch="2.10")  # Before, `item` is how a scalar on the CPU is read.
def test_we_read_no_tensor_back(tmp_path):
    def count(*callbacks):
        with rig.Reads() as reads:
            trainer = rig.trainer(*callbacks, accumulate_grad_batches=2)
            trainer.fit(Talkative(), loader(), loader(2))
        return reads.counts

    assert count(rig.callback(tmp_path, watch=True)) == count()
