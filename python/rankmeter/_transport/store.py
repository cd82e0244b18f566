"""Connections of our own to the trainer's c10d store."""

import socket
import uuid
from typing import Any

import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore, TCPStore

_KNOCK_SECONDS = 10
_ABSENT = "rankmeter: no such key"


class TrainerStore:
    """Keeps the store alive, since this process may serve it. Any thread may call it."""

    def __init__(self, store: Any) -> None:
        self._store = store
        while isinstance(store, PrefixStore) and hasattr(store, "underlying_store"):
            store = store.underlying_store
        self.server = (store.host, store.port) if isinstance(store, TCPStore) else None

    @staticmethod
    def find() -> "TrainerStore | None":
        if not dist.is_initialized():
            return None
        return TrainerStore(dist.distributed_c10d._get_default_store())

    def __str__(self) -> str:
        return "the c10d store" + (" at {}:{}".format(*self.server) if self.server else "")

    def connect(self, prefix: str) -> Any:
        """May block. A client serves one call at a time, so ours would hold up the trainer's."""
        if hasattr(self._store, "clone"):
            return PrefixStore(prefix, self._store.clone())
        if self.server is None:
            return PrefixStore(prefix, self._store)
        # Older torch neither clones a store nor tells its prefix, which keeps jobs apart.
        job = self._store.compare_set("rankmeter/job", "", uuid.uuid4().hex).decode()
        return PrefixStore(f"{job}/{prefix}", TCPStore(*self.server, wait_for_workers=False))

    def knock(self) -> str | None:
        """The address from which this host reaches the server, if the store has one.

        Raises OSError if nothing listens there. torch would go on trying, and print warnings.
        """
        if self.server is None:
            return None
        with socket.create_connection(self.server, _KNOCK_SECONDS) as connection:
            return str(connection.getsockname()[0])


def peek(store: Any, key: str) -> bytes | None:
    """`get` would wait for an absent key. This writes nothing, and then returns its argument."""
    value = bytes(store.compare_set(key, _ABSENT, _ABSENT))
    return None if value == _ABSENT.encode() else value
