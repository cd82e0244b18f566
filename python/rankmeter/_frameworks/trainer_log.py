"""One run's log, over all of a framework's calls to train and to evaluate."""

from __future__ import annotations

import inspect
import os
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._core import find_ending, resolve_folder, to_integer
from .._logger import Logger
from .._types import Kind, Value
from .call import Call
from .past import Past, share

if TYPE_CHECKING:
    import torch

_DEFAULT_EVERY = 50
_WHOLE_OPTIONS = ("every", "total_steps", "resume_step", "histograms_every")


class TrainerLog:
    """Opens a `Logger` for each call of the framework, so the files are whole when that returns.

    Its methods take the framework's count of finished optimizer steps. The curves' step is that
    count plus `offset`, which is 0 until the framework counts from 0 a second time.

    Opening and closing are collective. It is for the training thread. A copy of it is closed.
    """

    def __init__(self, dir: str | os.PathLike[str] | None, options: Mapping[str, Any]) -> None:
        self.dir = None if dir is None else Path(resolve_folder(dir))
        self._options = given_options(options)
        self._watch = self._options.pop("watch", False)
        if not isinstance(self._watch, bool):
            raise TypeError(f"watch is True or False, not {self._watch!r}")
        inspect.signature(Logger).bind(dir, **self._options)
        self._resume_step: int | None = self._options.pop("resume_step", None)
        if "sinks" in self._options:
            self._options["sinks"] = list(self._options["sinks"])
        self.every = _period(self._options)
        """The steps in a window; 0 if there is no period, or a preset has a schedule instead."""
        self._made_at = time.time()
        self.offset = 0
        self._subfolder = ""
        self._ranks: dict[str, Any] = {}
        self._left: dict[int, Past] = {}  # By each process's last call, under its id.
        # The true step and values of an evaluation that was drawn after an earlier job's curves.
        self._displaced: tuple[int, dict[str, float]] | None = None
        self._call: Call | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_call": None, "_left": {}}

    @property
    def is_open(self) -> bool:
        return self._call is not None

    @property
    def logger(self) -> Logger:
        return self._open_call.logger

    @property
    def step(self) -> int:
        """The curves' last step that has ended, `offset` included."""
        return self._open_call.step

    def open_training(
        self,
        step: int,
        *,
        offset: int | None = None,
        total_steps: int | None = None,
        device: torch.device | None = None,
        subfolder: str = "",
        alone: bool = False,
    ) -> None:
        """Continues the curves from `step`, and hides what the folder holds after that.

        Args:
            offset: After a checkpoint was loaded, the `offset` that was stored in it.
            subfolder: For a trial of a search, which is a run of its own.
            alone: The call runs in this process only, whatever process group there is.
        """
        self._begin(alone)
        if subfolder != self._subfolder:
            self._subfolder, self._left, self.offset = subfolder, {}, 0
        # The option serves a script that loads its own checkpoint, so the framework counts from 0.
        resume_step, self._resume_step = self._resume_step, None
        if offset is not None or step > 0:
            self.offset = self.offset if offset is None else offset
            resume_step = step + self.offset
        elif resume_step is not None:
            self.offset = resume_step
        elif (
            past := self._agree(lambda: self._remembered() or self._stored())
        ) and not past.foreign:
            resume_step = self.offset = past.step
        else:
            self.offset = 0
        total = None if total_steps is None else total_steps + self.offset
        self._open(step + self.offset, device, resume_step=resume_step, total_steps=total)
        displaced, self._displaced = self._displaced, None
        if displaced and displaced[0] == step + self.offset:
            for name, value in displaced[1].items():
                self.logger.scalar(name, value, displaced[0])

    def open_evaluation(
        self,
        step: int,
        *,
        offset: int | None = None,
        device: torch.device | None = None,
        alone: bool = False,
    ) -> None:
        """Lands on `step`, or on the folder's last step if that is later.

        To go back would hide the rest of the curves, and a script that only evaluates counts 0.

        It replaces a point that has the same name and step.
        """
        self._begin(alone)
        true_step = step + (self.offset if offset is None else offset)
        past = self._agree(lambda: self._stored() or self._remembered())
        landing = max(true_step, past.step) if past else true_step
        call = self._open(landing, device, resume_step=landing if past else None)
        call.foreign = past is not None and past.foreign
        if landing != true_step and call.foreign:
            call.true_step = true_step

    def write(
        self,
        name: str,
        value: Value,
        weight: Value = 1,
        kind: Kind = "mean",
        reduce: bool = True,
        each_step: bool = False,
    ) -> None:
        """A value that cannot be taken is a warning. A meter that exists keeps its options."""
        self._open_call.write(name, value, weight, kind, reduce, each_step)

    def hparams(self, values: object) -> None:
        """TensorBoard reads only a run's first ones, so give them all at once."""
        with self._open_call.tolerating("the hyperparameters"):
            self.logger.hparams(values)

    def observe(self, model: torch.nn.Module, scaler: Any = None, name: str = "") -> None:
        """Watches the model until `close`: all of it with `watch=True`, else its gradient norm."""
        from ..torch import _watch_total, watch

        call = self._open_call
        with call.tolerating("the model's figures"):
            begin = watch if self._watch else _watch_total
            call.watches[name] = begin(call.logger, model, name=name, scaler=scaler)

    def forget_models(self) -> None:
        """Ends `observe` early, so that their memory can be freed."""
        watches = self._open_call.watches
        while watches:
            watches.popitem()[1].remove()

    def gradients(self, step: int | None = None, names: Iterable[str] | None = None) -> None:
        """Reads the observed models' gradients, before they are clipped.

        Args:
            step: The one under way; by default the last + 1.
            names: Those of the models to read; by default all.
        """
        call = self._open_call
        with call.tolerating("the gradients"):
            for name in call.watches.keys() if names is None else names:
                if watcher := call.watches.get(name):
                    watcher.gradients(None if step is None else call.due(step + self.offset))

    def learning_rates(self, optimizers: Iterable[Any]) -> None:
        """Writes `lr`, or with several groups of parameters `lr/<i>`."""
        rates = [group.get("lr") for optimizer in optimizers for group in optimizer.param_groups]
        for index, rate in enumerate(rates):
            self.write(f"lr/{index}" if len(rates) > 1 else "lr", rate, kind="last")

    def end_step(self, step: int) -> None:
        """Flushes at a multiple of `every`, and also when the count has jumped over one."""
        call = self._open_call
        before, call.step = call.step, step + self.offset
        if call.logger.step(call.step) is None and call.passes_period(before):
            call.logger.flush(call.step)

    def end_validation(self) -> None:
        """Collective. What was written since the last step ended is drawn at that step."""
        call = self._open_call
        flush = call.logger.flush(call.step)
        if call.true_step is not None:
            call.flushes.append(flush)

    def close(self, error: BaseException | None = None) -> None:
        """Idempotent. After an error it gives the other ranks 5 s, so that this one may die."""
        call, self._call = self._call, None
        if call is None:
            return
        self._left[os.getpid()] = Past(call.step, call.foreign)
        for watcher in call.watches.values():
            watcher.remove()
        call.logger.__exit__(None, error, None)
        if error is None and call.true_step is not None:
            earlier = self._displaced[1] if self._displaced else {}
            self._displaced = call.true_step, earlier | call.values()

    @property
    def _open_call(self) -> Call:
        if self._call is None:
            raise RuntimeError("the logger is open only while the model is trained or evaluated")
        return self._call

    @property
    def _folder(self) -> Path | None:
        return self.dir and self.dir / self._subfolder

    def _begin(self, alone: bool) -> None:
        self.close(RuntimeError("an exception has ended the last call"))
        self._ranks = {"group": "self"} if alone else {}

    def _agree(self, find: Callable[[], Past | None]) -> Past | None:
        """Collective. Only the primary's word counts, since it may have made calls alone."""
        return share(find, self._ranks | self._options)

    def _remembered(self) -> Past | None:
        """The last step that ended. A spawned or forked process knows of none."""
        return self._left.get(os.getpid())

    def _stored(self) -> Past | None:
        """It includes a step that an exception ended, whose alert an evaluation must not hide."""
        if self._folder and (ending := find_ending(self._folder)):
            step, trained_at = ending
            return Past(step, foreign=trained_at < self._made_at)
        return None

    def _open(self, step: int, device: torch.device | None, **found: Any) -> Call:
        if device is not None and device.type == "cuda":
            found["device"] = device
        options = found | self._ranks | self._options
        self._call = Call(Logger(self._folder, **options), step, self.every)
        return self._call


def given_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """With steps as ints. A configuration's None must not override what the framework knows."""
    return {
        name: to_integer(value, name) if name in _WHOLE_OPTIONS else value
        for name, value in options.items()
        if value is not None
    }


def _period(options: Mapping[str, Any]) -> int:
    if (every := options.get("every")) is None:
        return 0 if options.get("preset") else _DEFAULT_EVERY
    if every < 0:
        raise ValueError(f"every is {every}: give a number of steps, or 0 for never")
    return int(every)
