"""Loggers in processes that have not touched CUDA yet. The argument names the case."""

import os

import pytest
import torch
from end_to_end.torch_cuda.gpu import EMULATED, assign, emulator, on_gpu, run_case
from python.recording import quiet_logger

NO_KERNEL_IMAGE = 209
# Not the current one, where there are several.
LAST = int(os.environ.get("RANKMETER_EMULATOR_DEVICES", 4)) - 1 if EMULATED else 0


def attaches_at_the_first_cuda_write():
    with quiet_logger() as log:
        meter = log.meter("x")
        meter.write(1)
        assert log.flush(1).result().progress.gpu_memory.reserved_bytes is None
        assert not torch.cuda.is_initialized()
        meter.write(1)
        with torch.cuda.stream(torch.cuda.Stream(LAST)):
            meter.write(on_gpu(5.0, device=LAST))
        report = log.flush(2).result()
        assert (report["x"].value, report.partial) == (3, False)
        assert report.progress.gpu_memory.reserved_bytes == torch.cuda.memory_reserved(LAST) > 0
        assert log.health().transport == "host"


def attaches_inside_a_capture():
    with quiet_logger() as log:
        meter, value = log.meter("x"), on_gpu(0.0)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            meter.write(value)
        for step in 1, 2:
            assign(value, step)
            graph.replay()
            log.step(step)
        assert log.flush(2).result()["x"].value == 1.5


def attaches_at_a_timer():
    with quiet_logger() as log:
        on_gpu(1.0)
        with pytest.raises(ValueError, match="name"):
            log.timer("", torch.cuda.Stream(0))
        log.timer("forward", torch.cuda.Stream(LAST)).stop()
        torch.cuda.synchronize(LAST)
        assert log.flush(1).result()["forward"].count == 1


def logs_host_values_only(cause):
    torch.cuda.set_device(0)
    loss = on_gpu(2.0)
    with quiet_logger() as log:
        for _ in range(2):
            with pytest.raises(ValueError, match=f"^loss is on a GPU, but .*{cause}"):
                log.write("loss", loss)
        log.write("loss", loss.item())
        report = log.flush(1).result()
        assert (report["loss"].value, report.partial) == (2, False)


def old_driver():
    emulator.emulator_set_driver_version(11080)
    logs_host_values_only("the driver is too old")


def no_code():
    emulator.emulator_set_launch_error(NO_KERNEL_IMAGE)
    logs_host_values_only("no code for the card")


if __name__ == "__main__":
    run_case(globals())
