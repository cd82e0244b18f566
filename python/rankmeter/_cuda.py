"""What torch knows of the GPU. Nothing here imports torch or initialises CUDA."""

from typing import Any

from ._core import GpuMemory
from ._imported import imported

NO_DEVICE = -1


def _torch_in_use() -> Any:
    torch = imported("torch")
    return torch if torch and torch.cuda.is_initialized() else None


def device_index(device: object) -> Any:
    """From an index, "cpu", "cuda:1" or a `torch.device`. None leaves it to the runtime."""
    if not isinstance(device, str) and not hasattr(device, "type"):
        return device
    kind, _, index = str(device).partition(":")
    if kind == "cpu":
        return NO_DEVICE
    if kind != "cuda" or not (index.isdigit() or not index):
        raise ValueError(f"device must be 'cpu', 'cuda', 'cuda:N' or an index, not '{device}'")
    return int(index) if index else current_device() or 0


def current_device() -> int | None:
    """It may have no context yet: before torch 2.8, `set_device(0)` makes none."""
    torch = _torch_in_use()
    return torch.cuda.current_device() if torch else None


def current_stream(device: int) -> int | None:
    """torch's current stream on that device."""
    if not (torch := _torch_in_use()):
        return None
    # The public call builds a Stream object, at some microseconds a step.
    raw: int = torch._C._cuda_getCurrentRawStream(device)
    return raw


def allocator_memory(device: int) -> GpuMemory:
    """The figures of torch's allocator on that device, if torch uses CUDA. No peak is reset."""
    if not (torch := _torch_in_use()):
        return GpuMemory()
    stats = torch.cuda.memory_stats_as_nested_dict(device)
    return GpuMemory(
        peak_allocated_bytes=stats["allocated_bytes"]["all"]["peak"],
        peak_reserved_bytes=stats["reserved_bytes"]["all"]["peak"],
        reserved_bytes=stats["reserved_bytes"]["all"]["current"],
    )
