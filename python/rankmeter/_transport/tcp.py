"""Ranks from torch.distributed. They meet at its store, and all-reduce over sockets of their own.

A private Gloo group cannot serve. Its all-reduce cannot be given up, and it aborts the process when
a connection fails at the wrong moment, which is just what an outage brings.
"""

import collections
import hashlib
import math
import time
from collections.abc import Generator, Iterator

from .link import Link, Mailbox
from .meeting import Session
from .store import TrainerStore
from .store_mailbox import StoreMailbox
from .tcp_connection import Connection

_CLOSE_SECONDS = 1
_links_made: collections.Counter[str] = collections.Counter()


class TcpLink(Link):
    def __init__(self, members: tuple[int, ...], rank: int, timeout: float, series: str = ""):
        """The ranks must make the links of one `series` in the same order.

        Those of a named series may come at any time. Others must meet within `timeout`.
        """
        self.members = members
        self.rank = rank
        self.size = len(members)
        self._timeout = math.inf if series else timeout
        key = hashlib.sha256(repr((members, series)).encode()).hexdigest()[:16]
        _links_made[key] += 1
        self._prefix = f"rankmeter/{key}/{_links_made[key]}"
        self._store = TrainerStore.find()
        self._session = Session(rank, self.size)
        self._epoch = 0
        self._connection: Connection | None = None
        self._given_up: list[Connection] = []

    def all_reduce(self, sums: bytearray, maxima: bytearray) -> Iterator[None]:
        connection = self._connection or (yield from self._connect())
        connection.tree.start(sums, maxima)
        while not connection.tree.poll(sums, maxima):
            yield

    def open_mailbox(self) -> Mailbox:
        assert self._store is not None
        return StoreMailbox(self._store, f"{self._prefix}/{self._session.name}/mail")

    def restart(self, epoch: int) -> None:
        self._epoch = epoch
        self._timeout = math.inf
        self._give_up()

    def close(self) -> None:
        self._give_up()
        self._store = None
        deadline = time.monotonic() + _CLOSE_SECONDS
        for connection in self._given_up:
            connection.ended.wait(max(0, deadline - time.monotonic()))

    def abandon(self) -> None:
        self.close()

    def _connect(self) -> Generator[None, None, Connection]:
        self._store = self._store or TrainerStore.find()
        if self._store is None:
            raise RuntimeError(
                "torch.distributed is not initialised; call init_process_group first"
            )
        # The runtime polls once more at its own deadline, and would not know the cause.
        deadline = time.monotonic() + self._timeout
        connection = Connection(self._session, self._epoch, self._store, self._prefix)
        self._connection = connection
        while not connection.ended.is_set():
            if time.monotonic() >= deadline:
                raise RuntimeError(
                    f"the ranks did not meet within the timeout of {self._timeout:g} s: "
                    f"{connection.obstacle}"
                )
            yield
        if connection.tree is None:
            raise RuntimeError(connection.obstacle)
        return connection

    def _give_up(self) -> None:
        if self._connection is not None:
            self._connection.give_up()
            self._given_up.append(self._connection)
            self._connection = None
        self._given_up = [old for old in self._given_up if not old.ended.is_set()]
