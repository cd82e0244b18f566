"""A logger's private MPI communicator, and single messages on it."""

import ctypes
import dataclasses
import enum
from typing import Any

from mpi4py import MPI

CALLS_PER_POLL = 4  # An operation moves only inside MPI's calls, by about one round in each.


class Tag(enum.IntEnum):
    LETTER = 0
    BULLETIN = 1
    REDUCTION = 2


@dataclasses.dataclass(eq=False)
class Transfer:
    """A message on its way in or out."""

    request: Any
    data: bytes | bytearray


class Channel:
    """Shared by the link and the mailbox, whose threads may both call it."""

    def __init__(self, rank: int, size: int) -> None:
        self.rank = rank
        self.size = size
        self.comm: Any = None
        self.operands: object = None  # A collective's, which MPI may touch until it ends.
        self._transfers: set[Transfer] = set()  # Likewise.
        self._users = [None]  # A list, since `append` and `pop` are atomic.
        self._kept = False

    def send(self, data: bytes, peer: int, tag: Tag) -> Transfer:
        """It ends only once the peer has begun to receive it."""
        return self._track(Transfer(self.comm.Issend([data, MPI.BYTE], peer, tag), data))

    def receive(self, peer: int, tag: Tag) -> Transfer | None:
        """Begins to receive the next message, if one has come."""
        status = MPI.Status()
        for _ in range(CALLS_PER_POLL):
            if (message := self.comm.Improbe(peer, tag, status)) is not None:
                # The rest of a long message comes only while its sender runs.
                data = bytearray(status.Get_count(MPI.BYTE))
                return self._track(Transfer(message.Irecv([data, MPI.BYTE]), data))
        return None

    def ended(self, transfer: Transfer, calls: int = CALLS_PER_POLL) -> bool:
        if not any(transfer.request.Test() for _ in range(calls)):
            return False
        self._transfers.discard(transfer)
        return True

    def keep(self) -> None:
        """Never frees the communicator: MPI would hand what is on its way to a later one.

        Nor the buffers, not even at exit, where MPI ends after Python has cleared its modules.
        """
        if not self._kept:
            self._kept = True
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def share(self) -> None:
        self._users.append(None)

    def release(self) -> None:
        """The last user frees the communicator."""
        self._users.pop()
        if self._users or self._kept or MPI.Is_finalized():
            return
        if MPI.Query_thread() != MPI.THREAD_MULTIPLE and not MPI.Is_thread_main():
            return
        comm, self.comm = self.comm, None
        if comm is not None and not comm.Iprobe():
            comm.Free()

    def _track(self, transfer: Transfer) -> Transfer:
        self.keep()
        self._transfers.add(transfer)
        return transfer
