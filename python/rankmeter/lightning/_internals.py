"""All that we use of Lightning's private parts.

No public hook has the tensors of `self.log`, runs after every other hook of a batch or an epoch, or
brackets the loader. The taps sit on the trainer's objects, so the module stays as it is.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import torch

from .._frameworks.patches import Patches
from .._types import Kind
from ._batches import leading_size


class Logged(NamedTuple):
    """One call of `self.log`, with Lightning's defaults filled in."""

    step_name: str | None
    """None without `on_step`."""
    epoch_name: str | None
    """None without `on_epoch`."""
    value: torch.Tensor | None
    """This rank's, for this batch. None for a TorchMetrics object that was only updated."""
    weight: float | torch.Tensor
    kind: Kind
    in_batch: bool
    computed: Callable[[], torch.Tensor | None] | None
    """For a TorchMetrics object: what Lightning has computed for the epoch, once that has ended."""


class Listener(Protocol):
    def take(self, logged: Logged, training: bool) -> None: ...
    def start_fetch(self) -> None: ...
    def end_fetch(self) -> None: ...
    def end_batch(self) -> None: ...
    def end_epoch(self) -> None: ...


def tap(trainer: Any, stage: str, listener: Listener) -> Patches:
    """The fetches are those of training. Batches and epochs are also those of evaluation."""
    connector, training_loop = trainer._logger_connector, trainer.fit_loop.epoch_loop
    taps = Patches()
    taps.wrap(connector, "on_batch_end", _then(listener.end_batch))
    taps.wrap(connector, "on_epoch_end", _then(listener.end_epoch))
    taps.wrap(training_loop, "_on_before_fetch", _then(listener.start_fetch))
    taps.wrap(training_loop, "_on_after_fetch", _then(listener.end_fetch))
    loops = {
        "fit": [training_loop, training_loop.val_loop],
        "validate": [trainer.validate_loop],
        "test": [trainer.test_loop],
    }
    for loop in loops[stage]:
        results = loop._results
        relay = functools.partial(_relay, listener, results, trainer.is_global_zero)
        taps.wrap(results, "log", _then(relay))
    return taps


def _then(listen: Callable[..., object]) -> Any:
    """Tells the listener of each call once it has returned, with the same arguments."""

    def around(method: Callable[..., object], /, *args: Any, **kwargs: Any) -> object:
        result = method(*args, **kwargs)
        listen(*args, **kwargs)
        return result

    return torch.compiler.disable(around)  # type: ignore[no-untyped-call]


def _relay(
    listener: Listener,
    results: Any,
    is_primary: bool,
    hook: str,
    name: str,
    value: Any,
    *,
    logger: bool,
    add_dataloader_idx: bool,
    batch_size: int | torch.Tensor | None,
    rank_zero_only: bool,
    **_: object,
) -> None:
    if not logger or (rank_zero_only and not is_primary):
        return
    indexed = add_dataloader_idx and results.dataloader_idx is not None
    result = results[f"{hook}.{name}.{results.dataloader_idx}" if indexed else f"{hook}.{name}"]
    kind = _kind(result.meta) if result.is_tensor else "mean"
    if batch_size is None:  # Lightning infers it only for the mean over an epoch.
        batch_size = results.batch_size or leading_size(results.batch) or 1
    logged = Logged(
        step_name=results._forked_name(result, on_step=True)[1] if result.meta.on_step else None,
        epoch_name=results._forked_name(result, on_step=False)[1] if result.meta.on_epoch else None,
        value=value if result.is_tensor else result._forward_cache,
        weight=batch_size if kind == "mean" else 1,
        kind=kind,
        in_batch=results.batch is not None,
        computed=None if result.is_tensor else lambda: result._computed,
    )
    listener.take(logged, results.training)


def _kind(options: Any) -> Kind:
    if options.is_mean_reduction:
        return "mean"
    if options.is_sum_reduction:
        return "sum"
    return "min" if options.is_min_reduction else "max"


def is_accumulating(trainer: Any) -> bool:
    """Under automatic optimization, whether this batch will end without an optimizer's step."""
    return bool(trainer.fit_loop._should_accumulate())


def hyperparameters(trainer: Any) -> dict[str, object]:
    """Those that Lightning gives its loggers, but as they are now: a `Tuner` changes some."""
    if not getattr(trainer, "enable_autolog_hparams", True):
        return {}
    return {
        name: value
        for owner in (trainer.datamodule, trainer.lightning_module)
        if owner is not None and owner._log_hyperparams
        for name, value in dict(owner.hparams).items()
        if name not in ("_class_path", "_instantiator")  # LightningCLI's.
    }
