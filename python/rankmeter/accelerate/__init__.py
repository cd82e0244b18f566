"""Logs a script that uses Hugging Face Accelerate, by one line: `attach(accelerator, "runs/a")`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from .._frameworks.versions import require

require("accelerate", extra="accelerate", oldest="1.0", below="2")

import accelerate  # noqa: E402

from ._session import Session  # noqa: E402

if TYPE_CHECKING:
    from .._logger import Logger

__all__ = ["Attachment", "attach"]


class Attachment:
    """What `attach` returns. It need not be kept."""

    def __init__(self, session: Session) -> None:
        self._logger = session.logger

    @property
    def logger(self) -> Logger:
        """For `note`, `meter`, `histogram` and the like, until `accelerator.end_training()`.

        Steps and flushes are made for you.
        """
        return self._logger


def attach(
    accelerator: accelerate.Accelerator, dir: str | os.PathLike[str] | None, **options: Any
) -> Attachment:
    """Draws the mean over all ranks of what `accelerator.log` is given, and the run's own figures.

    It is collective, and waits. Call it before or after `prepare`, and before `init_trackers`. It
    ends an earlier attachment of the same accelerator or folder.

    `accelerator.log` draws a point at each step in which it is called. A string is drawn as text,
    and `{"a": {"b": 1}}` as `a/b`. Points reach the files each `every` steps, and the console shows
    their mean. To get one point for each window, make the meter first: `logger.meter(name)`.

    A step begins with its first batch from a prepared loader, or else its first forward pass. An
    iteration with several optimizers is one step, and one that the fp16 scaler skips counts too. A
    value lands on the step before a validation, or in mid-accumulation on the one under way. Before
    training it lands on step 0, or the checkpoint's. A script that never steps a prepared optimizer
    is drawn at `step=`, or else at 1, 2, 3 and so on.

    A validation is a pass of the model or a prepared loader in eval mode, or between steps under
    `no_grad`. Neither it nor `save_state` counts as step time. A hang in it is a stall only while a
    prepared loader is in use. `timeout` is by default 30 minutes, or that of
    `InitProcessGroupKwargs` if that is longer.

    These come by themselves, with one point for each window:
    - `backward/loss`, `time/data`, the throughput, and `lr`, or `lr/<i>` for several groups.
    - `grad/total`, or `grad/total/<i>` for several models in the order of `prepare`. It is read
      before the accelerator's clipping or an uncompiled `clip_grad_norm_`, but not before
      `clip_grad_value_`.
    - The ETA, from `total_steps`; or else the config's `max_train_steps`, `max_steps`,
      `num_train_steps`, `train_steps` or `total_steps`; or else a prepared `OneCycleLR`, or a
      schedule of transformers or diffusers.
    - The hyperparameters of `init_trackers(config=)`. If that came first, use `logger.hparams`.

    A checkpoint that every rank saves ends the window, and a rank other than the main one may wait
    5 s there to learn that all have. Where a checkpoint lacks `rankmeter.json`, the step is the
    optimizer's or the scheduler's count, or else the folder's last.

    `end_training` on every rank closes the log and restores what was wrapped. Otherwise the exit
    does, and a rank that leaves 5 s before the main process may warn of lost contact, though its
    values are kept. The logger is opened anew at the first step, so a `rankmeter.torch.watch` of
    your own must come after that.

    rankmeter waits for the device only to allocate: at the 57th name, and each time their number
    doubles. Accelerate waits for a batch's copy, unless it has `non_blocking=True` and pinned
    memory, and for the fp16 scaler's check, unless the optimizer is fused.

    Args:
        options: Those of `Logger`, and `watch=True` to watch the prepared models.
    """
    if not isinstance(accelerator, accelerate.Accelerator):
        raise TypeError(
            'attach takes an Accelerator first, as in attach(accelerator, "runs/a"), '
            f"not {type(accelerator).__name__}"
        )
    return Attachment(Session(accelerator, dir, options))
