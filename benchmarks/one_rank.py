"""The Python benchmarks that need one process. Each fails if the contenders' results differ."""

import ctypes
import itertools
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import events
import numpy as np
import rankmeter
import torch
from rankmeter.compat import tensorboard as compat
from results import MASKED_BITS
from timing import Samples, interleave, seconds, turns
from torch.utils.tensorboard import SummaryWriter


def probes() -> ctypes.CDLL:
    library = ctypes.CDLL(str(Path(os.environ["RANKMETER_BIN"], "libbench_probes.so")))
    library.read_memory.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    library.read_memory.restype = ctypes.c_uint32
    return library


def open_logger(folder: Path) -> rankmeter.Logger:
    return rankmeter.Logger(folder, every=0, jsonl=False, console=False)


def tensor_write(folder: Path, quick: bool) -> Samples:
    tensors = list(torch.rand(100).unbind()) * (1 if quick else 200)
    with open_logger(folder) as log:
        meter = log.meter("loss")

        def write() -> None:
            for tensor in tensors:
                meter.write(tensor)

        def item() -> None:
            for tensor in tensors:
                tensor.item()

        work = {"rankmeter": write, "item": item}
        samples = interleave(work, 1 if quick else 31, len(tensors))
        mean = log.flush(1).result()["loss"].value
    np.testing.assert_allclose(mean, np.mean([tensor.item() for tensor in tensors]), rtol=1e-9)
    return samples


def statistics(folder: Path, quick: bool) -> Samples:
    values = torch.randn(1 << (14 if quick else 26)).add_(1)
    tensors = {"float32": values, "bfloat16": values.bfloat16(), "float16": values.half()}
    read = partial(probes().read_memory, values.data_ptr(), values.numel())
    with open_logger(folder) as log:
        work = {name: partial(log.meter(name).write, tensor) for name, tensor in tensors.items()}
        work["torch"] = lambda: (values.sum(), values.aminmax(), values.norm())
        samples = interleave({**work, "read": read}, 1 if quick else 21)
        report = log.flush(1).result()

    np.testing.assert_equal(read(), values.numpy().view(np.uint32).sum(dtype=np.uint32))
    for name, tensor in tensors.items():
        reading, widened = report[name], tensor.float().numpy()
        np.testing.assert_allclose(reading.value, widened.mean(dtype=np.float64), rtol=1e-10)
        np.testing.assert_equal((reading.min, reading.max), (widened.min(), widened.max()))
    return samples


def squares(folder: Path, quick: bool) -> Samples:
    values = torch.randn(1 << (14 if quick else 26)).add_(1)
    read = partial(probes().read_memory, values.data_ptr(), values.numel())
    with open_logger(folder) as log:
        meters = {kind: log.meter(kind, kind) for kind in ("rms", "norm", "std")}
        work = {kind: partial(meter.write, values) for kind, meter in meters.items()}
        samples = interleave({**work, "read": read}, 1 if quick else 21)
        log.flush(1)
        for write in work.values():  # A norm is of all that a step wrote, so this one writes once.
            write()
        report = log.flush(2).result()

    widened = values.numpy().astype(np.float64)
    norm = np.linalg.norm(widened)
    expected = {"rms": norm / np.sqrt(widened.size), "norm": norm, "std": widened.std()}
    for kind, value in expected.items():
        np.testing.assert_allclose(report[kind].value, value, rtol=1e-10)
    return samples


def masked(folder: Path, quick: bool) -> Samples:
    def torchs_mean(values: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return (values * mask).sum() / mask.sum()

    samples: Samples = {}
    for size, bits in MASKED_BITS.items():
        values = torch.randn(1 << (14 if quick else bits)).add_(1)
        kept = torch.rand(values.shape) < 0.8
        masks = {f"{size} bool": kept, f"{size} float32": kept.float()}
        with open_logger(folder / size) as log:
            work = {}
            for name, mask in masks.items():
                work[name] = partial(log.meter(name).write, values, mask)
                work[f"{name} torch"] = partial(torchs_mean, values, mask)
            samples |= interleave(work, 1 if quick else 21)
            report = log.flush(1).result()

        expected = values.numpy().mean(dtype=np.float64, where=kept.numpy())
        for name, mask in masks.items():
            np.testing.assert_allclose(report[name].value, expected, rtol=1e-10)
            np.testing.assert_allclose(torchs_mean(values, mask), expected, rtol=1e-4)
    return samples


def histogram(folder: Path, quick: bool) -> Samples:
    values = torch.randn(1 << (14 if quick else 24))
    steps = itertools.count(1)
    with open_logger(folder / "ours") as log, SummaryWriter(folder / "torch") as writer:
        work = {
            "rankmeter": lambda: log.histogram("weights", values, next(steps)),
            "torch": lambda: writer.add_histogram("weights", values, next(steps)),
        }
        samples = interleave(work, 1 if quick else 51)

    ours, theirs = (events.first_histogram(folder / name) for name in ("ours", "torch"))
    np.testing.assert_equal(events.occupied_buckets(ours), events.occupied_buckets(theirs))
    np.testing.assert_equal((ours.min, ours.max, ours.num), (theirs.min, theirs.max, theirs.num))
    np.testing.assert_allclose(ours.sum_squares, theirs.sum_squares, rtol=1e-9)
    return samples


def add_scalar(folder: Path, quick: bool) -> Samples:
    steps = 2 if quick else 100
    floats = {f"train/meter_{i}": value for i, value in enumerate(torch.rand(100).tolist())}
    makers = {"a float": compat.SummaryWriter, "a float torch": SummaryWriter}
    work = {
        name: (make(folder / name), floats, itertools.count(1)) for name, make in makers.items()
    }

    def add(writer: SummaryWriter, values: dict[str, object], counter: Iterator[int]) -> None:
        for step in itertools.islice(counter, steps):
            for tag, value in values.items():
                writer.add_scalar(tag, value, step)

    samples: Samples = defaultdict(list)
    calls = steps * len(floats)
    for name, counts in turns(list(work), 1 if quick else 7):
        began = time.process_time()
        elapsed = seconds(partial(add, *work[name]))
        work[name][0].flush()  # Its thread would go on in the next one's turn.
        if counts:
            samples[name].append(elapsed / calls)
            samples[name.replace("a float", "cpu")].append((time.process_time() - began) / calls)
    for writer, _, _ in work.values():
        writer.close()

    expected = events.scalars(folder / "a float torch")
    np.testing.assert_equal(len(expected), calls * (2 if quick else 8))
    np.testing.assert_equal(events.scalars(folder / "a float") == expected, True)
    return samples
