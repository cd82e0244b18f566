"""What it costs to watch a model: its gradients alone, and a whole training step."""

import contextlib
import itertools
import os
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import rankmeter
import torch
from rankmeter.torch import log_module, watch
from results import BARE, OTHER_WATCHERS, WATCHERS
from timing import Samples, interleave, turns
from torch import nn

# A way to watch is a context, which gives what to call between `backward` and the optimizer's step.
Watcher = Iterator[Callable[[], object]]


class Gpt2(nn.Module):
    """GPT-2's 148 parameters, with random values and no dropout."""

    def __init__(self, quick: bool) -> None:
        super().__init__()
        words, width, depth = (50, 24, 2) if quick else (50_257, 768, 12)
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(1024, width)
        options = {"dropout": 0, "activation": "gelu", "batch_first": True, "norm_first": True}
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 12, 4 * width, **options) for _ in range(depth)
        )
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, words, bias=False)
        self.words.weight = self.head.weight

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        length = tokens.shape[1]
        x = self.words(tokens) + self.places(torch.arange(length))
        mask = nn.Transformer.generate_square_subsequent_mask(length)
        for block in self.blocks:
            x = block(x, mask, is_causal=True)
        return self.head(self.norm(x))


def open_logger(folder: Path, every: int) -> rankmeter.Logger:
    return rankmeter.Logger(folder, every=every, jsonl=False, console=False)


def total_norm(model: nn.Module) -> float:
    return sum(p.grad.double().square().sum().item() for p in model.parameters()) ** 0.5


def time_gradients(label: str, model: nn.Module, folder: Path, rounds: int) -> Samples:
    for parameter in model.parameters():
        parameter.grad = torch.randn_like(parameter)
    gradients = [parameter.grad for parameter in model.parameters()]
    with open_logger(folder, every=10**9) as log:
        watcher, steps = watch(log, model), itertools.count(1)

        def read() -> None:
            watcher.gradients()
            log.step(next(steps))

        work = {
            f"{label} watch": read,
            f"{label} log_module": partial(log_module, log, model, 1, histograms=False),
            f"{label} foreach": partial(torch._foreach_norm, gradients),
        }
        samples = interleave(work, rounds)
        report = log.flush(next(steps)).result()
        watcher.remove()
    norms = [report["grad/total"].value, report["grad_norm"].value]
    np.testing.assert_allclose(norms, total_norm(model), rtol=1e-6)
    return samples


@contextlib.contextmanager
def unwatched(model: nn.Module, folder: Path) -> Watcher:
    yield lambda: None


@contextlib.contextmanager
def with_rankmeter(model: nn.Module, folder: Path, every: int) -> Watcher:
    def finish() -> None:
        watcher.gradients()
        if flush := log.step(2):
            flushes.append(flush)

    flushes = []
    with open_logger(folder, every) as log:
        watcher = watch(log, model)
        watcher.gradients()  # The first call lists the parameters, which a steady one does not.
        log.step(1)
        yield finish
        report = (flushes[0] if flushes else log.flush(2)).result()
        watcher.remove()
    assert report["grad/total"].value > 0 and report["output_grad/blocks.1"].value > 0
    assert ("weight/norm.bias" in report.meters) == bool(flushes) and not report.alerts


@contextlib.contextmanager
def with_hooks(model: Gpt2, folder: Path) -> Watcher:
    def measure(tensor: torch.Tensor) -> None:
        figures.append(tensor.detach().square().mean().sqrt())

    def after_forward(module: nn.Module, inputs: object, output: torch.Tensor) -> None:
        measure(output)
        output.register_hook(measure)

    def finish() -> None:
        figures.extend(torch._foreach_norm([parameter.grad for parameter in model.parameters()]))
        assert torch.stack(figures).isfinite().all()

    figures: list[torch.Tensor] = []
    with contextlib.ExitStack() as hooks:
        for module in model.words, model.places, *model.blocks, model.norm, model.head:
            hooks.enter_context(module.register_forward_hook(after_forward))
        yield finish


@contextlib.contextmanager
def with_wandb(model: nn.Module, folder: Path) -> Watcher:
    os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", WANDB_SILENT="true")
    import wandb

    with wandb.init(dir=folder) as run:
        run.watch(model, log="gradients", log_freq=1)
        yield lambda: run.log({})
        run.unwatch(model)


@contextlib.contextmanager
def with_anomaly_detection(model: nn.Module, folder: Path) -> Watcher:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That it is slow.
        with torch.autograd.detect_anomaly():
            yield lambda: None


def time_steps(model: Gpt2, folder: Path, quick: bool) -> Samples:
    """Under `<group>/<way>/<piece>`, the process's CPU time for that piece of each round's step.

    A step is cut at each block, going forward and going back. A disturbance then spoils a few
    pieces of a round, which their medians ignore, and not the whole round.
    """

    def mark(*_: object) -> None:
        marks.append(time.process_time())

    def mark_both_ways(module: nn.Module, inputs: object, output: torch.Tensor) -> None:
        mark()
        output.register_hook(mark)

    def step(finish: Callable[[], object]) -> None:
        optimizer.zero_grad()
        marks.clear()
        mark()
        loss = nn.functional.cross_entropy(model(tokens[None, :-1])[0], tokens[1:])
        for work in loss.backward, finish, optimizer.step:
            mark()
            work()
        mark()

    marks: list[float] = []
    tokens = torch.randint(model.words.num_embeddings, (9 if quick else 257,))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-6, fused=True)
    for module in *model.blocks, model.norm, model.head:
        module.register_forward_hook(mark_both_ways)
    ours = unwatched, partial(with_rankmeter, every=50), partial(with_rankmeter, every=2)
    others = with_hooks, with_wandb, with_anomaly_detection
    groups = {
        "ours": (dict(zip(WATCHERS, ours, strict=True)), 16),
        "others": (dict(zip(OTHER_WATCHERS, others, strict=True)), 3),
    }
    samples: Samples = defaultdict(list)
    for group, (ways, rounds) in groups.items():
        ways = {BARE: unwatched} | ways
        for turn, (way, counts) in enumerate(turns(list(ways), 1 if quick else rounds)):
            (own := folder / f"{group}-{turn}").mkdir()
            with ways[way](model, own) as finish:
                step(finish)
            for piece, (start, end) in enumerate(itertools.pairwise(marks) if counts else ()):
                samples[f"{group}/{way}/{piece}"].append(end - start)
    return samples


def measure(folder: Path, quick: bool) -> Samples:
    model = Gpt2(quick)
    small = nn.ParameterList(torch.zeros(4096) for _ in range(10 if quick else 1000))
    return (
        time_gradients("gpt2", model, folder / "gpt2", 1 if quick else 31)
        | time_gradients("small", small, folder / "small", 1 if quick else 301)
        | time_steps(model, folder, quick)
    )
