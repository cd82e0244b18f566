"""What the runtime needs of a transport: an all-reduce that it can poll, and a mailbox."""

import abc
from collections.abc import Callable, Iterator


class Mailbox(abc.ABC):
    """A channel between the primary and each other rank; src/comm/mailbox.hpp has its contract.

    One thread at a time calls it, beside the link's. It may outlive the link.
    """

    @abc.abstractmethod
    def post(self, letter: bytes) -> None: ...

    @abc.abstractmethod
    def collected(self) -> bool: ...

    @abc.abstractmethod
    def read_bulletin(self) -> bytes | None: ...

    @abc.abstractmethod
    def collect(self) -> list[bytes]: ...

    @abc.abstractmethod
    def announce(self, bulletin: bytes) -> None: ...

    def close(self) -> None:  # noqa: B027
        """The last call."""


class Link(abc.ABC):
    """One logger's connection to the other ranks. It connects at its first all-reduce.

    Calls never overlap, and none waits for a peer: the runtime keeps the deadlines. A link whose
    all-reduce has not ended is abandoned and never freed, so what it holds stays alive.
    """

    rank: int
    size: int
    global_rank: int | None = None
    """This rank's number in the whole job. If it is None, the launcher is asked."""
    allows_threads = True
    """Whether a background thread may use it while the trainer communicates."""
    members: tuple[int, ...] | None = None
    """The ranks' numbers in torch.distributed, if known."""

    _steps: Iterator[None]

    @abc.abstractmethod
    def all_reduce(self, sums: bytearray, maxima: bytearray) -> Iterator[None]:
        """Reduces float64 values in place, and yields for as long as it waits."""

    @abc.abstractmethod
    def close(self) -> None:
        """Frees the connection, if there is one."""

    def abandon(self) -> None:  # noqa: B027
        """In place of `close`, if an all-reduce has not ended."""

    def open_mailbox(self) -> Mailbox | None:
        """Once, after the first all-reduce has ended."""
        return None

    def restart(self, epoch: int) -> None:  # noqa: B027
        """Forgets an unfinished all-reduce. Later ones meet only those of the same epoch."""

    def on_shutdown(self, close: Callable[[], None]) -> None:  # noqa: B027
        """Sets what to call if the transport is about to go away."""

    def start(self, sums: bytearray, maxima: bytearray) -> None:
        self._steps = self.all_reduce(sums, maxima)

    def poll(self) -> bool:
        """Advances what `start` began, and says whether it has ended."""
        return next(self._steps, True) is True


class SelfLink(Link):
    """This process alone, whatever launched it."""

    rank = 0
    size = 1

    def all_reduce(self, sums: bytearray, maxima: bytearray) -> Iterator[None]:
        return iter(())

    def close(self) -> None:
        pass
