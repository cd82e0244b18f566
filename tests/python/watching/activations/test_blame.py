"""Which module an alert names."""

import math
import types

import pytest
import torch
from python.versions import WRITES_IN_GRAPHS
from python.watching.activations.rig import (
    Faulty,
    Masked,
    Model,
    Watched,
    batch,
    check_negative_infinities,
    check_origins,
    planted,
    train,
)
from rankmeter.torch import watch
from torch import nn


@pytest.mark.parametrize("reentrant", [None, False, True])
def test_each_place_is_named_in_both_passes(reentrant):
    model = Model(reentrant=reentrant)
    with Watched(model) as watched:
        check_origins(model, model, watched)


def test_a_negative_infinity_is_its_makers_and_a_mask_is_no_ones():
    model = Masked()
    with Watched(model) as watched:
        check_negative_infinities(model, model, watched)


class Branch(Faulty):
    def forward(self, x):
        return self.spoil(x).sin()


class Fork(Faulty):
    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(3, 3)
        self.branches = nn.ModuleList(Branch() for _ in range(3))

    def forward(self, x):
        x = self.stem(x)
        return self.branches[0](x) + self.spoil(x) + self.branches[1](x) + self.branches[2](x)


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_siblings_that_share_an_input_are_told_apart_going_back(backend):
    model = Fork()
    run = torch.compile(model, backend=backend, fullgraph=WRITES_IN_GRAPHS) if backend else model
    with Watched(model) as watched:
        for path in "", "branches.0", "branches.1", "branches.2":
            with planted(model.get_submodule(path), "backward"):
                train(run)
            assert watched.origin() == (path, "backward")


class Taking(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3)

    def forward(self, mask=None, features=None):
        return self.layer(features["image"][0]) + mask.exp()


def test_a_nan_in_the_batch_is_found_in_keywords_and_dicts_and_a_mask_is_no_excuse():
    model, mask = Taking(), torch.full((3,), -math.inf)
    with Watched(model) as watched:
        model(mask=mask, features={"ids": torch.arange(3), "image": [batch() * math.nan]})
        assert watched.origin() == ("input", "input")
        model(mask=mask * math.nan, features={"image": [batch()]})
        assert watched.origin() == ("input", "input")
        model.layer.register_forward_hook(lambda _, __, output: output * math.nan)
        model(mask=mask, features={"image": [batch()]})
        assert watched.origin() == ("layer", "forward")


class Adding(Faulty):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(3, 3), nn.ReLU(inplace=True)

    def forward(self, x):
        x = self.first(x)
        x += self.spoil(x.exp())
        return self.second(x)


@pytest.mark.parametrize("phase", ["forward", "backward"])
@pytest.mark.parametrize("x", [batch(), batch()[0]], ids=["views", "no views"])
def test_a_change_in_place_between_two_modules_is_their_parents(phase, x):
    model = Adding()
    with Watched(model) as watched, planted(model, phase):
        train(model, x)
        assert watched.origin() == ("", phase)


class Spoiling(Faulty):
    def forward(self, x):
        return x.add_(self.spoil(x.exp()))


@pytest.mark.parametrize("phase", ["forward", "backward"])
def test_a_module_that_works_in_place_is_named(phase):
    model = nn.Sequential(nn.Linear(3, 3), Spoiling(), nn.Linear(3, 3))
    with Watched(model) as watched, planted(model[1], phase):
        train(model)
        assert watched.origin() == ("1", phase)


class Scoring(Faulty):
    """It returns a tensor that it also uses, as attention does its weights."""

    def forward(self, x):
        scores = x.sin()
        return self.spoil(scores).cos(), scores


class Outer(nn.Module):
    def __init__(self):
        super().__init__()
        self.scoring = Scoring()

    def forward(self, x):
        result, scores = self.scoring(x)
        return result + scores.pow(self.power)


def test_an_output_that_its_module_also_uses_has_two_suspects():
    model = Outer()
    with Watched(model) as watched:
        model.power = 2
        with planted(model.scoring, "backward"):
            train(model, batch().requires_grad_())
        assert watched.origin() == ("scoring", "backward")
        model.power = 0.5
        train(model, torch.zeros(3, requires_grad=True))
        assert watched.origin() == ("", "backward")


def test_a_parameter_that_is_an_input_gains_no_hooks_over_the_steps():
    model, query = nn.Sequential(Branch()), nn.Parameter(torch.ones(3))
    with Watched(model) as watched:
        for _ in range(2):
            with planted(model[0], "backward"):
                train(model, query)
            assert watched.origin() == ("0", "backward")
    assert not query._backward_hooks
    assert not torch.autograd.graph.get_gradient_edge(query).node.metadata


def test_an_overflow_under_a_scaler_is_no_alarm():
    model, scaler = Model(), torch.amp.GradScaler("cpu")
    with Watched(model, scaler=scaler) as watched:
        with planted(model.body.layers[1], "backward", math.inf):
            scaler.scale(model(batch()).sum()).backward()
        assert not watched.report().alerts


class Stem(Faulty):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(4, 3)
        self.linear = nn.Linear(3, 3)

    def forward(self, ids):
        return self.spoil(self.linear(self.words(ids)))


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_the_first_layer_is_named_going_back_though_its_input_needs_no_gradient(backend):
    model = nn.Sequential(Stem(), nn.Linear(3, 1))
    run = torch.compile(model, backend=backend, fullgraph=WRITES_IN_GRAPHS) if backend else model
    with Watched(model) as watched, planted(model[0], "backward"):
        train(run, torch.arange(4))
        assert watched.origin() == ("0", "backward")


def test_a_program_that_calls_the_parts_gives_them_their_input_and_their_gradient():
    model = Model()
    with Watched(model) as watched:
        model.head(model.body(batch() * math.nan))
        assert watched.origin() == ("input", "input")
        (model.head(model.body(batch())) * math.nan).sum().backward()
        assert watched.origin() == ("loss", "backward")
        check_origins(model, model, watched)


def test_a_nan_is_found_in_a_batch_that_is_a_plain_object():
    class Unpacking(nn.Sequential):
        def forward(self, data):
            return self[0](data.features)

    model = Unpacking(nn.Linear(3, 1))
    with Watched(model) as watched:
        model(types.SimpleNamespace(source="a.tar", features=batch() * math.nan))
        assert watched.origin() == ("input", "input")


def test_a_compiled_twin_lends_the_watched_model_no_graph():
    twin, model = Model(), Model()
    with Watched(model) as watched, planted(model.body.layers[1], "forward"):
        for each in twin, model:
            train(torch.compile(each, backend="eager", fullgraph=WRITES_IN_GRAPHS))
        assert watched.origin() == ("body.layers.1", "forward")
        watched.watch.remove()


def test_training_in_eval_mode_and_a_second_watch_of_the_same_names_are_warned_of():
    model = Model().eval()
    with Watched(model) as watched:
        train(model)
        with pytest.warns(RuntimeWarning, match=r"call model\.train\(\)"):
            watched.watch.gradients()
        watch(watched.log, Model(), name="other")
        with pytest.warns(RuntimeWarning, match="give each model a `name`"):
            watch(watched.log, Model())
