"""A small model with random weights, faults to plant in it, and what to compare a watch with."""

import collections
import contextlib
import math

import pytest
import torch
from python.recording import quiet_logger
from rankmeter.torch import watch
from torch import nn
from torch.utils.checkpoint import checkpoint

WIDTH = 8
DRAWN = ["body.embed", "body.layers.0", "body.layers.1", "body.layers.2", "head"]


class _Backward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.save_for_backward(factor)
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.saved_tensors[0], None


class Faulty(nn.Module):
    """Its faults are buffers, so that planting one compiles nothing again."""

    def __init__(self):
        super().__init__()
        self.register_buffer("forward_fault", torch.ones(()))
        self.register_buffer("backward_fault", torch.ones(()))

    def spoil(self, x):
        return _Backward.apply(x * self.forward_fault, self.backward_fault)


@contextlib.contextmanager
def planted(module, phase, value=math.nan):
    getattr(module, f"{phase}_fault").fill_(value)
    yield
    getattr(module, f"{phase}_fault").fill_(1)


class Block(Faulty):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.linear = nn.Linear(WIDTH, WIDTH)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x, mask=None):
        h = self.spoil(self.linear(self.norm(x)))
        weights = h @ h.mT if mask is None else h @ h.mT + mask
        return x + self.dropout(weights.softmax(-1) @ h), mask


class Body(Faulty):
    def __init__(self, dropout, reentrant):
        super().__init__()
        self.embed = nn.Linear(3, WIDTH)
        self.layers = nn.ModuleList(Block(dropout) for _ in range(3))
        self.reentrant = reentrant

    def forward(self, x):
        x = skip = self.embed(x)
        mask = torch.full((x.shape[1], x.shape[1]), -math.inf, dtype=x.dtype).triu(1)
        for index, layer in enumerate(self.layers):
            if self.reentrant is None:
                x, _ = layer(x, mask=mask)
            else:
                x, _ = checkpoint(layer, x, mask, use_reentrant=self.reentrant)
            if index == 1:
                x = self.spoil(x)
        return x + skip  # So the first layer's input has three gradients to add.


class Model(Faulty):
    """`reentrant` is None for no checkpointing."""

    def __init__(self, dropout=0.0, reentrant=None):
        super().__init__()
        torch.manual_seed(0)
        self.body = Body(dropout, reentrant)
        self.head = nn.Linear(WIDTH, 5)

    def forward(self, x):
        return self.head(self.spoil(self.body(x)))


class Positive(Faulty):
    def forward(self, x):
        return self.spoil(x.exp())


class Masking(nn.Module):
    def forward(self, x):
        return x.new_full((x.shape[1], x.shape[1]), -math.inf).triu(1)


class Masked(nn.Module):
    """A module builds its mask. Each of its blocks makes a NaN of a −inf in its input."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(3, WIDTH), Positive(), nn.Identity())
        self.masking = Masking()
        self.layers = nn.ModuleList(Block() for _ in range(2))
        self.last = Positive()
        self.head = Head()

    def forward(self, x):
        x = self.embed(x)
        mask = self.masking(x)
        for layer in self.layers:
            x, _ = layer(x, mask)
        return self.head(self.last(x))


class Head(nn.Module):
    """It is not drawn, and makes the NaN before its child runs."""

    def __init__(self):
        super().__init__()
        self.parts = nn.ModuleList([nn.Linear(WIDTH, 2)])

    def forward(self, x):
        return self.parts[0](x - x.mean())


def check_negative_infinities(model, run, watched):
    """For a `Masked` model."""
    train(run)
    assert "output/masking" in watched.figures()
    for path, value in ("embed.1", -math.inf), ("last", -math.inf), ("layers.0", math.nan):
        with planted(model.get_submodule(path), "forward", value):
            train(run)
        assert watched.origin() == (path, "forward")


def batch(seed=1, length=4):
    return torch.randn(2, length, 3, generator=torch.Generator().manual_seed(seed))


def train(model, x=None):
    model(batch() if x is None else x).square().mean().backward()


class Watched:
    """A logger that watches a model."""

    def __init__(self, model, **options):
        self.log = quiet_logger()
        self.watch = watch(self.log, model, **options)
        self.step = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.log.close()

    def report(self):
        self.step += 1
        return self.log.flush(self.step).result()

    def figures(self):
        """The counts and values since the last report, which must have no alert."""
        report = self.report()
        assert not report.alerts
        return {name: (meter.count, meter.value) for name, meter in report.meters.items()}

    def origin(self):
        (alert,) = self.report().alerts
        return alert.module, alert.phase


def expected(model, paths, run=train):
    """What `figures` should give, by plain hooks in float64, for a model that is not watched."""
    seen = collections.defaultdict(list)

    def note(name, tensor):
        seen[name].append(tensor.detach().double().flatten().clone())

    def hook(path, output):
        output = output[0] if isinstance(output, tuple) else output
        note(f"output/{path}", output)
        if output.requires_grad:
            output.register_hook(lambda gradient: note(f"output_grad/{path}", gradient))

    with contextlib.ExitStack() as hooks:
        for path in paths:
            module = model.get_submodule(path)
            hooks.enter_context(module.register_forward_hook(lambda *a, p=path: hook(p, a[2])))
        run(model)
    values = {name: torch.cat(parts) for name, parts in seen.items()}
    return {name: (x.numel(), close_to(x.square().mean().sqrt())) for name, x in values.items()}


def close_to(value):
    return pytest.approx(float(value), rel=1e-5)


def check_origins(model, run, watched):
    """Plants a NaN in each place of a `Model` in turn."""
    places = {"": model, "body": model.body}
    places |= {f"body.layers.{i}": layer for i, layer in enumerate(model.body.layers)}
    for path, module in places.items():
        for phase in "forward", "backward":
            with planted(next(m for m in module.modules() if isinstance(m, Faulty)), phase):
                train(run)
            assert watched.origin() == (path, phase)
    train(run, batch() * math.nan)
    assert watched.origin() == ("input", "input")
    (run(batch()) * math.nan).square().mean().backward()
    assert watched.origin() == ("loss", "backward")


def trained_bits(model, run, dtype):
    """The bytes of the weights after a few steps."""
    torch.manual_seed(2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for seed in range(3):
        optimizer.zero_grad()
        train(run, batch(seed).to(dtype))
        optimizer.step()
    return [p.detach().view(torch.uint8).tolist() for p in model.parameters()]
