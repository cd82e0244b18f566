"""torch.cuda.graph, and the graphs that torch.compile makes."""

import math
import threading

import pytest
import rankmeter
import torch
from end_to_end.torch_cuda.gpu import assign, on_gpu
from python.recording import quiet_logger


def test_a_captured_write_counts_at_each_replay_with_that_replays_step(log):
    small, large, tokens = on_gpu(100.0), on_gpu(torch.ones(1100)), on_gpu(2)
    meters = log.meter("small"), log.meter("large")
    log.write("earlier", small)
    in_flight = log.flush(0)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        meters[0].write(small.clone(), tokens)
        meters[1].write(large.clone())
        assert in_flight.result()["earlier"].value == 100
    for step in range(1, 5):
        assign(small, math.nan if step == 3 else step)
        graph.replay()
        log.step(step)
    report = log.flush(4).result()
    assert (report["small"].value, report["small"].weight) == (7 / 3, 6)
    assert (report["large"].value, report["large"].count) == (1, 4400)
    assert [(alert.meter, alert.step) for alert in report.alerts] == [("small", 3)]


def test_what_cannot_be_replayed_is_misuse_and_leaves_the_capture_whole(log):
    one, meter = on_gpu(1.0), log.meter("x")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in (
            lambda: log.step(1),
            lambda: log.flush(1),
            log.close,
            lambda: log.write("new", one),
            lambda: log.histogram("h", one, 1),
        ):
            with pytest.raises(RuntimeError, match="CUDA graph"):
                call()
        meter.write(one)
    graph.replay()
    assert log.flush(1).result()["x"].count == 1


def test_reading_the_allocators_figures_breaks_no_capture():
    capturing, read = threading.Event(), threading.Event()

    def figures():
        capturing.wait()
        try:
            return rankmeter.GpuMemory(reserved_bytes=torch.cuda.memory_reserved(0))
        finally:
            read.set()

    one, copy, graph = on_gpu(1.0), on_gpu(0.0), torch.cuda.CUDAGraph()
    with quiet_logger(gpu_memory=figures) as log:
        log.flush(1)
        with torch.cuda.graph(graph):
            capturing.set()
            read.wait()
            copy.copy_(one)
    graph.replay()
    assert (copy.item(), log.health().sink_errors) == (1, 0)


# The emulator has neither Triton nor torch's kernels, so there the same graph trees replay a copy.
@pytest.mark.parametrize(
    ("function", "how"),
    [
        pytest.param(lambda x: x.clone(), {"backend": "cudagraphs"}, id="cudagraphs"),
        pytest.param(
            lambda x: (x * x).sqrt(),
            {"mode": "reduce-overhead"},
            id="reduce-overhead",
            marks=pytest.mark.hardware,
        ),
    ],
)
@pytest.mark.graph_trees
def test_a_compiled_graphs_output_is_read_before_the_next_replay_overwrites_it(log, function, how):
    compiled = torch.compile(function, **how)
    addresses = []
    for step in range(1, 9):
        torch.compiler.cudagraph_mark_step_begin()
        loss = compiled(on_gpu([float(step)]))
        addresses.append(loss.data_ptr())
        log.write("loss", loss)
        log.step(step)
    reading = log.flush(8).result()["loss"]
    assert (reading.count, reading.value) == (8, pytest.approx(4.5))
    assert len(set(addresses[2:])) == 1
    assert torch._inductor.cudagraph_trees.get_manager(0, create_if_none_exists=False).roots
