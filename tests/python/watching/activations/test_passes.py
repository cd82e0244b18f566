"""Which calls are part of training."""

import contextlib
import math
import threading

import pytest
import torch
from python.watching.activations.rig import DRAWN, Model, Watched, batch, expected, train
from torch import nn


@pytest.mark.parametrize("reentrant", [None, False, True])
def test_evaluation_enters_no_meter_and_raises_no_alarm(reentrant):
    model = Model(reentrant=reentrant).eval()
    with Watched(model) as watched:
        train(model, batch() * math.nan)
        train(model.body, batch() * math.nan)
        assert watched.figures() == {}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_nor_does_a_pass_without_gradients_in_training_mode(mode):
    model = Model()
    model.body.embed.requires_grad_(False)
    with Watched(model) as watched:
        with mode():
            model(batch())
            model.body(batch())
        assert watched.figures() == {}
        train(model)
        assert watched.figures() == expected(model, DRAWN)


class Probing(nn.Module):
    def __init__(self, mode):
        super().__init__()
        self.mode = mode
        self.frozen = nn.Linear(3, 3).requires_grad_(False).eval()
        self.head = nn.Linear(3, 3)

    def forward(self, x):
        return self.training_step(x)

    def training_step(self, x):
        with self.mode():
            x = self.frozen(x)
        return self.head(x.clone())


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.no_grad, torch.inference_mode])
def test_a_frozen_part_of_a_training_pass_counts(mode):
    model = Probing(mode)
    with Watched(model) as watched:
        train(model)
        assert watched.figures() == expected(model, ["frozen", "head"])


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.no_grad])
def test_so_it_does_where_the_program_calls_another_method(mode):
    model = Probing(mode)
    with Watched(model) as watched:
        train(model.training_step)
        figures = watched.figures()
        model.eval()
        train(model.training_step)
        assert watched.figures() == {}
    assert figures == expected(model, ["frozen", "head"])


def test_one_part_in_training_mode_makes_a_training_pass():
    model = Model().eval()
    model.head.train()
    with Watched(model) as watched:
        train(model)
        assert watched.figures() == expected(model, DRAWN)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointed_parts_count_once_where_no_watched_module_calls_them(reentrant):
    model = Model(reentrant=reentrant)
    with Watched(model) as watched:
        train(lambda x: model.head(model.body.forward(x)))
        assert watched.figures() == expected(Model(), DRAWN)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_interrupted_evaluation_does_not_hide_the_next_pass(error):
    def fail(*_):
        raise error

    model = Model()
    with Watched(model) as watched:
        hook = model.body.layers[1].norm.register_forward_hook(fail)
        with hook, torch.no_grad(), pytest.raises(error):
            model(batch())
        train(model)
        assert watched.figures() == expected(model, DRAWN)


def test_an_evaluation_on_another_thread_stays_apart():
    def evaluate(*_):
        if torch.is_grad_enabled():
            thread = threading.Thread(target=torch.no_grad()(model), args=[batch()])
            thread.start()
            thread.join()

    model = Model()
    model.body.layers[1].norm.register_forward_hook(evaluate)
    with Watched(model) as watched:
        train(model)
        assert watched.figures() == expected(Model(), DRAWN)
