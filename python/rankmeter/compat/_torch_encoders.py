"""torch's `SummaryWriter` as a set of encoders, whose events go to our event file."""

from typing import Any

from .._core import SummaryLog

TorchWriter: Any
_TorchFileWriter: Any

try:
    from torch.utils import tensorboard
except ImportError as error:
    _REASON = str(error)

    class _WithoutEncoders:
        def __getattr__(self, name: str) -> Any:
            if not name.startswith("add_"):
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

            def refuse(*arguments: object, **keywords: object) -> None:
                raise ImportError(
                    f"{name} uses torch's encoder, which cannot be imported ({_REASON}): "
                    "pip install torch tensorboard"
                )

            return refuse

    TorchWriter = _TorchFileWriter = _WithoutEncoders
else:
    TorchWriter, _TorchFileWriter = tensorboard.SummaryWriter, tensorboard.FileWriter


def has_encoders() -> bool:
    return hasattr(TorchWriter, "add_scalar")


class FileWriter(_TorchFileWriter):  # type: ignore[misc]
    """Where torch's methods, and libraries that encode for themselves, put their events."""

    def __init__(self, log_dir: object, log: SummaryLog) -> None:
        self.event_writer = _EventWriter(str(log_dir), log)


class _EventWriter:
    """Stands for TensorBoard's `EventFileWriter`.

    A file of its own would not do: TensorBoard's Python reader follows only a folder's last file.
    """

    def __init__(self, log_dir: str, log: SummaryLog) -> None:
        self._log_dir = log_dir
        self._log = log

    def get_logdir(self) -> str:
        return self._log_dir

    def add_event(self, event: Any) -> None:
        self._log.encoded(event.SerializeToString())

    def flush(self) -> None:
        self._log.flush()

    close = flush  # The file is the `SummaryWriter`'s.
