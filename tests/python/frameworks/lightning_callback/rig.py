"""A small module, its data and a quiet trainer."""

import collections

import lightning
import numpy as np
import rankmeter
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from rankmeter.lightning import RankmeterCallback
from torch.utils.data import DataLoader


def rows(count):
    """Row i starts with i, so that a batch tells which it holds."""
    return torch.stack([torch.arange(count).float(), torch.linspace(-1, 1, count)], dim=1)


def loader(count=12, batch_size=2):
    return DataLoader(rows(count), batch_size)


def norm(parameters):
    gradients = [p.grad.double().numpy().ravel() for p in parameters if p.grad is not None]
    return float(np.linalg.norm(np.concatenate(gradients)))


class Model(lightning.LightningModule):
    """Logs `loss` and `val`. A subclass logs more in `in_training` and `in_evaluation`."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.net = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.Linear(4, 1))
        self.losses = []

    def loss(self, batch):
        return self.net(batch / 10).square().mean()

    def training_step(self, batch, batch_idx):
        loss = self.loss(batch)
        self.losses.append(loss.detach())
        self.log("loss", loss)
        self.in_training(batch)
        return loss

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        self.log("val", batch[:, 0].mean() + 100 * self.global_step)
        self.in_evaluation(batch)

    def test_step(self, batch, batch_idx):
        self.log("test", batch[:, 0].mean())

    def predict_step(self, batch, batch_idx):
        return self.net(batch)

    def in_training(self, batch):
        pass

    def in_evaluation(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


class Reads(torch.overrides.TorchFunctionMode):
    """Counts the calls that would wait for a tensor's device."""

    WAITING = ("item", "cpu", "tolist", "numpy", "nonzero", "__bool__", "__float__", "__int__")

    def __init__(self):
        self.counts = collections.Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in self.WAITING:
            self.counts[function.__name__] += 1
        return function(*args, **kwargs or {})


def callback(dir, **options):
    return RankmeterCallback(dir, **{"every": 1, "console": False, **options})


def trainer(*callbacks, package=lightning, **options):
    quiet = {
        "accelerator": "cpu",
        "max_epochs": 1,
        "logger": False,
        "enable_checkpointing": any(isinstance(c, ModelCheckpoint) for c in callbacks),
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    return package.Trainer(callbacks=list(callbacks), **quiet | options)


def fit(dir, model, *, train=None, val=None, every=1, watch=False, callbacks=(), **options):
    """Trains on six batches of two rows, unless told otherwise, and reads the run."""
    ours = callback(dir, every=every, watch=watch)
    trainer(*callbacks, ours, **options).fit(model, loader() if train is None else train, val)
    return rankmeter.read(dir)


def names(run):
    return {point["name"] for point in run.points}


def blamed(run):
    return [(alert["meter"], alert["step"], alert["rank"]) for alert in run.alerts]
