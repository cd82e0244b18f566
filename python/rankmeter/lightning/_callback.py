"""The callback. It turns Lightning's public hooks into calls of `Call`."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from .._frameworks.trainer_log import TrainerLog
from .._logger import Logger
from ._call import Call, Loaded
from ._packages import Callback, check_supported
from ._values import Owners

_Function = TypeVar("_Function", bound=Callable[..., None])

# A checkpoint's keys. Lightning restores a callback's `state_dict` only for `fit`.
_OFFSET = "rankmeter_offset"  # What the curves add to its `global_step`.
_OWNERS = "rankmeter_names"


def _spell_out_options(init: _Function) -> _Function:
    """`LightningCLI` takes from a config only what the signature names."""
    own, dir, watch, _ = inspect.signature(init, eval_str=True).parameters.values()
    _, *options = inspect.signature(Logger, eval_str=True).parameters.values()
    vars(init)["__signature__"] = inspect.Signature([own, dir, watch, *options])
    return init


class RankmeterCallback(Callback):  # type: ignore[misc]
    """Logs what the module gives to `self.log` and `self.log_dict`, over all ranks.

    It adds the learning rate, the gradient norm, the data time, the throughput, the ETA and the
    hyperparameters. Each `fit`, `validate` and `test` waits for all ranks at its start and at its
    end. In between nothing waits for a rank or a device. It serves `lightning.pytorch` and
    `pytorch_lightning` alike.

    Its own tags are `lr` (or `lr/<i>` for several groups), `grad/total`, `time/data` and `epoch`.
    An `lr` or `epoch` that you log takes the place of ours. What goes straight to a Lightning
    logger, as from `DeviceStatsMonitor`, does not come here.

    Values:
    - Names are Lightning's, such as `loss_step`, `loss_epoch` and `loss/dataloader_idx_1`. A test's
      is `test/<name>` if training or validation has used it.
    - `batch_size` may be a tensor, and is by default the length of the batch's first tensor. Means
      are exact, but the throughput takes every rank's batch to be as large as rank 0's.
    - A TorchMetrics object gives, for an epoch, what Lightning computed from it, and for a step the
      mean of what its calls returned.
    - A NaN is left out of the point, and alerted with its own step and rank. For an epoch's minimum
      or maximum the alert names `<name>_step`.
    - After a resume in mid-epoch, an epoch's point covers the batches since then, as Lightning's
      does.

    Steps:
    - The step is `trainer.global_step` after the optimizer's step. Each validation and each epoch's
      end also ends a window.
    - With several optimizers it counts each one's steps, and `grad/total` covers the gradients that
      they used. The ETA assumes that each steps once a batch; otherwise give `total_steps`.
    - With `use_pl_optimizer=False`, each batch that updates the model is a step.
    - LBFGS gives the gradient norm of its first closure, and the values of all.
    - Under `16-mixed` the norms are unscaled, and an overflow counts in `grad/overflows`.
    - `validate` and `test` with `ckpt_path` are drawn at the checkpoint's step. A test on one
      device after a fit on several is drawn by each process that runs it, so call it on rank 0
      alone.
    - Nothing is drawn for the sanity check, a `Tuner`'s trials, `fast_dev_run`, `predict`, or a
      validation that Lightning repeats or finishes after a resume.

    Lightning itself reads `prog_bar=True` values after each batch even without a bar, and version
    2.6 reads a flag for SIGTERM before each batch of several ranks. Both wait for the device.

    Args:
        dir: The run's folder. With None no files are written.
        watch: Watches the module's layers.
        options: Those of `rankmeter.Logger`.
    """

    @_spell_out_options
    def __init__(
        self, dir: str | os.PathLike[str] | None, *, watch: bool = False, **options: Any
    ) -> None:
        self._log = TrainerLog(dir, options | {"watch": watch})
        self._owners: Owners = {}
        self._call: Call | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_call": None}

    @property
    def logger(self) -> Logger:
        """The open `Logger`, as for `note` and `histogram`. RuntimeError between calls.

        It opens in `on_train_start`, `on_validation_start` or `on_test_start`.
        """
        return (self._call.log if self._call else self._log).logger

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        check_supported(trainer)
        self._end(RuntimeError("an exception has ended the last call"))
        if stage != "predict":
            # A quick check must not take the place of the folder's curves.
            log = TrainerLog(None, {"console": False}) if trainer.fast_dev_run else self._log
            self._call = Call(trainer, stage, self, log, self._owners)

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._end(None)

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._end(exception)

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint[_OFFSET] = self._call.offset if self._call else self._log.offset
        checkpoint[_OWNERS] = dict(self._owners)
        if self._call:
            self._call.pause()

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        self._owners.update(checkpoint.get(_OWNERS, {}))
        if self._call:
            self._call.loaded = Loaded(checkpoint.get("global_step", 0), checkpoint.get(_OFFSET, 0))

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if self._call:
            self._call.start_training()

    def on_train_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int
    ) -> None:
        if self._call:
            self._call.training.start_batch(batch)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def on_before_optimizer_step(self, trainer: Any, pl_module: Any, optimizer: Any) -> None:
        if self._call:
            self._call.training.start_update(optimizer)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        if self._call:
            self._call.pause()

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        if self._call:
            self._call.start_evaluation()

    def on_test_start(self, trainer: Any, pl_module: Any) -> None:
        if self._call:
            self._call.start_evaluation()

    def _end(self, error: BaseException | None) -> None:
        call, self._call = self._call, None
        if call:
            call.end(error)
