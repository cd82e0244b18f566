"""The parts of an Accelerate script, for the tests of one rank and of two."""

import numpy as np
import rankmeter
import rankmeter.accelerate
import torch
from torch import nn
from torch.utils.data import DataLoader


def attach(accelerator, dir, **options):
    return rankmeter.accelerate.attach(
        accelerator, dir, **{"every": 2, "console": False, **options}
    )


def network(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))


def samples(count):
    return torch.randn(count, 3, generator=torch.Generator().manual_seed(1))


def prepare(accelerator, batches=6, optimizer=torch.optim.SGD):
    """A model, its optimizer, and a loader that gives each rank so many batches of 2."""
    model = network()
    loader = DataLoader(samples(2 * batches * accelerator.num_processes), batch_size=2)
    return accelerator.prepare(model, optimizer(model.parameters(), lr=0.1), loader)


def loss_of(model, batch):
    return model(batch).square().mean()


def train_step(accelerator, model, optimizer, batch):
    loss = loss_of(model, batch)
    accelerator.backward(loss)
    optimizer.step()
    optimizer.zero_grad()
    return loss


def validate(model, batches):
    model.eval()
    with torch.no_grad():
        for batch in batches:
            model(batch)
    model.train()


def gradient_norm(model):
    gradients = [p.grad.cpu().double().numpy().ravel() for p in model.parameters()]
    return np.linalg.norm(np.concatenate(gradients))


def series(dir, name):
    return rankmeter.read(dir).series(name)


def alerts(dir):
    return [(a["meter"], a["step"], a["rank"]) for a in rankmeter.read(dir).alerts]
