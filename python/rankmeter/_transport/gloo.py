"""Ranks from torch.distributed, over a Gloo group that the trainer never sees.

`new_group` would be collective over the whole job and would shift the names of the trainer's later
groups. A bare `ProcessGroupGloo` does neither, and outlives `destroy_process_group`.
"""

import collections
import datetime
import hashlib
from collections.abc import Generator, Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore

from .link import Link

_LONGEST_TIMEOUT = 20 * 86_400  # Gloo counts milliseconds in 32 bits in places.
_links_made: collections.Counter[str] = collections.Counter()


class GlooLink(Link):
    def __init__(self, members: tuple[int, ...], rank: int, timeout: float, series: str = ""):
        """The ranks must make the links of one `series` in the same order."""
        self.members = members
        self.rank = rank
        self.size = len(members)
        # Gloo gives up just after the logger's longest wait, that of a closed rank. It then
        # closes its sockets, so a rank that comes later learns at once that it is alone.
        self._timeout = datetime.timedelta(seconds=min(_LONGEST_TIMEOUT, 2 * max(0, timeout) + 2))
        key = hashlib.sha256(repr((members, series)).encode()).hexdigest()[:16]
        _links_made[key] += 1
        self._prefix = f"rankmeter/{key}/{_links_made[key]}"
        self._store = _trainer_store()
        self._group: Any = None
        self._operands: list[torch.Tensor] = []
        self._works: list[Any] = []

    def connect(self) -> Iterator[None]:
        store = self._store or _trainer_store()
        if store is None:
            raise RuntimeError(
                "torch.distributed is not initialised; call init_process_group first"
            )
        # A client serves one call at a time, so waiting on the trainer's would hold it up.
        store = PrefixStore(self._prefix, store.clone() if hasattr(store, "clone") else store)
        session = yield from meet(store, self.rank, self.size)
        self._group = dist.ProcessGroupGloo(
            PrefixStore(session, store), self.rank, self.size, self._timeout
        )

    def all_reduce(self, sums: bytearray, maxima: bytearray) -> Iterator[None]:
        # The last references stay here. Gloo's threads would need the GIL to drop them, which
        # aborts a process that is exiting.
        self._operands, self._works = [], []
        for values, operator in (sums, dist.ReduceOp.SUM), (maxima, dist.ReduceOp.MAX):
            if values:
                options: Any = dist.AllreduceOptions()
                options.reduceOp = operator
                self._operands.append(torch.frombuffer(values, dtype=torch.float64))
                self._works.append(self._group.allreduce(self._operands[-1:], options))
        while not all(work.is_completed() for work in self._works):
            yield
        if failure := _failure(self._works):
            # Only its neighbours see a rank die. Closing our sockets passes the news on.
            self.close()
            raise RuntimeError(failure)

    def close(self) -> None:
        self._group = None  # Joins Gloo's threads.
        self._works, self._store = [], None


def _failure(works: list[Any]) -> str | None:
    try:
        for work in works:
            work.wait()
    except RuntimeError as error:
        return str(error)
    return None


def _trainer_store() -> Any:
    return dist.distributed_c10d._get_default_store() if dist.is_initialized() else None


def meet(store: Any, rank: int, size: int) -> Generator[None, None, str]:
    """Yields until all ranks have come, and returns a prefix that no earlier start has used.

    Keys survive an elastic restart. So each rank draws a new ticket, the primary offers its own as
    the prefix, and a rank accepts only an offer that was made after it drew.
    """
    ticket = store.add("tickets", 1)
    session = str(ticket)
    while rank != 0:
        if store.check(["offer"]):
            session, tickets_seen = store.get("offer").decode().split()
            if int(tickets_seen) >= ticket:
                break
        yield
    arrived = store.add(f"{session}/arrived", 1)
    while arrived < size:
        if rank == 0:
            store.set("offer", f"{session} {store.add('tickets', 0)}")
        yield
        arrived = store.add(f"{session}/arrived", 0)
    return session
