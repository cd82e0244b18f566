"""A SummaryWriter reads CUDA tensors in the order of their stream, and waits for none."""

import math

import pytest
import rankmeter
import torch
from end_to_end.torch_cuda.gpu import assign, held, no_waiting, on_gpu
from python.summary_writer.events import comparable
from rankmeter.compat.tensorboard import SummaryWriter
from torch.utils import tensorboard


@pytest.fixture
def writer(tmp_path):
    on_gpu(0.0)  # A writer opens the GPU that is in use when it is made.
    with SummaryWriter(tmp_path / "ours") as writer:
        yield writer


def add_all(writer, loss, step, values, pixels):
    writer.add_scalar("loss", loss, step)
    writer.add_scalar("host", 2.0, step)
    writer.add_scalars("pair", {"a": loss}, 1)
    for bins in "tensorflow", [-1, 0, 1], 7, "auto":
        writer.add_histogram(f"histogram {bins}", values, step, bins, max_bins=50)
    writer.add_images("batch", pixels, step, dataformats="NHWC")
    writer.add_image("grey", pixels[0, :, :, 0], step, dataformats="WH")
    writer.add_text("text", "words", step)


def test_no_call_waits_and_the_events_are_those_of_torch_for_the_cpu(writer, tmp_path):
    tensors = torch.tensor(0.25), torch.tensor(7), torch.randn(1100), torch.rand(2, 4, 5, 3)
    with tensorboard.SummaryWriter(tmp_path / "torch") as theirs:
        add_all(theirs, *tensors)
    with torch.cuda.stream(torch.cuda.Stream()), held(torch.cuda.current_stream()):
        copies = [on_gpu(tensor) for tensor in tensors]
        with no_waiting():
            add_all(writer, *copies)
        for copy in copies:
            assign(copy, 0)
    writer.flush()
    assert comparable(tmp_path / "ours") == comparable(tmp_path / "torch")


def test_torchs_writer_does_wait(tmp_path):
    loss = on_gpu(1.0)
    with tensorboard.SummaryWriter(tmp_path) as theirs:  # noqa: SIM117
        with pytest.raises(RuntimeError, match="synchroniz"), no_waiting():
            theirs.add_scalar("loss", loss)


def test_thousands_of_scalars_in_one_step_all_arrive_and_a_nan_is_alerted(writer, tmp_path):
    with held(torch.cuda.current_stream()):
        values = on_gpu([*range(5000), math.nan])
        for index in range(5001):
            writer.add_scalar(f"x/{index:04}", values[index], 3)
    writer.flush()
    result = rankmeter.read(tmp_path / "ours")
    assert [point["value"] for point in result.points[:-1]] == list(range(5000))
    assert [(alert["meter"], alert["step"]) for alert in result.alerts] == [("x/5000", 3)]


def test_one_writer_reads_every_gpu(writer, tmp_path):
    for index in range(2):
        writer.add_scalar("x", on_gpu(index + 0.5, device=f"cuda:{index}"), index)
    writer.close()
    writer.add_scalar("x", on_gpu(2.5), 2)
    writer.close()
    assert rankmeter.read(tmp_path / "ours").series("x") == {0: 0.5, 1: 1.5, 2: 2.5}


def test_a_tensor_too_large_to_copy_on_the_gpu_is_brought_to_the_host(writer, tmp_path):
    values = on_gpu([1.0], torch.float64).expand(2**23 + 1)
    brought = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.Tensor, "cpu", lambda tensor: brought.append(tensor) or torch.ones(3))
        writer.add_histogram("h", values, bins=2)
    assert len(brought) == 1


def test_a_capture_is_refused_and_stays_valid(writer):
    loss, graph = on_gpu(1.0), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph), pytest.raises(RuntimeError, match="being captured"):
        writer.add_scalar("loss", loss)
