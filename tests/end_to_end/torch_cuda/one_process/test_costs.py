"""What a steady write costs, in calls of the runtime and the driver."""

import os
import sys

import pytest
import torch
from end_to_end.torch_cuda.gpu import EMULATED, emulator, on_gpu


def cost_of(write):
    write()
    before = emulator.emulator_thread_calls(), emulator.emulator_thread_launches()
    write()
    return emulator.emulator_thread_calls() - before[
        0
    ], emulator.emulator_thread_launches() - before[1]


@pytest.mark.emulator
@pytest.mark.parametrize("stream", [torch.cuda.default_stream, torch.cuda.Stream])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_scalar_and_a_hundred_of_them_each_cost_five_calls(log, weighted, stream):
    with torch.cuda.stream(stream()):
        loss, weight = on_gpu(1.0), on_gpu(3) if weighted else 1
        values = {str(i): on_gpu(float(i)) for i in range(100)}
        meter = log.meter("loss")
        assert cost_of(lambda: meter.write(loss, weight)) == (5, 1)
        assert cost_of(lambda: log.write("loss", loss, weight)) == (5, 1)
        assert cost_of(lambda: log.write(values, weight=weight)) == (5, 1)


def test_the_memory_of_this_allocator_is_read_without_running_python(log):
    meter, tensor = log.meter("x"), on_gpu([1.0, 2.0, 3.0])
    if EMULATED:  # Only cudaMalloc's addresses lie high.
        assert (tensor.data_ptr() < 2**40) == ("PYTORCH_CUDA_ALLOC_CONF" in os.environ)
    meter.write(tensor)
    tensors = tensor, tensor[1], tensor[1:]
    called = []
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_name))
    try:
        for each in tensors:
            meter.write(each)
    finally:
        sys.setprofile(None)
    assert called == []
    assert log.flush(1).result()["x"].count == 9
