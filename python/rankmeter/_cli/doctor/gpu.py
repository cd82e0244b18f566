"""The driver, its cards, and NCCL."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import os
from pathlib import Path
from types import ModuleType

from ... import _core
from .chart import Chart, gist
from .software import cuda_release

ASK_NVIDIA_SMI = (
    "Run nvidia-smi on that host. If it fails or hangs too, the driver or the card needs an "
    "administrator."
)

_DEVICE_FILES = Path("/dev")
_DRIVER_RELEASE = Path("/sys/module/nvidia/version")
_STUB_LIBRARY, _NO_DEVICE = 34, 100  # Of CUresult.
_CAPABILITY = 75, 76  # Of CUdevice_attribute: major and minor.


def survey(chart: Chart) -> tuple[dict[str, str], int]:
    """What to say of the driver and the cards, and how many there are.

    It asks the driver itself, so that a build without CUDA also learns of the cards that it misses.
    """
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        return _without_driver(chart, gist(error)), 0
    status = driver.cuInit(0)
    if status == _STUB_LIBRARY:
        return _without_driver(chart, "libcuda.so.1 is the toolkit's stub"), 0

    version, count = ctypes.c_int(), ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    release = f"for CUDA {cuda_release(version.value)}"
    with contextlib.suppress(OSError):
        release = f"{_DRIVER_RELEASE.read_text().strip()}, {release}"
    status = status or driver.cuDeviceGetCount(ctypes.byref(count))
    if status not in (0, _NO_DEVICE):
        text = ctypes.c_char_p()
        driver.cuGetErrorString(status, ctypes.byref(text))
        cause = (text.value or b"unknown error").decode(errors="replace")
        tell = (
            chart.fail if _has_gpu() else chart.warn
        )  # All hosts of a cluster may share an image.
        tell(f"The CUDA driver does not start: {cause} (error {status})", ASK_NVIDIA_SMI)
    models = collections.Counter(_model(driver, index) for index in range(count.value))
    cards = ", ".join(f"{number} x {model}" for model, number in models.items())
    return {"driver": release, "cards": cards or "none visible"}, count.value


def take(chart: Chart, device: int) -> None:
    """Has the runtime open that card, as it does for a logger."""
    chart.device = device
    try:
        chart.card, unusable = _core.try_device(device)
        if unusable:
            chart.fail(
                unusable if _core.cuda_runtime_version() else f"There is a GPU, but {unusable}"
            )
    except RuntimeError as error:
        remedy = "See with nvidia-smi whether the card is full, has failed, or is in exclusive use."
        chart.fail(f"CUDA device {device} cannot be opened: {gist(error)}", remedy)


def select_in_torch(chart: Chart, torch: ModuleType) -> bool:
    """As a trainer does. Says whether torch can put values on the chart's card."""
    try:
        torch.cuda.set_device(chart.device)
        torch.tensor([1.0], device="cuda")
    except Exception as error:
        cause = gist(error) if torch.version.cuda else "it was built without CUDA"
        remedy = "To train on it, install a torch that was built for this driver and card."
        chart.warn(f"torch cannot use the GPU: {cause}", remedy)
        return False
    return True


def nccl() -> str:
    """Ask after torch has been imported, which brings its own."""
    path, version, obstacle = _core.find_nccl()
    if not path:
        return f"none: {obstacle}"
    return f"{version}, {Path(path).resolve()}" + (f"; not usable: {obstacle}" if obstacle else "")


def _has_gpu() -> bool:
    """One that the user has not hidden."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and any(_DEVICE_FILES.glob("nvidia[0-9]*"))


def _without_driver(chart: Chart, cause: str) -> dict[str, str]:
    if _has_gpu():
        chart.fail(
            f"This host has a GPU, but its driver cannot be loaded: {cause}",
            "Put the folder of the driver's libcuda.so.1 on LD_LIBRARY_PATH, before any stubs. "
            "Start a container with docker --gpus all, or apptainer --nv.",
        )
    return {"driver": "none"}


def _model(driver: ctypes.CDLL, index: int) -> str:
    name, major, minor = ctypes.create_string_buffer(256), ctypes.c_int(), ctypes.c_int()
    driver.cuDeviceGetName(name, len(name), index)
    for answer, attribute in zip((major, minor), _CAPABILITY, strict=True):
        driver.cuDeviceGetAttribute(ctypes.byref(answer), attribute, index)
    return f"{name.value.decode(errors='replace')} (sm_{major.value}{minor.value})"
