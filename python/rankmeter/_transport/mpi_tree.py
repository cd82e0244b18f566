"""The all-reduce after a restart, from single messages. src/comm/mpi/tree.hpp says why."""

from collections.abc import Generator, Iterator

from mpi4py import MPI

from .mpi_channel import Channel, Tag, Transfer

_FAN_IN = 8


class Tree:
    """One rank's place in a tree of ranks."""

    def __init__(self, channel: Channel) -> None:
        rank = channel.rank
        below = range(rank * _FAN_IN + 1, min((rank + 1) * _FAN_IN + 1, channel.size))
        self._children = [_Edge(channel, child) for child in below]
        self._parent = _Edge(channel, (rank - 1) // _FAN_IN) if rank > 0 else None

    def all_reduce(self, epoch: int, sums: bytearray, maxima: bytearray) -> Iterator[None]:
        label = epoch.to_bytes(8, "little")
        split, length = len(sums), len(sums) + len(maxima)
        for child in self._children:
            theirs = yield from child.receive(label, length)
            if sums:
                MPI.SUM.Reduce_local([theirs[:split], MPI.DOUBLE], [sums, MPI.DOUBLE])
            if maxima:
                MPI.MAX.Reduce_local([theirs[split:], MPI.DOUBLE], [maxima, MPI.DOUBLE])
        if self._parent:
            self._parent.send(label + sums + maxima)
            result = yield from self._parent.receive(label, length)
            sums[:], maxima[:] = result[:split], result[split:]
        for child in self._children:
            child.send(label + sums + maxima)
        # Nobody drives a message on once the all-reduce has ended.
        for edge in filter(None, [self._parent, *self._children]):
            while not edge.delivered():
                yield


class _Edge:
    """Outlasts an all-reduce that is given up. Each message begins with its epoch, as a label."""

    def __init__(self, channel: Channel, peer: int) -> None:
        self._channel = channel
        self._peer = peer
        self._incoming: Transfer | None = None
        self._held: bytes | bytearray = b""  # It may belong to an epoch that is yet to come here.
        self._outgoing: list[Transfer] = []

    def send(self, message: bytes) -> None:
        self._outgoing = [sent for sent in self._outgoing if not self._channel.ended(sent)]
        self._outgoing.append(self._channel.send(message, self._peer, Tag.REDUCTION))

    def delivered(self) -> bool:
        return self._channel.ended(self._outgoing[-1])

    def receive(self, label: bytes, length: int) -> Generator[None, None, bytes | bytearray]:
        while not self._held.startswith(label):
            self._incoming = self._incoming or self._channel.receive(self._peer, Tag.REDUCTION)
            if self._incoming and self._channel.ended(self._incoming):
                self._held, self._incoming = self._incoming.data, None
            else:
                yield
        values, self._held = self._held[len(label) :], b""
        if len(values) != length:
            raise RuntimeError(f"rank {self._peer} is in another all-reduce")
        return values
