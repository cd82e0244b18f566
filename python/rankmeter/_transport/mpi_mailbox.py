"""The mailbox over MPI's point-to-point messages."""

import collections

from mpi4py import MPI

from .link import Mailbox
from .mpi_channel import Channel, Tag, Transfer

_MAX_UNREAD = 8  # A rank with that many unread gets the latest bulletin only once it has read some.


class MpiMailbox(Mailbox):
    def __init__(self, channel: Channel) -> None:
        channel.share()
        self._channel = channel
        self._letter: Transfer | None = None
        self._incoming: list[Transfer] = []
        self._bulletin = b""
        self._owed: set[int] = set()
        self._unread: dict[int, list[Transfer]] = collections.defaultdict(list)

    def post(self, letter: bytes) -> None:
        _require_mpi()
        self._letter = self._channel.send(letter, 0, Tag.LETTER)

    def collected(self) -> bool:
        _require_mpi()
        return self._letter is None or self._channel.ended(self._letter)

    def read_bulletin(self) -> bytes | None:
        _require_mpi()
        self._begin_to_receive(0, Tag.BULLETIN)
        latest = None
        while self._incoming and self._channel.ended(self._incoming[0]):
            latest = bytes(self._incoming.pop(0).data)
        return latest

    def collect(self) -> list[bytes]:
        _require_mpi()
        self._send_bulletin()
        self._begin_to_receive(MPI.ANY_SOURCE, Tag.LETTER)
        whole = {letter: None for letter in self._incoming if self._channel.ended(letter)}
        self._incoming = [letter for letter in self._incoming if letter not in whole]
        return [bytes(letter.data) for letter in whole]

    def announce(self, bulletin: bytes) -> None:
        _require_mpi()
        self._bulletin = bulletin
        self._owed = set(range(1, self._channel.size))
        self._send_bulletin()

    def close(self) -> None:
        self._channel.release()

    def _begin_to_receive(self, peer: int, tag: Tag) -> None:
        while message := self._channel.receive(peer, tag):
            self._incoming.append(message)

    def _send_bulletin(self) -> None:
        for rank in list(self._owed):
            unread = self._unread[rank]
            while unread and self._channel.ended(unread[0], calls=1):
                del unread[0]
            if len(unread) < _MAX_UNREAD:
                unread.append(self._channel.send(self._bulletin, rank, Tag.BULLETIN))
                self._owed.remove(rank)


def _require_mpi() -> None:
    if MPI.Is_finalized():
        raise RuntimeError("MPI has been finalised")
