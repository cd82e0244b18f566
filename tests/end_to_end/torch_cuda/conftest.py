"""Runs PyPI's torch unmodified, on the emulator or on real GPUs.

LD_PRELOAD puts the emulator before torch's CUDA runtime, driver and NCCL. The tensors, the three
allocators, streams, graphs, DLPack, DistributedDataParallel and its process group are torch's
own, but its kernels cannot run: see kernels_on_cpu.py. A test of stream order or of a graph uses
only copies, through `on_gpu` and `assign` in gpu.py. In C++, an operator that needs a kernel
fails with cudaErrorNotSupported. A CUDA call that is not emulated reaches NVIDIA's runtime, and
fails with cudaErrorInsufficientDriver.

Mark a test `emulator` if it needs the controls, and `hardware` if it needs Triton. So does
mode="reduce-overhead", unless the function only writes; the emulator runs other graph trees
through backend="cudagraphs".
"""

import pytest
import torch
from end_to_end.torch_cuda.gpu import EMULATED
from python.recording import Recording, quiet_logger
from rankmeter._compiled import can_trace


def pytest_configure(config):
    config.addinivalue_line("markers", "emulator: needs the emulator's controls")
    config.addinivalue_line("markers", "hardware: needs a real GPU")
    config.addinivalue_line("markers", "graph_trees: slow, and not for cudaMallocAsync")
    config.addinivalue_line("markers", "traced: needs a torch that compiles writes")


def pytest_collection_modifyitems(items):
    elsewhere = "hardware" if EMULATED else "emulator"
    items[:] = [item for item in items if not item.get_closest_marker(elsewhere)]
    if not can_trace():  # A machine with GPUs brings its own torch.
        items[:] = [item for item in items if not item.get_closest_marker("traced")]


@pytest.fixture
def sink():
    return Recording()


@pytest.fixture
def log(sink):
    """A logger on the first GPU, which loses nothing during the test."""
    torch.cuda.set_device(0)
    with quiet_logger(device=0, sinks=[sink]) as logger:
        yield logger
    health = logger.health()
    assert (health.dropped, health.device_errors, health.sink_errors) == (0, 0, 0)
