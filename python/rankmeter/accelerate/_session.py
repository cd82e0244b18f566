"""Connects an accelerator's calls to the steps and the curves, and ends it all."""

from __future__ import annotations

import atexit
import contextlib
import multiprocessing.util
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from accelerate.data_loader import DataLoaderDispatcher, DataLoaderShard
from torch.nn.utils import clip_grad

from .. import _dynamo
from .._core import NonFiniteError, resolve_folder
from .._exits import is_crashing
from .._frameworks.patches import Patches
from .._frameworks.trainer_log import TrainerLog
from .._logger import Logger
from .._values.hparams import to_plain
from .._watching.hooks import Hooks
from . import _position, _values
from ._batches import Batches
from ._curves import Curves
from ._lasting import LastingLogger
from ._prepared import Prepared
from ._steps import Steps

# A script may compile a function that calls the accelerator.
_dynamo.exempt(
    member for part in (Steps, Batches, Curves, TrainerLog) for member in vars(part).values()
)

Method = Callable[..., Any]
_open: list[Session] = []


class Session:
    """Lasts from `attach` to `end_training`, a later `attach` or the end of the process.

    Each method that is named after one of Accelerate's takes the original first, and calls it.
    """

    def __init__(
        self, accelerator: Any, dir: str | os.PathLike[str] | None, options: Mapping[str, Any]
    ) -> None:
        self._accelerator = accelerator
        self._folder = None if dir is None else os.path.realpath(resolve_folder(dir))
        self._owner = os.getpid(), threading.get_ident()
        for other in _open[::-1]:
            if other._accelerator is accelerator or (dir and other._folder == self._folder):
                other._end(None)
        self._curves = Curves(accelerator, dir, options, self._on_open)
        _open.append(self)
        self.logger = LastingLogger(self._current_logger)
        self._steps = Steps(accelerator, self._curves)
        self._batches = Batches(self._steps, self._curves)
        self._patches, self._optimizer_patches, self._hooks = Patches(), Patches(), Hooks()
        self._patch()
        self._adopt()
        # Both run before the logger's own. A forked process skips atexit.
        atexit.register(self._leave)
        self._finalizer = multiprocessing.util.Finalize(None, self._leave, exitpriority=1)

    def _patch(self) -> None:
        for name, around in {
            "prepare": self._prepare,
            "prepare_model": self._prepare,
            "prepare_optimizer": self._prepare,
            "free_memory": self._prepare,
            "init_trackers": self._init_trackers,
            "log": self._log,
            "accumulate": self._accumulate,
            "backward": self._backward,
            "clip_grad_norm_": self._clip,
            "clip_grad_value_": self._clip,
            "save_state": self._save_state,
            "load_state": self._load_state,
            "end_training": self._end_training,
        }.items():
            self._patches.wrap(self._accelerator, name, around)  # type: ignore[arg-type]
        # A script may have imported torch's `clip_grad_norm_` by name, but that calls this.
        if hasattr(clip_grad, "_clip_grads_with_norm_"):
            self._patches.wrap(clip_grad, "_clip_grads_with_norm_", self._clip)
        elif hasattr(clip_grad, "_group_tensors_by_device_and_dtype"):  # Before torch 2.6.
            self._patches.wrap(clip_grad, "_group_tensors_by_device_and_dtype", self._group_to_clip)
        # Python looks `__iter__` up in the class, and `skip_first_batches` makes new loaders.
        for loader in DataLoaderShard, DataLoaderDispatcher:
            self._patches.wrap_class(loader, "__iter__", self._batches.follow)

    def _adopt(self) -> None:
        """Follows the objects that are prepared now, and lets go of all others."""
        self._release()
        prepared = Prepared(self._accelerator)
        self._steps.adopt(prepared)
        for optimizer in prepared.optimizers:
            self._optimizer_patches.wrap(optimizer, "step", self._step_of(optimizer))
        for model in prepared.models.values():
            self._hooks.add_before(model, self._before_forward)

    def _release(self) -> None:
        self._hooks.remove()
        self._optimizer_patches.remove()
        self._optimizer_patches = Patches()

    def _prepare(self, prepare: Method, /, *args: Any, **kwargs: Any) -> Any:
        result = prepare(*args, **kwargs)
        self._adopt()
        return result

    def _init_trackers(self, init: Method, /, *args: Any, **kwargs: Any) -> Any:
        config = _argument(args, kwargs, 1, "config")
        try:
            settings = None if config is None else to_plain(config)
        except Exception as error:  # A tracker may take what we do not.
            settings = None
            _values.warn(f"leaves out the hyperparameters: {error}")
        if settings is not None:
            self._curves.configure(settings)
        return init(*args, **kwargs)

    def _log(self, log: Method, /, *args: Any, **kwargs: Any) -> Any:
        values, step = _argument(args, kwargs, 0, "values"), _argument(args, kwargs, 1, "step")
        if isinstance(values, Mapping):
            self._steps.on_log(_values.entries(values), step, self._batches.may_be_in_step)
        else:
            _values.warn(f"leaves out a {type(values).__name__}: accelerator.log takes a mapping")
        return log(*args, **kwargs)

    def _before_forward(self, module: torch.nn.Module, args: object) -> None:
        if not torch.compiler.is_compiling() and self._is_trainer():
            if self._steps.is_evaluating():
                self._batches.on_evaluation()
            self._steps.on_forward()

    def _accumulate(self, accumulate: Method, /, *models: Any) -> Any:
        if not self._steps.is_evaluating():
            self._steps.on_work()
        return accumulate(*models)

    def _backward(self, backward: Method, /, loss: Any, **kwargs: Any) -> Any:
        self._steps.on_work()
        if self._curves.is_training:
            self._batches.on_backward()
            self._curves.log.write("backward/loss", loss)
        return backward(loss, **kwargs)

    def _clip(self, clip: Method, /, parameters: Any, *args: Any, **kwargs: Any) -> Any:
        if self._reads_before_clipping():
            parameters = [parameters] if isinstance(parameters, torch.Tensor) else list(parameters)
            self._steps.read_gradients(self._steps.prepared.owners(parameters))
        return clip(parameters, *args, **kwargs)

    def _group_to_clip(self, group: Method, /, lists: Any, *args: Any, **kwargs: Any) -> Any:
        if self._reads_before_clipping():
            prepared, gradients = self._steps.prepared, set(map(id, lists[0]))
            parameters = (p for model in prepared.models.values() for p in model.parameters())
            clipped = (parameter for parameter in parameters if id(parameter.grad) in gradients)
            self._steps.read_gradients(prepared.owners(clipped))
        return group(lists, *args, **kwargs)

    def _reads_before_clipping(self) -> bool:
        is_eager = not torch.compiler.is_compiling()
        return is_eager and self._is_trainer() and self._accelerator.sync_gradients

    def _step_of(self, optimizer: Any) -> Method:
        """The wrapper's `step` is called also when a scaler skips the optimizer's own."""

        def around(step: Method, /, *args: Any, **kwargs: Any) -> Any:
            if not self._accelerator.sync_gradients:
                return step(*args, **kwargs)
            has_closure = _argument(args, kwargs, 0, "closure") is not None
            self._steps.before_optimizer(optimizer, has_closure)
            self._batches.on_backward()  # The script may have called `loss.backward()`.
            result = step(*args, **kwargs)
            self._steps.after_optimizer(optimizer)
            if self._steps.samples and not self.logger._counts_samples:
                self._curves.logger.progress(samples=self._steps.samples)
            self._hooks.keep_first()  # The next step must begin before a watch writes to it.
            return result

        return around

    def _save_state(self, save: Method, /, *args: Any, **kwargs: Any) -> Any:
        def note_position(models: object, weights: object, checkpoint: str) -> None:
            if self._accelerator.is_local_main_process:  # Each node may have a disk of its own.
                _position.save(self._curves.position, checkpoint)

        self._curves.note_checkpoint()
        with self._accelerator.register_save_state_pre_hook(note_position), self._paused():
            return save(*args, **kwargs)

    def _load_state(self, load: Method, /, *args: Any, **kwargs: Any) -> Any:
        checkpoints: list[str] = []
        register = self._accelerator.register_load_state_pre_hook
        with register(lambda models, checkpoint: checkpoints.append(checkpoint)), self._paused():
            result = load(*args, **kwargs)
        self._curves.resume(_position.load(checkpoints[0]), self._steps.prepared)
        return result

    def _end_training(self, end_training: Method, /) -> Any:
        # A forked job keeps its process group, so the others may now await this rank in it.
        may_go_on = self._accelerator.state.fork_launched
        try:
            self._end(sys.exc_info()[1], may_go_on)  # In a `finally`, it may be failing alone.
        finally:
            result = end_training()
        _warn_of_next_log(self._accelerator)
        return result

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        self._steps.pause(True)
        try:
            yield
        finally:
            self._steps.pause(False)

    def _is_trainer(self) -> bool:
        return threading.get_ident() == self._owner[1]

    def _current_logger(self) -> Logger:
        if self not in _open:
            raise RuntimeError("the logger was closed by end_training or by a later attach")
        if self._is_trainer():
            self._steps.on_use()
        return self._curves.logger

    def _on_open(self, logger: Logger) -> None:
        self.logger._carry_over(logger)
        atexit.unregister(self._leave)
        atexit.register(self._leave)

    def _end(self, error: BaseException | None, may_go_on: bool = False) -> None:
        """Collective, unless there is an error. If this rank alone ends, and the job may go on,
        the logger is left to close at exit.
        """
        self._detach()
        try:
            self._curves.settle()
        finally:
            if error or not may_go_on or self._curves.others_end_too():
                self._curves.close(error)

    def _leave(self) -> None:
        """At exit, where a failure may look like the end. So only a complete run waits for the
        other ranks; otherwise the logger's own handler gives them 5 s.
        """
        if os.getpid() == self._owner[0] and self in _open:
            self._detach()
            with contextlib.suppress(NonFiniteError):
                self._curves.settle()
                if self._curves.is_complete and not is_crashing():
                    self._curves.close(None)

    def _detach(self) -> None:
        _open.remove(self)
        self.logger._forget()
        atexit.unregister(self._leave)
        self._finalizer.cancel()
        self._batches.stop()
        _position.remember(self._curves.position, self._steps.prepared.optimizers)
        self._release()
        self._patches.remove()


def _argument(args: tuple[Any, ...], kwargs: Mapping[str, Any], place: int, name: str) -> Any:
    return args[place] if place < len(args) else kwargs.get(name)


def _warn_of_next_log(accelerator: Any) -> None:
    """Values that come too late are not dropped in silence."""
    patches = Patches()

    def around(log: Method, /, *args: Any, **kwargs: Any) -> Any:
        patches.remove()
        if not any(session._accelerator is accelerator for session in _open):
            _values.warn("leaves out what is logged after end_training; call attach again")
        return log(*args, **kwargs)

    patches.wrap(accelerator, "log", around)
