"""The runs of sizes.py that are hand-written loops."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import rankmeter

# A case prepares its data, and gives the run. That returns a curve's name and number of points.
Run = Callable[[Path], tuple[str, int]]


def open_logger(folder: Path, every: int, *sinks: rankmeter.Sink) -> rankmeter.Logger:
    """The timeout lets `close` wait for a tracker that has fallen far behind."""
    return rankmeter.Logger(
        folder, every=every, console=False, group="self", sinks=sinks, timeout=600
    )


def watched_meters(meters: int) -> Run:
    """A layer has two parameters and an output, and so six meters. There are 20 steps."""
    import torch
    from rankmeter.torch import watch

    model = torch.nn.Sequential(*(torch.nn.LayerNorm(16) for _ in range(math.ceil(meters / 6))))
    inputs = torch.randn(4, 16)
    model(inputs).sum().backward()  # The gradients' memory is the model's.

    def run(folder: Path) -> tuple[str, int]:
        with open_logger(folder, every=10) as log:
            watcher = watch(log, model)
            for step in range(1, 21):
                model(inputs).sum().backward()
                watcher.gradients()
                log.step(step)
        return "output/0", 2

    return run


def each_step_points(steps: int) -> Run:
    """Four windows of that many steps, of 100 meters that also look for spikes."""
    values = np.random.default_rng(0).random((steps, 100))

    def run(folder: Path) -> tuple[str, int]:
        with open_logger(folder, every=steps) as log:
            meters = [log.meter(f"loss_{i}", spike=6) for i in range(100)]
            for step in range(1, 4 * steps + 1):
                for meter, value in zip(meters, values[step % steps].tolist(), strict=True):
                    meter.write(value)
                log.step(step)
        return "loss_0", 4 * steps

    return run


def long_run(steps: int) -> Run:
    """Each step has a note, a timer, a rate, a mask and a loss that is searched for spikes."""
    losses = np.random.default_rng(0).random((997, 8))
    mask = np.arange(8) < 6

    def run(folder: Path) -> tuple[str, int]:
        with open_logger(folder, every=50) as log:
            loss, tokens = log.meter("loss", spike=6), log.meter("tokens", kind="rate")
            log.derive("perplexity", lambda report: math.exp(report["loss"].value))
            for step in range(1, steps + 1):
                log.note(f"batch {step}")
                with log.timer("time/step"):
                    loss.write(losses[step % len(losses)], weight=mask)
                    tokens.write(6)
                log.step(step)
        return "perplexity", steps // 50

    return run


def vector(elements: int) -> Run:
    """1,000 steps, with the usual window."""
    values = np.random.default_rng(0).random(elements)

    def run(folder: Path) -> tuple[str, int]:
        with open_logger(folder, every=50) as log:
            for step in range(1, 1001):
                log.write_each("load", values)
                log.step(step)
        return f"load/{elements - 1}", 20

    return run


def summary_tags(tags: int) -> Run:
    """100 steps."""
    from rankmeter.compat.tensorboard import SummaryWriter

    names = [f"tag_{i}" for i in range(tags)]

    def run(folder: Path) -> tuple[str, int]:
        with SummaryWriter(folder) as writer:
            for step in range(1, 101):
                for name in names:
                    writer.add_scalar(name, step / 7, step)
        return names[-1], 100

    return run
