"""Stands in for `torch.utils.tensorboard`. `SummaryWriter` lists what differs."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any, TypeVar

from .. import _dynamo
from .._copies import Shared
from .._core import SummaryLog, resolve_folder
from .._imported import imported
from .._values.hparams import to_hparams, to_settings
from .._values.mappings import flatten
from .._values.pictures import is_picture, to_pixels, unmasked
from . import _bins, _trackers
from ._summary_logs import LogHolder
from ._torch_encoders import FileWriter, TorchWriter, has_encoders

__all__ = ["SummaryWriter"]

_Self = TypeVar("_Self", bound="SummaryWriter")
# How the extension refuses a value that it cannot read as it is, or a log that another thread has
# just closed. Each call then tries once more, and lets a second refusal through.
_REFUSALS = (TypeError, ValueError)


class SummaryWriter(Shared, TorchWriter):  # type: ignore[misc]
    """torch's `SummaryWriter`, whose scalars, histograms, images and text wait for no GPU.

    Scalars also go to metrics.jsonl, and a NaN gives an alert. The methods that are not defined
    here are torch's own. All are thread-safe.

    `add_scalars` goes to metrics.jsonl as `<main_tag>/<key>`, and `add_hparams` in its own folder.
    Only that and torch's own methods need the `tensorboard` package. Steps may come in any order,
    and may be CUDA tensors. `rankmeter.read` keeps a tag's last value at a step, and reads a
    missing step as 0.

    It differs from torch's in these ways:
    - A scalar that is a NaN or an Inf keeps its point, and a histogram holds its finite values.
      After a tag's tenth alert, they are joined into one a minute.
    - With the default `bins`, values beyond 1e20 get a bin. bfloat16 is read exactly.
    - `None` gives no point. Lists, nested mappings, PIL images and configuration objects are taken
      as a `Logger` takes them. A step with a fraction, or a blank image, gives a warning.
    - `purge_step` also applies to `rankmeter.read`. Without it a used folder keeps all its points.
    - A writer closes when it is collected, or at exit. In a forked process or after a pickle it
      opens an event file of its own. A deep copy shares it.
    - Trackers that listen to each call of torch's writer get no scalars, histograms, images or
      text, and a warning says so. With either writer, W&B 0.32 stops following the main run once
      `add_scalars` has made a subfolder whose name sorts after "events".

    A call does wait:
    - if it is the first on a GPU that was not in use when the writer was made, or needs more
      memory;
    - for a device image of more than 64 MiB, or such a histogram whose `bins` is a count or a rule;
    - for a tensor on another kind of device, such as MPS;
    - while 256 MiB of calls, about a million scalars, wait for the disk. If that hangs for 10 s,
      calls go on, and values beyond 512 MiB are dropped with a warning. So is a value for which the
      GPU needs over 300 s.

    In a `group`, background threads meet twice a second, and a rank may leave out any tag. A point
    that lacks some ranks is also written once all have called `flush`, and a later value writes it
    again. Histograms, images and the rest are rank 0's own. Making and closing wait up to 300 s, or
    5 s after an exception or at exit. `flush` gives the others 5 s, unless they missed the last
    one. After `close`, or once a rank has died, rank 0 writes its own values and warns of that.

    Args:
        max_queue: Has no effect. The queue is bounded by its bytes.
        flush_secs: With `group`, how long a point waits for a rank's value, but 30 s at most.
            Whatever it is, records reach the system within a quarter of a second.
        group: A torch process group or an mpi4py communicator, over which scalars are averaged by
            tag and step. Only its rank 0 writes files. Making and closing the writer are then
            collective, and wait.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
        *,
        group: object = None,
    ) -> None:
        now = datetime.now().strftime("%b%d_%H-%M-%S")
        self.log_dir = log_dir or os.path.join("runs", f"{now}_{socket.gethostname()}{comment}")
        if os.fsdecode(self.log_dir).startswith("~"):  # torch's methods take it as it stands.
            self.log_dir = resolve_folder(self.log_dir)
        self.purge_step = purge_step
        self.max_queue = max_queue
        self.flush_secs = flush_secs
        self.filename_suffix = filename_suffix
        self.default_bins = list(_bins.DEFAULT_EDGES)
        self.file_writer: FileWriter | None = None
        self.all_writers: dict[str, FileWriter] | None = None
        self._log_holder = LogHolder(group)
        self._sub_runs: set[tuple[str, str]] = set()
        self._open_log()
        _trackers.warn_of_listeners()
        _dynamo.exempt(vars(SummaryWriter).values())

    def get_logdir(self) -> str | os.PathLike[str]:
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Any = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        style = (2 if double_precision else 1) if new_style else 0  # As `ScalarStyle`.
        log = self._log_holder.log or self._open_log()
        try:
            return log.scalar(tag, scalar_value, global_step, walltime, style, None)
        except _REFUSALS:
            pass
        self._open_log().scalar(
            tag, _on_host(scalar_value), _on_host(global_step), walltime, style, None
        )

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Each key has a run of its own in TensorBoard, and is `<main_tag>/<key>` to `read`."""
        walltime = time.time() if walltime is None else walltime
        for key, value in flatten(tag_scalar_dict).items():
            self._add_natively("scalar", main_tag, value, global_step, walltime, 0, key)
            if (main_tag, key) not in self._sub_runs and self._open_log().is_primary:
                self._sub_runs.add((main_tag, key))
                _trackers.show_to_wandb(f"{self.log_dir}/{main_tag.replace('/', '_')}_{key}")

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: Any = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        """Of the finite values. Any others give an alert."""
        is_default = isinstance(bins, str) and bins == "tensorflow"
        native_bins = _bins.to_native(self.default_bins if is_default else bins)
        self._add_natively("histogram", tag, values, global_step, walltime, native_bins, max_bins)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        self._add_pixels(tag, img_tensor, global_step, walltime, dataformats)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        self._add_pixels(tag, img_tensor, global_step, walltime, dataformats)

    def add_text(
        self, tag: str, text_string: str, global_step: Any = None, walltime: float | None = None
    ) -> None:
        arguments = tag + "/text_summary", text_string
        try:
            return self._open_log().text(*arguments, global_step, walltime)
        except _REFUSALS:
            pass
        self._open_log().text(*arguments, _on_host(global_step), walltime)

    def add_hparams(
        self,
        hparam_dict: Any,
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: dict[str, list[Any]] | None = None,
        run_name: str | None = None,
        global_step: Any = None,
    ) -> None:
        """Writes a run of its own below the folder, and waits for that."""
        from torch.utils.tensorboard import summary

        if not isinstance(metric_dict, Mapping):
            raise TypeError(f"metric_dict must be a mapping, not {type(metric_dict).__name__}")
        given = to_settings(hparam_dict).items()
        hparams = to_hparams({name: _first(value) for name, value in given if value is not None})
        metrics = flatten(metric_dict)
        encode: Any = summary.hparams
        summaries = encode(hparams, metrics, hparam_domain_discrete)
        if not self._open_log().is_primary:
            return
        dir = os.path.join(self.log_dir, run_name or str(time.time()))
        run = self if os.path.abspath(dir) == os.path.abspath(self.log_dir) else SummaryWriter(dir)
        for encoded in summaries:
            run._get_file_writer().add_summary(encoded, global_step)
        run._open_log().hparams(hparams)
        for name, value in metrics.items():
            run.add_scalar(name, value, global_step)
        if run is not self:
            run.close()

    def add_embedding(
        self,
        mat: Any,
        metadata: Any = None,
        label_img: Any = None,
        global_step: Any = None,
        tag: str = "default",
        metadata_header: Any = None,
    ) -> None:
        """torch's, which writes files by itself."""
        if not has_encoders():
            raise ImportError("add_embedding uses torch's encoder: pip install torch tensorboard")
        if self._open_log().is_primary:
            super().add_embedding(mat, metadata, label_img, global_step, tag, metadata_header)

    def flush(self) -> None:
        """Waits until all that was added can be read. In a group, call it on every rank."""
        if log := self._log_holder.log:
            log.flush()

    def close(self) -> None:
        """Waits until all is durable. A later call that adds opens a new event file."""
        self.file_writer = self.all_writers = None
        self._log_holder.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, exc_type: object, exc_val: BaseException | None, exc_tb: object) -> None:
        """Closes. A rank that fails alone gives its group 5 s, so that it is free to die."""
        if exc_val is not None:
            self._log_holder.close(leaving=True)
        self.close()

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"file_writer": None, "all_writers": None}

    def _open_log(self) -> SummaryLog:
        if log := self._log_holder.log:
            return log
        purge_step, self.purge_step = self.purge_step, None
        log = self._log_holder.open(self.log_dir, self.filename_suffix, purge_step, self.flush_secs)
        self.file_writer = FileWriter(self.log_dir, log)
        self.all_writers = {str(self.log_dir): self.file_writer}
        if log.is_primary:
            _trackers.show_to_wandb(str(self.log_dir))
        return log

    def _get_file_writer(self) -> FileWriter:
        """torch's methods write through this, and so do libraries that extend them."""
        log = self._open_log()
        return self.file_writer or FileWriter(self.log_dir, log)

    def _add_natively(self, method: str, tag: str, value: Any, step: Any, *rest: object) -> None:
        try:
            getattr(self._open_log(), method)(tag, value, step, *rest)
            return
        except _REFUSALS:
            pass
        getattr(self._open_log(), method)(tag, _on_host(value), _on_host(step), *rest)

    def _add_pixels(
        self, tag: str, pixels: Any, step: Any, walltime: float | None, dataformats: str
    ) -> None:
        if is_picture(pixels):
            pixels, dataformats = to_pixels(pixels), "NCHW"
        pixels = unmasked(pixels)
        try:
            return self._add_natively("image", tag, pixels, step, walltime, dataformats.upper())
        except _REFUSALS:
            if not has_encoders():
                raise
        # It takes a few more forms, such as grey with alpha, and has the errors that callers know.
        super().add_image(tag, pixels, step, walltime, dataformats)


def _on_host(value: Any) -> Any:
    """What torch's writer would make of it. For a tensor on a device, this waits."""
    if isinstance(value, str):
        return float(value)
    if (torch := imported("torch")) and isinstance(value, torch.Tensor):
        return None if value.is_meta else value.detach().cpu()
    if (numpy := imported("numpy")) and isinstance(value, numpy.ndarray | numpy.generic):
        return numpy.asarray(value, dtype=float)
    return value


def _first(hparam: Any) -> object:
    """Of a vector, torch keeps the first element."""
    return hparam[0].item() if hasattr(hparam, "numel") and hparam.ndim == 1 else hparam
