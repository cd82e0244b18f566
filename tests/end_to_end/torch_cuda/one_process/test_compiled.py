"""Writes inside the CUDA graphs of compiled code. They compute nothing, so they need no Triton."""

import pytest
import torch
import torch._inductor.config
from end_to_end.torch_cuda.gpu import EMULATED, assign, on_gpu
from torch.utils.checkpoint import checkpoint

STEPS = 6
pytestmark = [pytest.mark.graph_trees, pytest.mark.traced]


@pytest.fixture(autouse=True)
def fresh_compiler(monkeypatch):
    if EMULATED:  # It would start Triton's driver, to put its version into the code.
        monkeypatch.setattr("torch.utils._triton.triton_hash_with_backend", lambda: "emulated")
    torch._dynamo.reset()
    with torch._inductor.config.patch(fx_graph_cache=False):  # Its key knows nothing of our code.
        yield


@pytest.fixture
def calls(monkeypatch):
    """An entry for each write that was not replayed."""
    from rankmeter._compiled import operator  # An older torch cannot import it.

    numbers, redeem = [], operator.redeem
    monkeypatch.setattr(operator, "redeem", lambda n: numbers.append(n) or redeem(n))
    return numbers


def readings(log):
    return {name: (x.value, x.count) for name, x in log.flush(STEPS).result().meters.items()}


def test_a_compiled_write_is_captured_with_its_caller(log):
    block = torch.compile(lambda x: log.write("x", x), backend="aot_eager", fullgraph=True)
    x, graph = on_gpu([0.0]), torch.cuda.CUDAGraph()
    block(x)
    with torch.cuda.graph(graph):
        block(x)
    for step in range(1, STEPS + 1):
        assign(x, step)
        graph.replay()
        log.step(step)
    assert readings(log) == {"x": (3, 1 + STEPS)}


def test_layers_that_share_a_compiled_graph_replay_their_own_writes(log, calls):
    @torch.compile(mode="reduce-overhead", fullgraph=True)
    def block(name, x):
        log.write(name, x)
        log.write_each(name + "/unit", x, weight=0.5)

    for step in range(1, STEPS + 1):
        torch.compiler.cudagraph_mark_step_begin()
        calls.clear()
        block("a", on_gpu([float(step)]))
        block("b", on_gpu([2.0 * step]))
        log.step(step)
    a, b = (3.5, STEPS), (7, STEPS)
    assert readings(log) == {"a": a, "a/unit/0": a, "b": b, "b/unit/0": b}
    assert not calls


def test_host_numbers_are_written_between_the_replays(log, calls):
    @torch.compile(mode="reduce-overhead", fullgraph=True)
    def block(x, number):
        log.write("device", x)
        log.write("number", number)
        log.write("constant", 2)
        log.write("weighted", x, weight=number)

    for step in range(1, STEPS + 1):
        torch.compiler.cudagraph_mark_step_begin()
        calls.clear()
        block(on_gpu([float(step)]), float(step))
        log.step(step)
    assert readings(log) == {
        "device": (3.5, STEPS),
        "number": (3.5, STEPS),
        "constant": (2, STEPS),
        "weighted": (pytest.approx(91 / 21), STEPS),
    }
    assert len(calls) == 3


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
@pytest.mark.parametrize("reentrant", [True, False])
def test_a_checkpoints_second_pass_replays_no_write(log, reentrant):
    write = torch.compile(lambda x: log.write("x", x), mode="reduce-overhead", fullgraph=True)

    def block(x):
        with torch.no_grad():
            write(x.detach())
        return x.sin()

    for step in range(1, STEPS + 1):
        torch.compiler.cudagraph_mark_step_begin()
        checkpoint(
            block, on_gpu([float(step)]).requires_grad_(), use_reentrant=reentrant
        ).backward()
        log.step(step)
    assert readings(log) == {"x": (3.5, STEPS)}
