"""Notes that ranks leave for each other, where a collective call is out of the question."""

from __future__ import annotations

import contextlib
import time
from typing import Any

import torch.distributed as dist

from .._transport.store import TrainerStore, peek


class Board:
    """Some keys of the job's c10d store. A call takes one round trip, and waits for no rank.

    All ranks make it, then meet, as by opening a logger, and then call `begin`. Where there is no
    store, or it fails, each rank takes the others to be doing as it does.
    """

    def __init__(self, group: object) -> None:
        self._store: Any = None
        self._name = ""
        store = TrainerStore.find() if dist.is_available() else None
        if store and (group is None or isinstance(group, dist.ProcessGroup)):
            members = dist.get_process_group_ranks(group or dist.group.WORLD)
            if len(members) > 1:
                self._store = store.connect(f"rankmeter/accelerate/{members[0]}")
                self._store.add("arrivals", 1)

    def begin(self) -> None:
        """Takes keys that no earlier board has used, not even before an elastic restart."""
        if self._store is not None:
            self._name = str(self._store.add("arrivals", 0))

    def agree(self, key: str, proposal: int) -> int:
        """The first proposal that any rank has made for this key."""
        if self._store is not None:
            with contextlib.suppress(RuntimeError):
                return int(self._store.compare_set(f"{self._name}/{key}", "", str(proposal)))
        return proposal

    def agreed(self, key: str) -> int | None:
        """The same without a proposal; None if there has been none."""
        if self._store is not None:
            with contextlib.suppress(RuntimeError):
                if value := peek(self._store, f"{self._name}/{key}"):
                    return int(value)
        return None

    def count(self, key: str, more: int = 0) -> int | None:
        """Adds to a counter, and gives its value if that can be known."""
        if self._store is not None:
            with contextlib.suppress(RuntimeError):
                return int(self._store.add(f"{self._name}/{key}", more))
        return None

    def await_count(self, key: str, count: int, seconds: float) -> bool:
        """The one call that waits. False if the counter stays lower for so long."""
        deadline = time.monotonic() + seconds
        while (found := self.count(key)) is not None and found < count:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.05)
        return True
