"""Ranks from mpi4py, over a communicator that the trainer never sees."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

from mpi4py import MPI

from .link import Link

_TAG = 29_293  # Tells our `Create_group` from any of the trainer's that runs at the same time.


class MpiLink(Link):
    def __init__(self, comm: MPI.Intracomm) -> None:
        self.rank = comm.Get_rank()
        self.size = comm.Get_size()
        self.allows_threads = MPI.Query_thread() == MPI.THREAD_MULTIPLE
        self._parent = comm
        self._comm: Any = None
        self._requests: list[Any] = []  # With their buffers, which MPI may touch until they end.
        self._close_logger: Callable[[], None] | None = None
        self._keyval: int | None = None

    def connect(self) -> Iterator[None]:
        yield from self._duplicate()
        self._comm.Set_errhandler(MPI.ERRORS_RETURN)

    def _duplicate(self) -> Iterator[None]:
        self._comm, request = self._parent.Idup()
        self._requests = [request]
        yield from self._wait()

    def all_reduce(self, sums: bytearray, maxima: bytearray) -> Iterator[None]:
        self._requests = [
            self._comm.Iallreduce(MPI.IN_PLACE, [values, MPI.DOUBLE], operator)
            for values, operator in ((sums, MPI.SUM), (maxima, MPI.MAX))
            if values
        ]
        yield from self._wait()

    def _wait(self) -> Iterator[None]:
        # A collective advances by about one round in each call.
        while not any(MPI.Request.Testall(self._requests) for _ in range(4)):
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
        if self._comm is not None:
            self._comm.Free()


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
        self._comm = self._parent.Create_group(group, _TAG)
        group.Free()
