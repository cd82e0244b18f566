"""A watch inside CUDA graphs. Its model computes nothing, so it needs no kernel and no Triton."""

import pytest
import torch
import torch._inductor.config
from end_to_end.torch_cuda.gpu import EMULATED, assign, on_gpu
from rankmeter.torch import watch
from torch import nn

STEPS = 5


class View(nn.Module):
    def forward(self, x):
        return x.view(-1)


def check(log, *sides):
    meters = log.flush(STEPS).result().meters
    found = {name: (meter.count, meter.min, meter.max) for name, meter in meters.items()}
    assert found == {f"{side}/{path}": (STEPS, 1, STEPS) for side in sides for path in "01"}


def test_both_passes_are_captured_and_count_at_each_replay(log):
    model, graph = nn.Sequential(View(), View()), torch.cuda.CUDAGraph()
    watch(log, model)
    x = on_gpu([0.0])
    with torch.cuda.graph(graph):
        leaf = x.detach().requires_grad_()
        torch.autograd.grad(model(leaf), leaf, x)
    for step in range(1, STEPS + 1):
        assign(x, step)
        graph.replay()
        log.step(step)
    check(log, "output", "output_grad")


@pytest.mark.graph_trees
@pytest.mark.traced
def test_inductor_keeps_the_probes_in_its_cuda_graph(log, monkeypatch):
    if EMULATED:  # It would start Triton's driver, to put its version into the code.
        monkeypatch.setattr("torch.utils._triton.triton_hash_with_backend", lambda: "emulated")
    torch.compiler.reset()
    model = nn.Sequential(View(), View())
    watch(log, model)
    run = torch.compile(model, mode="reduce-overhead", fullgraph=True)

    from rankmeter._watching import operators  # An older torch cannot import it.

    calls, redeem = [], operators.redeem
    monkeypatch.setattr(operators, "redeem", lambda n: calls.append(n) or redeem(n))
    with torch._inductor.config.patch(fx_graph_cache=False):  # Its key knows nothing of our code.
        for step in range(1, STEPS + 1):
            torch.compiler.cudagraph_mark_step_begin()
            calls.clear()
            run(on_gpu([float(step)]))
            log.step(step)
    assert not calls
    check(log, "output")
