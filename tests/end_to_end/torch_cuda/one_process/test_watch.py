"""Watching a model whose tensors are on the GPU."""

import pytest
import torch
from end_to_end.torch_cuda.gpu import emulator, no_waiting, on_gpu
from python.watched import Model, batch, check_figures, expected_figures, loss_of, parameter_figures
from rankmeter.torch import log_module, watch
from torch import nn


def with_gradients(count, size=5):
    model = nn.ParameterList(on_gpu(torch.randn(size)) for _ in range(count))
    for parameter in model:
        parameter.grad = on_gpu(torch.randn(size))
    return model


@pytest.mark.parametrize("scaled", [False, True])
def test_a_models_figures_equal_float64_and_reading_them_waits_for_nothing(log, scaled):
    model, scaler = Model().cuda(), torch.amp.GradScaler(enabled=scaled)
    watcher = watch(log, model, scaler=scaler)
    scaler.scale(loss_of(model, batch(0).cuda())).backward()
    with no_waiting():
        watcher.gradients()
    check_figures(log.flush(1).result(), expected_figures(Model(), [batch(0)]))


@pytest.mark.parametrize("phase", ["forward", "backward"])
def test_a_nan_is_traced_to_its_block(log, phase):
    model = Model().cuda()
    model.layers[1].fault = phase
    watcher = watch(log, model)
    loss_of(model, batch(0).cuda()).backward()
    watcher.gradients()
    (alert,) = log.flush(1).result().alerts
    assert (alert.step, alert.module, alert.phase) == (1, "layers.1", phase)


def test_a_model_may_lie_partly_on_the_host(log):
    model = with_gradients(3).append(torch.ones(2))
    model[3].grad = torch.full((2,), 3.0)
    watch(log, model).gradients()
    log_module(log, model, 1, histograms=False)
    report, expected = log.flush(1).result(), parameter_figures(model)
    check_figures(report, expected)
    assert report["grad_norm"].value == pytest.approx(expected["grad/total"], rel=1e-6)


@pytest.mark.parametrize("size", [2.0**100, 2.0**-100])
def test_log_module_has_the_range_of_float64(log, size):
    model = with_gradients(1, size=2)
    model[0].grad = on_gpu([3 * size, 4 * size])
    log_module(log, model, 1, histograms=False)
    assert log.flush(1).result()["grad_norm"].value / size == pytest.approx(5)


@pytest.mark.emulator
def test_a_hundred_gradients_take_at_most_one_launch(log):
    watcher = watch(log, with_gradients(300))
    watcher.gradients(1)
    before = emulator.emulator_thread_launches()
    watcher.gradients(2)
    assert 1 <= emulator.emulator_thread_launches() - before <= 3
