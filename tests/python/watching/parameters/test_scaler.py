"""Watching under a `GradScaler`."""

import gc
import math

import pytest
import torch
from python.recording import Recording, quiet_logger
from python.watched import Model, batch, check_figures, expected_figures, figures_in, loss_of, norm
from rankmeter.torch import watch
from torch import nn


def sgd(parameters):
    return torch.optim.SGD(parameters, lr=0.1)


@pytest.mark.parametrize("unscaled", ["none", "all", "one of two optimizers"])
@pytest.mark.parametrize("enabled", [True, False])
def test_figures_are_unscaled_whether_or_not_the_gradients_are(unscaled, enabled):
    model = Model()
    scaler = torch.amp.GradScaler("cpu", growth_interval=1, enabled=enabled)
    parameters = list(model.parameters())
    optimizers = [sgd(parameters[:7]), sgd(parameters[7:])]
    with quiet_logger() as log:
        watcher = watch(log, model, scaler=scaler)
        for step in 1, 2:
            model.zero_grad()
            plain = Model()
            plain.load_state_dict(model.state_dict())
            scaler.scale(loss_of(model, batch(step))).backward()
            for optimizer in optimizers[: {"none": 0, "all": 2}.get(unscaled, 1)]:
                scaler.unscale_(optimizer)
            watcher.gradients()
            for optimizer in optimizers:
                scaler.step(optimizer)
            scaler.update()
            check_figures(log.flush(step).result(), expected_figures(plain, [batch(step)]))
    assert scaler.get_scale() == (2**18 if enabled else 1)


def test_another_models_step_does_not_pass_for_unscaling():
    scaler, expected = torch.amp.GradScaler("cpu"), {}
    models = {name: nn.Linear(3, 1, bias=False) for name in ("critic", "gen")}
    optimizers = {name: sgd(model.parameters()) for name, model in models.items()}
    with quiet_logger() as log:
        for name, model in models.items():
            watcher = watch(log, model, name=name, scaler=scaler)
            scaler.scale(model(torch.ones(3))).backward()
            watcher.gradients()
            scaler.step(optimizers[name])
            expected[f"grad/total/{name}"] = expected[f"grad/{name}.weight"] = math.sqrt(3)
        check_figures(log.flush(1).result(), expected)


@pytest.mark.parametrize("unscales_first", [True, False])
def test_overflows_that_the_scaler_skips_are_counted_and_raise_no_alert(unscales_first):
    model, sink, skipped, norms = Model(), Recording(), 0, []
    scaler, optimizer = torch.amp.GradScaler("cpu", init_scale=2.0**22), sgd(model.parameters())
    with quiet_logger(sinks=[sink], on_nonfinite="raise") as log:
        watcher = watch(log, model, scaler=scaler)
        for step in range(1, 11):
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.float16):
                loss = loss_of(model, batch(step))
            scale = scaler.get_scale()
            scaler.scale(loss).backward()
            total = norm(*(parameter.grad for parameter in model.parameters())) / scale
            if unscales_first:
                scaler.unscale_(optimizer)
            watcher.gradients()
            scaler.step(optimizer)
            scaler.update()
            log.step(step)
            if scaler.get_scale() < scale:
                skipped += 1
            else:
                norms.append(total)
        report = log.flush(10).result()
    assert skipped > 1 and len(norms) > 1
    assert report["grad/overflows"].value == skipped
    assert (list(report.alerts), sink.calls["incident"]) == ([], [])
    total = math.sqrt(sum(x * x for x in norms) / len(norms))
    assert report["grad/total"].value == pytest.approx(total, rel=1e-5)
    assert all(map(math.isfinite, figures_in(report).values()))


def test_a_nan_going_forward_is_no_overflow():
    model, scaler = Model(), torch.amp.GradScaler("cpu")
    model.layers[1].fault = "forward"
    with quiet_logger() as log:
        watcher = watch(log, model, scaler=scaler)
        scaler.scale(loss_of(model, batch(0))).backward()
        watcher.gradients()
        (alert,) = log.flush(1).result().alerts
    assert (alert.module, alert.phase) == ("layers.1", "forward")


def test_a_disabled_scaler_excuses_nothing():
    model = Model()
    model.layers[1].fault = "backward"
    with quiet_logger() as log:
        watcher = watch(log, model, scaler=torch.amp.GradScaler("cpu", enabled=False))
        loss_of(model, batch(0)).backward()
        watcher.gradients()
        (alert,) = log.flush(1).result().alerts
    assert (alert.module, alert.phase) == ("layers.1", "backward")


def test_an_optimizer_that_cannot_be_found_is_warned_of():
    model, scaler = Model(), torch.amp.GradScaler("cpu")
    optimizer = sgd(model.parameters())
    scaler.scale(loss_of(model, batch(1))).backward()
    scaler.unscale_(optimizer)
    gc.freeze()
    try:
        with quiet_logger() as log, pytest.warns(RuntimeWarning, match="gc.freeze"):
            watch(log, model, scaler=scaler).gradients()
    finally:
        gc.unfreeze()
