"""How ranks meet at the store before they connect. Its traffic grows as the ranks do."""

import dataclasses
import json
import socket
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from . import addresses
from .store import peek

_T = TypeVar("_T")


class GivenUp(Exception):
    pass


@dataclasses.dataclass
class Session:
    """What a link's meetings share."""

    rank: int
    size: int
    name: str = ""
    """Begins their keys. No earlier start of the job has used it."""
    naming: threading.Lock = dataclasses.field(default_factory=threading.Lock)
    agreed: bool = False
    epochs: set[int] = dataclasses.field(default_factory=set)
    """Those whose keys may still be in the store."""


class Meeting:
    """One epoch's. Its calls block, until they raise GivenUp once `given_up` is set."""

    def __init__(self, session: Session, epoch: int) -> None:
        self.obstacle = ""
        """What it waits for now. Any thread may read it."""
        self.given_up = threading.Event()
        self._session = session
        self._epoch = epoch

    def attend(self, store: Any, own: str | None) -> dict[str, Any]:
        """Waits for all ranks. Returns the other arguments of `addresses.choose`."""
        session = self._session
        if not session.name:
            name = self._find_name(store)
            with session.naming:  # A later meeting may have found and used another by now.
                session.name = session.name or name
        if self.given_up.is_set():
            raise GivenUp
        # Each meeting has a thread, so a later one may have begun by now.
        for epoch in session.epochs.copy():
            if epoch < self._epoch:
                self.tidy(store, epoch)
                session.epochs.discard(epoch)
        session.epochs.add(self._epoch)
        plan = self._lead(store, own) if session.rank == 0 else self._follow(store, own)
        session.agreed = True
        return plan

    def tidy(self, store: Any, epoch: int) -> None:
        """Deletes what this rank has set in that epoch's meeting."""
        rank = self._session.rank
        for key in f"came/{rank}" if rank else "plan", f"door/{rank}":
            store.delete_key(f"{self._session.name}/{epoch}/{key}")

    def door(self, rank: int) -> str:
        """The key at which a rank says where it listens."""
        return self._key(f"door/{rank}")

    def wait_for(self, look: Callable[[], _T | None]) -> _T:
        """Polls, since a store's own wait cannot be interrupted. The pauses grow with the wait."""
        start = time.monotonic()
        while (found := look()) is None:
            if self.given_up.wait(min(max((time.monotonic() - start) / 2, 0.002), 0.25)):
                raise GivenUp
        if self.given_up.is_set():
            raise GivenUp
        return found

    def _key(self, name: str) -> str:
        return f"{self._session.name}/{self._epoch}/{name}"

    def _find_name(self, store: Any) -> str:
        """Keys survive an elastic restart. So each rank draws a new ticket, the primary offers its
        own as the name, and a rank accepts only an offer that was made after it drew."""
        ticket = store.add("tickets", 1)

        def accept() -> str | None:
            if self._session.rank == 0:
                return str(ticket)
            name, tickets_seen = (peek(store, "offer") or b"- 0").decode().split()
            return name if int(tickets_seen) >= ticket else None

        self.obstacle = "rank 0 has not come"
        return self.wait_for(accept)

    def _lead(self, store: Any, own: str | None) -> dict[str, Any]:
        session = self._session
        ranks = [[socket.gethostname(), own]]

        def admit() -> bool | None:
            if not session.agreed:
                store.set("offer", f"{session.name} {store.add('tickets', 0)}")
            while len(ranks) < session.size:
                if not (came := peek(store, self._key(f"came/{len(ranks)}"))):
                    if self.obstacle != (obstacle := f"rank {len(ranks)} has not come"):
                        self.obstacle = obstacle
                        store.set(self._key("plan"), json.dumps({"obstacle": obstacle}))
                    return None
                ranks.append(json.loads(came))
            return True

        self.wait_for(admit)
        plan = {
            "other": next((address for _, address in ranks if addresses.is_remote(address)), None),
            "one_host": len({host for host, _ in ranks}) == 1,
        }
        store.set(self._key("plan"), json.dumps(plan))
        return plan

    def _follow(self, store: Any, own: str | None) -> dict[str, Any]:
        def read_plan() -> dict[str, Any] | None:
            plan = json.loads(peek(store, self._key("plan")) or "{}")
            self.obstacle = plan.get("obstacle", "rank 0 has not come")
            return plan if "one_host" in plan else None

        store.set(self._key(f"came/{self._session.rank}"), json.dumps([socket.gethostname(), own]))
        return self.wait_for(read_plan)
