"""`output/` and `output_grad/` in eager mode, against plain hooks."""

import collections
import dataclasses
import math

import pytest
import torch
from python.watching.activations.rig import (
    DRAWN,
    Model,
    Watched,
    batch,
    close_to,
    expected,
    train,
)
from rankmeter import _core
from torch import nn
from torch.utils.checkpoint import checkpoint

from python import selective


def check(model, paths=DRAWN, run=train, reference=None):
    wanted = expected(reference or model, paths, run)
    with Watched(model) as watched:
        run(model)
        assert watched.figures() == wanted


def accumulate(model):
    train(model, batch(1))
    train(model, batch(2, length=7))


def twice_back(model):
    loss = model(batch()).square().mean()
    loss.backward(retain_graph=True)
    (3 * loss).backward()


def in_autocast(model):
    with torch.autocast("cpu", torch.bfloat16):
        train(model)


def with_penalty(model):
    x = batch().requires_grad_()
    (gradient,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
    gradient.square().sum().backward()


@pytest.mark.parametrize("run", [train, accumulate, twice_back, in_autocast, with_penalty])
def test_figures_equal_those_of_plain_hooks(run):
    check(Model(), run=run)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_other_types(dtype):
    check(Model().to(dtype), run=lambda model: train(model, batch().to(dtype)))


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("run", [train, twice_back])
def test_a_checkpointed_layer_counts_once(reentrant, run):
    check(Model(reentrant=reentrant), run=run, reference=Model())


@pytest.mark.parametrize(
    "how", ["reentrant", "plain", pytest.param("selective", marks=pytest.mark.needs(torch="2.5"))]
)
def test_a_model_inside_a_checkpoint_counts_once(how):
    options = {"use_reentrant": how == "reentrant"}
    if how == "selective":
        options["context_fn"] = selective.contexts("MUST_SAVE")
    model = Model(reentrant=False if how != "selective" else None)
    with Watched(model) as watched:
        train(lambda x: checkpoint(model, x.requires_grad_(), **options))
        assert watched.figures() == expected(Model(), DRAWN)


@pytest.mark.parametrize("x", [batch(), batch()[0]], ids=["views", "no views"])
def test_an_output_that_is_changed_in_place_keeps_its_figures(x):
    def make(inplace):
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(3, 6), nn.ReLU(inplace), nn.Linear(6, 2), nn.SiLU(inplace))

    check(make(True), "0123", lambda model: train(model, x), reference=make(False))


def test_integer_inputs_and_frozen_layers():
    model = nn.Sequential(nn.Embedding(9, 3).requires_grad_(False), nn.Linear(3, 3), nn.Identity())
    check(model, "012", lambda model: train(model, torch.arange(8).view(2, 4)))


@dataclasses.dataclass
class Result:
    first: torch.Tensor
    rest: object


class Cache:
    def __init__(self):
        self.keys = torch.full((2,), math.nan)


Pair = collections.namedtuple("Pair", "first second")


class Packing(nn.Module):
    def __init__(self, pack):
        super().__init__()
        self.pack = pack
        self.offset = 1

    def forward(self, x, bias):
        self.made = x * 2, x[0] + self.offset
        return self.pack(*self.made, bias)


@pytest.mark.parametrize(
    "pack",
    [
        lambda a, b, bias: (a, None, b, bias, a),
        lambda a, b, bias: [[a], {"b": Pair(b, bias)}, torch.arange(3), "text", Cache()],
        lambda a, b, bias: {"mask": bias, "a": a, 0: b, "past_key_values": (Cache().keys,)},
        lambda a, b, bias: Result(a, collections.UserDict(b=b, bias=bias)),
    ],
)
def test_the_first_tensor_gives_the_figures_and_all_that_the_module_made_are_checked(pack):
    model = nn.ModuleDict({"part": Packing(pack)})
    with Watched(model) as watched:
        model.part(batch().requires_grad_(), bias=torch.full((4,), 100.0, requires_grad=True))
        first, second = model.part.made
        (3 * first.sum() + second.sum()).backward()
        assert watched.figures() == {
            "output/part": (first.numel(), close_to(first.detach().square().mean().sqrt())),
            "output_grad/part": (first.numel(), 3),
        }
        model.part(batch().requires_grad_(), bias=torch.ones(4))
        (model.part.made[1] * math.nan).sum().backward()
        assert watched.origin() == ("loss", "backward")
        model.part.offset = math.nan
        model.part(batch(), bias=torch.ones(4))
        assert watched.origin() == ("part", "forward")


class Applying(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.filterwarnings("error:rankmeter", "ignore:.*prototype", "ignore:.*beta")
@pytest.mark.parametrize(
    ("function", "figures"),
    [
        (lambda x: x.to_sparse(), (3, 2)),
        (lambda x: torch.complex(x, -x), (6, 2)),
        (lambda x: x.to(torch.float8_e4m3fn), (3, 2)),
        (lambda x: x.expand(2, 3).t(), (6, 2)),
        (lambda x: torch.nested.as_nested_tensor([x, x[:1]], layout=torch.jagged), (4, 2)),
        (lambda x: torch.nested.as_nested_tensor([x, x[:1]]), (4, 2)),
        (lambda x: x.to("meta"), None),
        (lambda x: x[:0], None),
        (lambda x: x.long(), None),
    ],
)
def test_unusual_tensors_are_read_or_left_out(function, figures):
    model = nn.Sequential(Applying(function), Applying(lambda x: None))
    with Watched(model) as watched:
        model(torch.full((3,), 2.0, requires_grad=True))
        assert watched.figures().get("output/0") == figures


def test_what_cannot_be_handled_gives_a_warning_and_training_goes_on():
    class Closed(dict):
        def items(self):
            raise NotImplementedError

    model = nn.Sequential(Applying(lambda x: Closed(x=x)), Applying(lambda d: d["x"] * 2))
    with Watched(model) as watched:
        with pytest.warns(UserWarning, match="cannot watch an activation: NotImplementedError"):
            model(torch.ones(3))
        assert watched.figures() == {"output/1": (3, 2)}


def test_gradients_are_unscaled():
    model, scaler = Model(), torch.amp.GradScaler("cpu", init_scale=1024)
    with Watched(model, scaler=scaler) as watched:
        scaler.scale(model(batch()).square().mean()).backward()
        assert watched.figures() == expected(Model(), DRAWN)


def test_an_output_that_was_checked_is_not_read_as_the_next_input(monkeypatch):
    reads, probe = [], _core.ModelWatch.probe

    def spy(self, module, side, tensors, *rest):
        reads.extend([side for tensor in tensors if tensor.numel()])
        probe(self, module, side, tensors, *rest)

    monkeypatch.setattr(_core.ModelWatch, "probe", spy)
    model = nn.Sequential(nn.Embedding(9, 3), nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 9)))
    with Watched(model):
        model(torch.arange(8).view(2, 4))
    assert reads == [1, 1, 1]
