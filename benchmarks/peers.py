"""Ways to log a window of scalar tensors: its means over all ranks, to TensorBoard."""

import sys
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

import numpy as np
import rankmeter
import torch
import torch.distributed as dist
from torch.utils.tensorboard import SummaryWriter
from torchmetrics import MeanMetric


class WindowLogger:
    """What each way provides."""

    def __init__(self, folder: Path, names: Sequence[str], every: int) -> None:
        self.names = names
        self.every = every

    def log(self, values: Sequence[torch.Tensor], step: int) -> None:
        """Takes one value for each name, and ends the window if it is due."""

    def settle(self) -> None:
        """Waits for whatever the last window left to other threads."""

    def close(self) -> None:
        pass


class Rankmeter(WindowLogger):
    def __init__(self, folder: Path, names: Sequence[str], every: int) -> None:
        self.logger = rankmeter.Logger(
            folder, every=every, group=dist.group.WORLD, jsonl=False, console=False
        )
        self.meters = [self.logger.meter(name) for name in names]

    def log(self, values: Sequence[torch.Tensor], step: int) -> None:
        for meter, value in zip(self.meters, values, strict=True):
            meter.write(value)
        if (flush := self.logger.step(step)) is not None:
            self.flush = flush

    def settle(self) -> None:
        self.flush.result()

    def close(self) -> None:
        self.logger.close()


class RankmeterByName(Rankmeter):
    def __init__(self, folder: Path, names: Sequence[str], every: int) -> None:
        super().__init__(folder, names, every)
        self.names = names

    def log(self, values: Sequence[torch.Tensor], step: int) -> None:
        logger = self.logger
        for name, value in zip(self.names, values, strict=True):
            logger.write(name, value)
        if (flush := logger.step(step)) is not None:
            self.flush = flush


class Peer(WindowLogger):
    """Keeps a list for each meter, and writes through torch's SummaryWriter on rank 0."""

    def __init__(self, folder: Path, names: Sequence[str], every: int) -> None:
        super().__init__(folder, names, every)
        self.writer = SummaryWriter(folder) if dist.get_rank() == 0 else None
        self.buffers: list[list] = [[] for _ in names]

    def record(self, values: Sequence[torch.Tensor]) -> None:
        for buffer, value in zip(self.buffers, values, strict=True):
            buffer.append(value)

    def means(self) -> Sequence[float]:
        raise NotImplementedError

    def log(self, values: Sequence[torch.Tensor], step: int) -> None:
        self.record(values)
        if step % self.every:
            return
        self.write(self.means(), step)
        for buffer in self.buffers:
            buffer.clear()

    def write(self, means: Sequence[float], step: int) -> None:
        if self.writer:
            for name, mean in zip(self.names, means, strict=True):
                self.writer.add_scalar(name, mean, step)

    def settle(self) -> None:
        if self.writer:
            self.writer.flush()

    def close(self) -> None:
        if self.writer:
            self.writer.close()


def mean_over_ranks(sums_and_counts: torch.Tensor) -> list[float]:
    dist.all_reduce(sums_and_counts)
    return (sums_and_counts[0] / sums_and_counts[1]).tolist()


class HandStacked(Peer):
    """One stack of all the tensors, and one all-reduce of the finite sums and counts."""

    def means(self) -> Sequence[float]:
        values = torch.stack([value for buffer in self.buffers for value in buffer])
        values = values.view(len(self.names), -1).double()
        finite = values.isfinite()
        return mean_over_ranks(torch.stack([values.where(finite, 0).sum(1), finite.sum(1)]))


class HandItems(Peer):
    """The same with `.item()` and NumPy. On a GPU each `.item()` would wait for the stream."""

    def record(self, values: Sequence[torch.Tensor]) -> None:
        for buffer, value in zip(self.buffers, values, strict=True):
            buffer.append(value.item())

    def means(self) -> Sequence[float]:
        values = np.array(self.buffers)
        finite = np.isfinite(values)
        packed = np.stack([values.sum(1, where=finite), finite.sum(1)])
        return mean_over_ranks(torch.from_numpy(packed))


class HandItemsUnwritten(HandItems):
    """The same, as if another thread called `add_scalar` at no cost to training."""

    def write(self, means: Sequence[float], step: int) -> None:
        self.due = means, step

    def settle(self) -> None:
        super().write(*self.due)
        super().settle()
        dist.barrier()  # Or the other rank would wait for this writing, in its next all-reduce.


class ImaginaireStyle(Peer):
    """For each meter: a vector of its values, an all-reduce of it, and a finite check."""

    def means(self) -> Sequence[float]:
        means = []
        for buffer in self.buffers:
            values = torch.tensor(buffer)
            dist.all_reduce(values)
            values /= dist.get_world_size()
            means.append(values[values.isfinite()].mean().item())
        return means


class TorchMetrics(Peer):
    """A `MeanMetric` for each meter, with its defaults."""

    def __init__(self, folder: Path, names: Sequence[str], every: int) -> None:
        super().__init__(folder, names, every)
        self.metrics = [MeanMetric() for _ in names]

    def record(self, values: Sequence[torch.Tensor]) -> None:
        for metric, value in zip(self.metrics, values, strict=True):
            metric.update(value)

    def means(self) -> Sequence[float]:
        means = [metric.compute().item() for metric in self.metrics]
        for metric in self.metrics:
            metric.reset()
        return means


class OlmoCore(Peer):
    """OLMo-core's own metrics. Only its `record_metric` is timed."""

    def __init__(self, folder: Path, names: Sequence[str], every: int) -> None:
        super().__init__(folder, names, every)
        sys.path.append(str(Path(sys.prefix).parent / "olmo-core-3.0"))  # See launch/packages.sh.
        # It imports a downloader with the SDKs of two clouds, which its metrics never call.
        sys.modules["cached_path"] = sys.modules["cached_path.schemes"] = mock.MagicMock()
        from olmo_core import train

        self.utils, self.mean, self.cpu = train.utils, train.ReduceType.mean, torch.device("cpu")
        self.trainer = object.__new__(train.Trainer)  # A whole one would need a model and data.
        self.trainer._metrics, self.trainer._metrics_reduce_type = {}, {}

    def log(self, values: Sequence[torch.Tensor], step: int) -> None:
        trainer, mean = self.trainer, self.mean
        trainer.global_step = step
        for name, value in zip(self.names, values, strict=True):
            trainer.record_metric(name, value, mean)

    def settle(self) -> None:
        moved = self.utils.move_metrics(self.trainer._metrics, self.cpu)
        self.trainer._metrics.clear()
        steps = self.utils.reduce_metrics(moved, self.trainer._metrics_reduce_type, self.cpu)
        means = [np.mean([values[name] for values in steps.values()]) for name in self.names]
        self.write(means, max(steps))
        super().settle()


LOGGERS = {
    "rankmeter": Rankmeter,
    "rankmeter, by name": RankmeterByName,
    "by hand, stacked": HandStacked,
    "by hand, `.item()`": HandItems,
    "by hand, unwritten": HandItemsUnwritten,
    "OLMo-core": OlmoCore,
    "Imaginaire-style": ImaginaireStyle,
    "TorchMetrics": TorchMetrics,
}
