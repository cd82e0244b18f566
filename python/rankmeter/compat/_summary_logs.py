"""The life of a `SummaryWriter`'s native log: opening, forks, copies and the process's end."""

import atexit
import os
import threading
import warnings
import weakref
from typing import Any, cast

from .. import _cuda
from .._core import SummaryLog
from .._exits import at_worker_exit
from .._transport.ranks import find_link

_MEETING_SECONDS = 300
_LONGEST_PATIENCE_SECONDS = 30


class _Nowhere:
    """The log of a rank that has left its group, and was not the primary."""

    is_primary = False

    def __getattr__(self, name: str) -> Any:
        return lambda *arguments: None


class LogHolder:
    """Holds a log while it is open. As torch's writer does, it opens another after a close."""

    def __init__(self, group: object) -> None:
        self.log: SummaryLog | None = None
        self._group = group
        self._rank_in_group: int | None = None

    def open(
        self, dir: str | os.PathLike[str], suffix: str, purge_step: int | None, flush_secs: float
    ) -> SummaryLog:
        with _opening:
            if self.log is None:
                self.log = self._open(os.fsencode(dir), os.fsencode(suffix), purge_step, flush_secs)
            return self.log

    def close(self, *, leaving: bool = False) -> None:
        log, self.log = self.log, None
        _in_groups.discard(self)
        if log is not None:
            log.leave() if leaving else log.close()

    def __getstate__(self) -> dict[str, object]:
        """In a pickle it is closed, and so opens a log of its own."""
        return vars(self) | {"log": None}

    def _open(
        self, dir: bytes, suffix: bytes, purge_step: int | None, flush_secs: float
    ) -> SummaryLog:
        # The ranks meet only once, since nothing says that all of them write after a close.
        if self._rank_in_group:
            return cast(SummaryLog, _Nowhere())
        if self._rank_in_group == 0:
            warnings.warn(
                "this SummaryWriter has left its group, so it writes rank 0's values and no means; "
                "make a new one on every rank",
                stacklevel=5,
            )
        group, self._group = self._group, None
        link = None if group is None else find_link(group, _MEETING_SECONDS)
        patience = min(flush_secs, _LONGEST_PATIENCE_SECONDS)
        uses_cuda = _cuda.current_device() is not None
        log = SummaryLog(dir, suffix, purge_step, link, patience, uses_cuda)
        if link is not None and link.size > 1:
            self._rank_in_group = link.rank
            _in_groups.add(self)
        _holders.add(self)
        _leave_with_worker()
        return log


_opening = threading.RLock()
_holders: weakref.WeakSet[LogHolder] = weakref.WeakSet()
# Kept from the garbage collector, whose timing differs between ranks.
_in_groups: set[LogHolder] = set()
_worker: int | None = None


def _leave_all() -> None:
    for holder in list(_holders):
        holder.close(leaving=True)


def _leave_with_worker() -> None:
    global _worker
    if _worker != os.getpid() and at_worker_exit(_leave_all):
        _worker = os.getpid()


def _forget_all() -> None:
    """A forked child has none of the logs' threads, so it opens logs of its own."""
    global _opening
    _opening = threading.RLock()
    _in_groups.clear()
    for holder in _holders:
        holder.log = None


atexit.register(_leave_all)
os.register_at_fork(after_in_child=_forget_all)
