"""Gradients and weights, in one process."""

import gc
import math
import weakref

import pytest
import torch
from python.recording import quiet_logger
from python.watched import (
    Model,
    batch,
    check_figures,
    expected_figures,
    figures_in,
    loss_of,
    norm,
    parameter_figures,
)
from rankmeter.torch import watch
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.testing._internal.two_tensor import TwoTensor


@pytest.fixture
def log():
    with quiet_logger() as logger:
        yield logger


def report_of(log, watcher, step=1):
    watcher.gradients(step)
    return log.flush(step).result()


def test_figures_of_accumulated_gradients_equal_float64_and_tied_weights_count_once(log):
    model, batches = Model(), [batch(0), batch(1), batch(2)]
    expected = expected_figures(model, batches)
    watcher = watch(log, model)
    for words in batches:
        loss_of(model, words).backward()
    check_figures(report_of(log, watcher), expected)
    assert "weight/embed.weight" in expected and "weight/head.weight" not in expected


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_norms_are_summed_wider_than_the_parameters_type(log, dtype):
    model = nn.Linear(300, 300, dtype=dtype)
    for parameter in model.parameters():
        parameter.grad = torch.rand_like(parameter) * 60_000
    check_figures(report_of(log, watch(log, model)), parameter_figures(model), rel=1e-6)


def test_the_total_is_written_at_each_call_and_the_rest_where_a_window_ends():
    model, totals, reports = Model(), [], []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with quiet_logger(every=3) as log:
        watcher = watch(log, model)
        for step in range(1, 7):
            optimizer.zero_grad()
            loss_of(model, batch(step)).backward()
            watcher.gradients()
            figures = parameter_figures(model)
            totals.append(figures["grad/total"])
            optimizer.step()
            if flush := log.step(step):
                total = math.sqrt(sum(x * x for x in totals[-3:]) / 3)
                reports.append((flush.result(), figures | {"grad/total": total}))
    assert len(reports) == 2
    for report, expected in reports:
        check_figures(report, expected)


def test_a_name_sets_two_models_apart(log):
    models = {"gen": nn.Linear(2, 3, bias=False), "critic": nn.Linear(3, 1, bias=False)}
    watchers = [watch(log, model, name=name) for name, model in models.items()]
    models["critic"](models["gen"](torch.ones(2))).backward()
    for watcher in watchers:
        watcher.gradients()
    expected = {}
    for name, model in models.items():
        expected[f"grad/total/{name}"] = expected[f"grad/{name}.weight"] = norm(model.weight.grad)
        expected[f"weight/{name}.weight"] = norm(model.weight)
    check_figures(log.flush(1).result(), expected)


@pytest.mark.parametrize("watched_first", [True, False])
def test_names_do_not_change_with_checkpointing_or_compiling(log, watched_first):
    model = Model()
    expected = expected_figures(model, [batch(0)])
    watcher = watch(log, model) if watched_first else None
    model.layers[0] = checkpoint_wrapper(model.layers[0])
    model.layers[1] = torch.compile(model.layers[1], backend="eager")
    model = nn.DataParallel(model)
    watcher = watcher or watch(log, model)
    loss_of(model, batch(0)).backward()
    check_figures(report_of(log, watcher), expected)


def test_gradients_may_be_called_from_a_compiled_function(log):
    model = nn.Linear(3, 2)
    model(torch.ones(3)).sum().backward()
    watcher = watch(log, model)

    @torch.compile(backend="eager")
    def finish_step(x):
        watcher.gradients()
        return x + 1

    for step in 1, 2:
        finish_step(torch.ones(()))
        check_figures(log.flush(step).result(), parameter_figures(model))


def test_frozen_and_unused_parameters_have_a_weight_and_no_gradient(log):
    model = Model()
    model.layers[1].requires_grad_(False)
    model.unused = nn.Parameter(torch.ones(4))
    watcher = watch(log, model)
    loss_of(model, batch(0)).backward()
    expected = parameter_figures(model)
    check_figures(report_of(log, watcher), expected)
    assert expected["weight/unused"] == 2 and "grad/layers.1.gain" not in expected


def test_sparse_and_complex_gradients_count_as_their_dense_magnitudes(log):
    model = nn.ModuleList([nn.Embedding(5, 3, sparse=True), nn.Linear(3, 2, dtype=torch.cfloat)])
    watcher = watch(log, model)
    for step in 1, 2:
        repeated = model[0](torch.tensor([1, 1, 4]))
        model[1](repeated * (1 + 2j)).abs().sum().backward()
        check_figures(report_of(log, watcher, step), parameter_figures(model))
    assert not model[0].weight.grad.is_coalesced()


