"""Ranks from mpi4py, over a communicator that the trainer never sees."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

from mpi4py import MPI

from .link import Link, Mailbox
from .mpi_channel import CALLS_PER_POLL, Channel
from .mpi_mailbox import MpiMailbox
from .mpi_tree import Tree

_TAG = 29_293  # Tells our `Create_group` from any of the trainer's that runs at the same time.


class MpiLink(Link):
    def __init__(self, comm: MPI.Intracomm) -> None:
        self.rank = comm.Get_rank()
        self.size = comm.Get_size()
        self.global_rank = MPI.COMM_WORLD.Get_rank()
        self.allows_threads = MPI.Query_thread() == MPI.THREAD_MULTIPLE
        self._parent = comm
        self._channel = Channel(self.rank, self.size)
        self._connecting = self._connect()
        self._tree = Tree(self._channel)
        self._epoch = 0
        self._close_logger: Callable[[], None] | None = None
        self._keyval: int | None = None

    def all_reduce(self, sums: bytearray, maxima: bytearray) -> Iterator[None]:
        # With `yield from`, a restart would end the connecting too.
        for _ in self._connecting:
            yield
        if self._epoch > 0:
            yield from self._tree.all_reduce(self._epoch, sums, maxima)
            return
        self._channel.operands = sums, maxima
        yield from self._wait(
            [
                self._channel.comm.Iallreduce(MPI.IN_PLACE, [values, MPI.DOUBLE], operator)
                for values, operator in ((sums, MPI.SUM), (maxima, MPI.MAX))
                if values
            ]
        )

    def open_mailbox(self) -> Mailbox:
        return MpiMailbox(self._channel)

    def restart(self, epoch: int) -> None:
        self._channel.keep()
        self._epoch = epoch

    def _connect(self) -> Iterator[None]:
        yield from self._duplicate()
        self._channel.comm.Set_errhandler(MPI.ERRORS_RETURN)

    def _duplicate(self) -> Iterator[None]:
        self._channel.comm, request = self._parent.Idup()
        yield from self._wait([request])

    def _wait(self, requests: list[Any]) -> Iterator[None]:
        while not any(MPI.Request.Testall(requests) for _ in range(CALLS_PER_POLL)):
            yield

    def on_shutdown(self, close: Callable[[], None]) -> None:
        # MPI_Finalize begins by deleting these attributes, and collectives still work then.
        self._close_logger = close
        self._keyval = MPI.Comm.Create_keyval(delete_fn=self._finalizing)
        MPI.COMM_SELF.Set_attr(self._keyval, True)

    def _finalizing(self, *_: object) -> None:
        self._keyval = None
        if close := self._close_logger:
            close()

    def close(self) -> None:
        self._close_logger = None
        if MPI.Is_finalized() or not (self.allows_threads or MPI.Is_thread_main()):
            return
        if (keyval := self._keyval) is not None:
            MPI.COMM_SELF.Delete_attr(keyval)
            MPI.Comm.Free_keyval(keyval)
        self._channel.release()


class LateMpiLink(MpiLink):
    """Connects from a background thread, at no fixed place among the trainer's collectives."""

    def _duplicate(self) -> Iterator[None]:
        if not self.allows_threads:
            yield from super()._duplicate()
            return
        # Unlike `Idup`, this call needs no such place, but it blocks.
        thread = threading.Thread(target=self._create, name="rankmeter-connect", daemon=True)
        thread.start()
        while thread.is_alive():
            yield

    def _create(self) -> None:
        group = self._parent.Get_group()
        self._channel.comm = self._parent.Create_group(group, _TAG)
        group.Free()
