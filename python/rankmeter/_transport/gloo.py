"""The meeting of release 1.0, which no link uses any more."""

from collections.abc import Generator
from typing import Any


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