def test_parameters_without_real_values_are_left_out_until_they_have_some(log):
    model = nn.ModuleDict({"lazy": nn.LazyLinear(2), "meta": nn.Linear(2, 2, device="meta")})
    model.codes = nn.Parameter(torch.ones(3, dtype=torch.int8), requires_grad=False)
    watcher = watch(log, model)
    assert figures_in(report_of(log, watcher)) == {}
    model["lazy"](torch.ones(3)).sum().backward()
    expected = parameter_figures(nn.ModuleDict({"lazy": model["lazy"]}))
    check_figures(report_of(log, watcher, 2), expected)


def test_the_figures_follow_a_model_that_changes(log):
    model = Model()
    watcher = watch(log, model)
    changes = [
        lambda: None,
        lambda: setattr(model.layers[0], "gain", nn.Parameter(torch.ones(1))),
        lambda: setattr(model.layers[1], "up", nn.Sequential(nn.Linear(6, 2), nn.Linear(2, 8))),
        lambda: nn.utils.parametrizations.weight_norm(model.layers[2].down),
        lambda: model.layers.append(nn.Linear(6, 6)),
        lambda: setattr(model.head, "bias", None),
        lambda: model.double(),
    ]
    for step, change in enumerate(changes, 1):
        change()
        model.zero_grad()
        loss_of(model, batch(step)).backward()
        check_figures(report_of(log, watcher, step), parameter_figures(model))


def test_a_bad_gradient_or_weight_is_named(log):
    model = Model()
    watcher = watch(log, model)
    loss_of(model, batch(0)).backward()
    model.layers[1].up.bias.grad[3] = math.inf
    (alert,) = report_of(log, watcher).alerts
    assert (alert.module, alert.phase) == ("layers.1.up.bias", "gradient")
    model.zero_grad()
    model.layers[2].gain.data.fill_(math.nan)
    (alert,) = report_of(log, watcher, 2).alerts
    assert (alert.module, alert.phase) == ("layers.2.gain", "weight")


def test_a_removed_watch_writes_nothing_and_lets_go_of_the_model(log):
    model = Model()
    watcher = watch(log, model)
    loss_of(model, batch(0)).backward()
    report_of(log, watcher)
    watcher.remove()
    watcher.remove()
    loss_of(model, batch(0)).backward()
    assert figures_in(report_of(log, watcher, 2)) == {}
    weight = weakref.ref(model.head.bias)
    del model
    gc.collect()
    assert weight() is None


def test_no_gradient_outlives_zero_grad(log):
    model = Model()
    watcher = watch(log, model)
    loss_of(model, batch(0)).backward()
    watcher.gradients()
    gradient = weakref.ref(model.head.bias.grad)
    model.zero_grad()
    assert gradient() is None


def test_wrong_arguments_are_refused_by_name_and_leave_no_hooks(log):
    model = Model()
    for complaint, arguments, options in [
        ("`log` must be a rankmeter.Logger", (model, log), {}),
        ("`model` must be one torch.nn.Module", (log, [model]), {}),
        ("`modules` must be a list of glob", (log, model), {"modules": "layers.*"}),
        ("`modules` must be a list of the modules' names", (log, model), {"modules": [model.head]}),
        ("`name` must be a str", (log, model), {"name": None}),
        ("`scaler` must be a torch.amp.GradScaler", (log, model), {"scaler": 1024.0}),
        ("`scaler` must be a torch.amp.GradScaler", (log, model), {"scaler": torch.amp.GradScaler}),
    ]:
        with pytest.raises(TypeError, match=complaint):
            watch(*arguments, **options)
    loss_of(model, batch(0)).backward()
    assert figures_in(log.flush(1).result()) == {}
    with pytest.raises(TypeError, match="step"):
        watch(log, model).gradients("1")


def test_a_gradient_that_cannot_be_read_is_warned_of_by_name():
    model = nn.Linear(2, 1)
    model.weight.grad = torch.ones(1, 2)
    model.bias.grad = TwoTensor(torch.ones(1), torch.ones(1))
    with quiet_logger() as log:
        with pytest.warns(RuntimeWarning, match="gradient of bias, a TwoTensor"):
            watch(log, model).gradients()
        assert log.flush(1).result()["grad/total"].value == math.sqrt(2)
