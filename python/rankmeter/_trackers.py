"""What the sinks for W&B and MLflow both make of a run's results."""

from collections.abc import Callable
from typing import Any

from ._core import Image

# By the member of `Progress`: the name under which TensorBoard has it too, and its unit.
_FIGURES = {
    "step_seconds": ("rankmeter/step_seconds", 1),
    "samples_per_second": ("rankmeter/samples_per_second", 1),
    "mfu": ("rankmeter/mfu", 1),
    "max_gpu_memory_bytes": ("rankmeter/max_gpu_memory_gib", 2**30),
    "max_gpu_memory_rank": ("rankmeter/max_gpu_memory_rank", 1),
}
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def speed_and_memory(figure: Callable[[str], Any]) -> dict[str, float]:
    """The known figures by tag, if a step ended in the window. `figure` reads a `Progress`."""
    if not figure("steps"):
        return {}
    return {
        name: value / unit
        for member, (name, unit) in _FIGURES.items()
        if (value := figure(member)) is not None
    }


def to_pil(image: Image) -> Any:
    import PIL.Image

    return PIL.Image.frombytes(_MODES[image.channels], (image.width, image.height), image.pixels)
