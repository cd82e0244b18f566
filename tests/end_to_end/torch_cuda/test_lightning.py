"""Lightning's trainer on a GPU."""

import math

import rankmeter
import torch
from pytest import approx
from python.frameworks.lightning_callback import rig


class Logging(rig.Model):
    def in_training(self, batch):
        first = batch[0, 0]
        self.log("weighted", first, on_epoch=True, batch_size=first.long() + 1)
        for how in "mean", "sum", "max":
            spoilt = torch.where(first == 4, math.nan, first)
            self.log(how, spoilt, on_step=False, on_epoch=True, reduce_fx=how)


def train(*callbacks, accelerator="cuda"):
    trainer = rig.trainer(*callbacks, accelerator=accelerator, devices=1, accumulate_grad_batches=2)
    trainer.fit(Logging(), rig.loader(), rig.loader(3))


def test_the_curves_and_alerts_are_those_of_the_cpu(tmp_path):
    for name in "cpu", "cuda":
        train(rig.callback(tmp_path / name, every=2), accelerator=name)
    expected, found = rankmeter.read(tmp_path / "cpu"), rankmeter.read(tmp_path / "cuda")
    assert rig.names(found) == rig.names(expected)
    for name in rig.names(expected) - {"time/data"}:
        assert found.series(name) == approx(expected.series(name), rel=1e-5, nan_ok=True), name
    assert rig.blamed(found) == [("mean", 2, 0), ("sum", 2, 0), ("max_step", 2, 0)]


def test_we_read_no_tensor_back(tmp_path):
    def count(*callbacks):
        with rig.Reads() as reads:
            train(*callbacks)
        return reads.counts

    assert count(rig.callback(tmp_path, watch=True)) == count()
