"""A small model to watch, and what its figures must be, computed unsharded and in float64."""

import collections
import copy
import math

import pytest
import torch
from torch import nn

WORDS, WIDTH = 11, 6  # Neither is a multiple of four ranks.


class NanGoingBack(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * math.nan


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.full((1,), 0.7))  # Most ranks get an empty shard of it.
        self.norm = nn.LayerNorm(WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 8), nn.Linear(8, WIDTH)
        self.fault = None  # The pass in which it makes a NaN.

    def forward(self, x):
        update = self.down(self.up(self.norm(x)).tanh())
        if self.fault == "forward":
            update = update * math.nan
        elif self.fault == "backward":
            update = NanGoingBack.apply(update)
        return x + self.gain * update


class Model(nn.Module):
    """The same on every rank. Its head is tied to its embedding."""

    WATCHED = ("embed", "layers.0", "layers.1", "layers.2", "head")

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.layers = nn.ModuleList(Block() for _ in range(3))
        self.head = nn.Linear(WIDTH, WORDS)
        self.head.weight = self.embed.weight

    def forward(self, words):
        x = self.embed(words)
        for layer in self.layers:
            x = layer(x)
        return self.head(x)


def batch(seed):
    return torch.randint(WORDS, (2, 4), generator=torch.Generator().manual_seed(seed))


def loss_of(model, words):
    logits = model(words)
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    return nn.functional.cross_entropy(logits.flatten(0, 1), words.roll(1, 1).flatten())


def norm(*tensors):
    dense = (tensor.detach().cpu().to_dense().to(torch.complex128) for tensor in tensors)
    return math.sqrt(sum(tensor.abs().square().sum().item() for tensor in dense))


def parameter_figures(model):
    """Of a plain model, as it stands."""
    parameters = dict(model.named_parameters())
    gradients = {key: p.grad for key, p in parameters.items() if p.grad is not None}
    figures = {f"weight/{key}": norm(parameter) for key, parameter in parameters.items()}
    figures |= {f"grad/{key}": norm(gradient) for key, gradient in gradients.items()}
    return figures | {"grad/total": norm(*gradients.values())}


def expected_figures(model, batches, ranks=1):
    """After a backward pass for each of the batches, which that many ranks share and average."""
    model, seen = copy.deepcopy(model).double(), collections.defaultdict(list)
    for name in model.WATCHED:

        def record(module, inputs, output, name=name):
            seen[f"output/{name}"].append(output.detach())
            if output.requires_grad:
                output.register_hook(seen[f"output_grad/{name}"].append)

        model.get_submodule(name).register_forward_hook(record)
    for words in batches:
        loss_of(model, words).backward()
    for parameter in model.parameters():
        if parameter.grad is not None:
            parameter.grad /= ranks
    rms = {name: torch.stack(all).square().mean().sqrt().item() for name, all in seen.items()}
    return rms | parameter_figures(model)


def figures_in(report, *groups):
    prefixes = tuple(f"{group}/" for group in groups or ("output", "output_grad", "grad", "weight"))
    readings = report.meters.items()
    return {k: x.value for k, x in readings if k.startswith(prefixes) and "/overflows" not in k}


def check_figures(report, expected, rel=1e-5):
    """The report has just these figures, of the groups such as `grad/` that they belong to."""
    found = figures_in(report, *{name.partition("/")[0] for name in expected})
    assert sorted(found) == sorted(expected), sorted(found.keys() ^ expected.keys())
    wrong = {k: (x, expected[k]) for k, x in found.items() if x != pytest.approx(expected[k], rel)}
    assert not wrong, wrong
    assert not report.alerts, report.alerts
