"""What the runtime needs of a transport: an all-reduce that it can poll."""

import abc
from collections.abc import Callable, Iterator


class Link(abc.ABC):
    """One logger's connection to the other ranks. It connects at its first all-reduce.

    Calls never overlap, and none waits for a peer: the runtime keeps the deadlines. A link whose
    all-reduce has not ended is never closed or freed, so what it holds stays alive.
    """

    rank: int
    size: int
    allows_threads = True
    """Whether a background thread may use it while the trainer communicates."""
    members: tuple[int, ...] | None = None
    """The ranks' numbers in torch.distributed, if known."""

    _connected = False
    _steps: Iterator[None]

    @abc.abstractmethod
    def connect(self) -> Iterator[None]:
        """Yields for as long as it waits."""

    @abc.abstractmethod
    def all_reduce(self, sums: bytearray, maxima: bytearray) -> Iterator[None]:
        """Reduces float64 values in place, and yields for as long as it waits."""

    @abc.abstractmethod
    def close(self) -> None:
        """Frees the connection, if there is one."""

    def on_shutdown(self, close: Callable[[], None]) -> None:  # noqa: B027
        """Sets what to call if the transport is about to go away."""

    def start(self, sums: bytearray, maxima: bytearray) -> None:
        self._steps = self._run(sums, maxima)

    def poll(self) -> bool:
        """Advances what `start` began, and says whether it has ended."""
        return next(self._steps, True) is True

    def _run(self, sums: bytearray, maxima: bytearray) -> Iterator[None]:
        if not self._connected:
            yield from self.connect()
            self._connected = True
        yield from self.all_reduce(sums, maxima)
