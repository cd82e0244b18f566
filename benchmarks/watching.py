"""What it costs to watch a model: its gradients alone, and a whole training step."""

import contextlib
import itertools
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import rankmeter
import torch
from rankmeter.torch import log_module, watch
from results import BARE, WATCHED
from timing import Samples, interleave, seconds, turns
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


def operator_seconds(profile: torch.profiler.profile) -> dict[str, list[float]]:
    """The time of each outermost call of one of torch's operators, by its name and shapes."""
    calls = defaultdict(list)
    pending = [event for event in profile.events() if event.cpu_parent is None]
    for event in pending:
        if event.name.startswith("aten::"):
            calls[f"{event.name}{event.input_shapes}"].append(event.cpu_time_total / 1e6)
        else:
            pending += event.cpu_children
    return calls


def time_steps(model: Gpt2, folder: Path, quick: bool) -> Samples:
    """Each way's `<way> step`, and its `<way> rest`: the step less the model's own operators.

    Those operators are the same work in every way, and hold nearly all of a step's noise.
    """

    def step(finish: Callable[[], object]) -> None:
        nn.functional.cross_entropy(model(tokens[None, :-1])[0], tokens[1:]).backward()
        finish()
        optimizer.step()

    def profiled(way: Callable[..., contextlib.AbstractContextManager], own: Path) -> tuple:
        own.mkdir()
        optimizer.zero_grad()
        cpu = [torch.profiler.ProfilerActivity.CPU]
        with (
            way(model, own) as finish,
            torch.profiler.profile(activities=cpu, record_shapes=True, acc_events=True) as profile,
        ):
            elapsed = seconds(partial(step, finish))
        return elapsed, operator_seconds(profile)

    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # It announces each start and stop.
    tokens = torch.randint(model.words.num_embeddings, (9 if quick else 257,))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-6, fused=True)
    ways = {
        BARE: unwatched,
        f"{BARE}, again": unwatched,
        WATCHED: partial(with_rankmeter, every=50),
        f"{WATCHED}, at a window's end": partial(with_rankmeter, every=2),
        "hooks by hand": with_hooks,
        "`wandb.watch`": with_wandb,
        "`detect_anomaly`": with_anomaly_detection,
    }
    step(lambda: None)  # The optimizer makes its state.
    _, own_calls = profiled(unwatched, folder / "operators")
    samples: Samples = {f"{way} {figure}": [] for way in ways for figure in ("step", "rest")}
    for turn, (way, counts) in enumerate(turns(list(ways), 1 if quick else 7)):
        elapsed, calls = profiled(ways[way], folder / f"turn-{turn}")
        assert all(len(calls[key]) >= len(own) for key, own in own_calls.items()), way
        if counts:
            shared = sum(sum(calls[key][: len(own)]) for key, own in own_calls.items())
            samples[f"{way} step"].append(elapsed)
            samples[f"{way} rest"].append(elapsed - shared)
    return samples


def measure(folder: Path, quick: bool) -> Samples:
    model = Gpt2(quick)
    small = nn.ParameterList(torch.zeros(4096) for _ in range(10 if quick else 1000))
    return (
        time_gradients("gpt2", model, folder / "gpt2", 1 if quick else 31)
        | time_gradients("small", small, folder / "small", 1 if quick else 301)
        | time_steps(model, folder, quick)
    )
