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
