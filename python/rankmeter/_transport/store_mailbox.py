"""The mailbox in a c10d store.

A sender draws a number, stores its letter under that, and rings a bell. So the primary's poll is
one look at the bell, which writes nothing. Deleting a letter acknowledges it.
"""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from .link import Mailbox
from .store import TrainerStore, peek

_LETTERS_PER_CALL = 32


class StoreMailbox(Mailbox):
    """It connects at its first call."""

    def __init__(self, trainer_store: TrainerStore, prefix: str) -> None:
        self._trainer_store = trainer_store
        self._prefix = prefix
        self._store: Any = None
        self._failure = ""
        self._retry_at = 0.0
        self._pause_seconds = 0.0
        self._posted: str | None = None  # The last letter's key.
        self._rung = False  # Letters may wait although the bell is gone.
        self._seen = 0
        self._awaited: list[int] = []

    def post(self, letter: bytes) -> None:
        with self._connection() as store:
            self._posted = f"letter/{store.add('posted', 1)}"
            store.set(self._posted, letter)
            _set_for_sure(store, "bell", b"1")

    def collected(self) -> bool:
        with self._connection() as store:
            return self._posted is None or not store.check([self._posted])

    def read_bulletin(self) -> bytes | None:
        with self._connection() as store:
            return peek(store, "bulletin")

    def collect(self) -> list[bytes]:
        letters: list[bytes] = []
        try:
            with self._connection() as store:
                self._collect_into(letters, store)
        except RuntimeError:
            if not letters:  # Their senders count the others as collected.
                raise
        return letters

    def announce(self, bulletin: bytes) -> None:
        with self._connection() as store:
            _set_for_sure(store, "bulletin", bulletin)

    def _collect_into(self, letters: list[bytes], store: Any) -> None:
        self._rung = self._rung or store.check(["bell"])
        if not self._rung:
            return
        store.delete_key("bell")
        drawn = store.add("posted", 0)
        self._awaited += range(self._seen + 1, drawn + 1)
        self._seen = drawn
        for number in list(self._awaited):
            if len(letters) == _LETTERS_PER_CALL:
                return
            # The sender of one that is absent will ring, unless it has died.
            if (letter := peek(store, f"letter/{number}")) is not None:
                letters.append(letter)
                store.delete_key(f"letter/{number}")
                self._awaited.remove(number)
        self._rung = False

    @contextlib.contextmanager
    def _connection(self) -> Iterator[Any]:
        if time.monotonic() < self._retry_at:
            raise RuntimeError(self._failure)
        try:
            if self._store is None:
                if self._failure:
                    self._trainer_store.knock()
                self._store = self._trainer_store.connect(self._prefix)
            yield self._store
        except (RuntimeError, OSError) as error:
            self._store = None
            self._failure = f"{self._trainer_store} failed: {error}"
            self._retry_at = time.monotonic() + self._pause_seconds
            # torch prints a warning for each call that fails, but a knock is silent.
            longest = 1 if isinstance(error, OSError) else 30
            self._pause_seconds = min(max(2 * self._pause_seconds, 0.25), longest)
            raise RuntimeError(self._failure) from None
        self._pause_seconds = 0


def _set_for_sure(store: Any, key: str, value: bytes) -> None:
    """`set` awaits no answer, so by itself it would not notice a broken connection."""
    store.set(key, value)
    store.check([key])
