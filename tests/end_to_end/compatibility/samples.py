"""One object of each type that can be pickled, and a description of what it holds."""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import rankmeter
import torch
from rankmeter.compat import imaginaire
from rankmeter.torch import WeightStats
from rankmeter.wandb import WandbSink

STORED = Path(__file__).resolve().parent / "stored"

PRESETS = {
    "vissl": {"steps_per_epoch": 5, "window": 7, "batch_size": 32},
    "mmf": {
        "losses": ["a", "b"],
        "json": True,
        "experiment": "trial",
        "monitor": "val/accuracy",
        "maximize": True,
    },
}

_STALL = {
    "kind": "stall",
    "step": 7,
    "time": 1.5,
    "ranks": [2, 5],
    "host": "node1",
    "name": "data",
    "note": "shard 7",
    "message": "no step for 120 s",
}


class _Keeper(rankmeter.Sink):
    def __init__(self) -> None:
        self.entries: dict[str, object] = {}

    def on_scalar(self, entry: object) -> None:
        self.entries[type(entry).__name__] = entry

    on_histogram = on_image = on_text = on_scalar


def _logged() -> dict[str, object]:
    keeper, memory = _Keeper(), rankmeter.GpuMemory(1, 2, 3, 4)
    options = {"every": 0, "total_steps": 10, "console": False, "on_nonfinite": "raise"}
    log = rankmeter.Logger(sinks=[keeper], **options)
    log.scalar("fid", 31.5, 1)
    log.text("note", "*first* start", 1)
    log.image("sample", np.arange(6, dtype=np.uint8).reshape(2, 3), 1)
    log.histogram("weights", np.array([1.0, 1.25]), 1)
    log.progress(epoch=2, samples=64)
    log.step(1)
    log.meter("loss", kind="sum").write(np.array([1.0, 3.0]), weight=2)
    log.write("grad", math.nan)
    log.step(2)
    report = log.flush(2).result()
    found = [memory, report, report["loss"], report.alerts[0], report.progress, log.health()]
    try:
        log.close()
    except rankmeter.NonFiniteError as error:
        found.append(error)
    return keeper.entries | {type(value).__name__: value for value in found}


def _format_error() -> ValueError:
    with tempfile.TemporaryDirectory() as dir:
        Path(dir, "metrics.jsonl").write_text("[]\n")
        try:
            rankmeter.read(dir)
        except ValueError as error:  # Made again, without the temporary path.
            return type(error)(Path("runs/a/metrics.jsonl"), error.line, error.problem)
    raise AssertionError("a malformed line was read")


def make(run: Path) -> dict[str, object]:
    """By the name of each one's file."""
    stored = rankmeter.read(run)
    slow_rank = rankmeter.SlowRank.__new__(rankmeter.SlowRank)  # One process has none.
    slow_rank.__setstate__(stored.slow_ranks[0])
    incident = rankmeter.Incident.__new__(rankmeter.Incident)
    incident.__setstate__(_STALL)
    # A stand-in for W&B's run, made of what any process can unpickle.
    rows: list[object] = []
    wandb_run = SimpleNamespace(define_metric="".format, log=rows.append, rows=rows)
    return _logged() | {
        "SlowRank": slow_rank,
        "Incident": incident,
        "Run": stored,
        "read": rankmeter.read,
        "FormatError": _format_error(),
        "Sink": rankmeter.Sink(),
        "WandbSink": WandbSink(None),
        "WandbSink-with-run": (WandbSink(wandb_run, step_metric="update"), rows),
        "WeightStats": WeightStats(*map(torch.tensor, (1.0, 2.0, 3.0))),
        "Meter": imaginaire.Meter("gen/total", reduce=False),
        **{f"Preset-{name}": rankmeter.Preset(name, **given) for name, given in PRESETS.items()},
    }


def describe(value: Any, path: str) -> Iterator[str]:
    """One line for each public member, however deep, so that a new member only adds lines."""
    if _is_ours(value):
        yield f"{path} is a {type(value).__name__}"
        for name in dir(value):
            if not name.startswith("_") and not callable(member := getattr(value, name)):
                yield from describe(member, f"{path}.{name}")
    elif isinstance(value, dict) and any(_is_ours(item) for item in value.values()):
        for key, item in value.items():
            yield from describe(item, f"{path}[{key!r}]")
    elif isinstance(value, list | tuple) and any(_is_ours(v) or type(v) is dict for v in value):
        for index, item in enumerate(value):
            yield from describe(item, f"{path}[{index}]")
    else:
        yield f"{path} = {value.__name__ if callable(value) else repr(value)}"


def _is_ours(value: object) -> bool:
    return type(value).__module__.startswith("rankmeter")
