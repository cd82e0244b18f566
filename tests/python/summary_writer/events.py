"""All that TensorBoard's reader finds in a folder, in a form that can be compared."""

import io
from pathlib import Path

import numpy as np
from PIL import Image
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

WALLTIME = 1_700_000_000.25


def events(dir):
    """{run: [Event]}, without each file's header."""
    runs = {}
    for path in sorted(Path(dir).rglob("*tfevents*")):
        found = runs.setdefault(str(path.parent.relative_to(dir)), [])
        found += [e for e in LegacyEventFileLoader(str(path)).Load() if not e.file_version]
    return runs


def comparable(dir):
    """{run: [text]}. Only `WALLTIME` is kept of the times, and an image is its pixels."""
    return {run: [_text(event) for event in found] for run, found in events(dir).items()}


def other_files(dir):
    """{path: bytes} of what is no event file and none of ours."""
    paths = (path for path in Path(dir).rglob("*") if path.is_file())
    return {
        path.relative_to(dir): path.read_bytes()
        for path in paths
        if "tfevents" not in path.name and path.suffix != ".jsonl"
    }


def _text(event):
    if event.wall_time != WALLTIME:
        assert event.wall_time > WALLTIME
        event.ClearField("wall_time")
    for value in event.summary.value:
        if value.image.encoded_image_string.startswith(b"\x89PNG"):
            pixels = np.asarray(Image.open(io.BytesIO(value.image.encoded_image_string)))
            value.image.encoded_image_string = f"{pixels.shape} {pixels.tobytes().hex()}".encode()
        if value.HasField("histo"):  # The order of a sum's terms differs.
            value.histo.sum = np.float32(value.histo.sum)
            value.histo.sum_squares = np.float32(value.histo.sum_squares)
    return str(event)
