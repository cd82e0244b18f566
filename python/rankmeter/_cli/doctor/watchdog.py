"""Has the last word if this process hangs or dies.

An import, a driver or MPI's start may block with the GIL held, or end the process past any
`except`. So a second process holds the words. It is the child, since a launcher serves only the
process that it has started.
"""

from __future__ import annotations

import contextlib
import faulthandler
import json
import os
import shutil
import signal
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection, Pipe

from ..terminal import write

_SECONDS_TO_SPEAK = 2
_SECONDS_TO_DISMISS = 60


class Watchdog:
    """Make it while the process has one thread, and has started neither CUDA nor MPI."""

    def __init__(self) -> None:
        orders, self._orders = Pipe(duplex=False)
        self._child = os.fork()
        if self._child == 0:
            try:
                self._orders.close()
                _watch(orders)
            finally:
                os._exit(0)
        orders.close()
        self._nowhere = os.open(os.devnull, os.O_WRONLY)
        self.folder = ""
        """It removes this too, from the next `expect` on."""

    def __enter__(self) -> Watchdog:
        return self

    def __exit__(self, *_: object) -> None:
        self.dismiss()

    def expect(self, seconds: float, if_late: Sequence[str], if_dead: Sequence[str]) -> None:
        """Unless another call comes within that time, the process ends with status 1."""
        order = [time.monotonic() + seconds, if_late, if_dead, self.folder]
        try:
            self._orders.send_bytes(json.dumps(order).encode())
        except BrokenPipeError:  # It has just had the last word.
            os._exit(1)
        # This timer needs no GIL.
        faulthandler.dump_traceback_later(
            seconds + _SECONDS_TO_SPEAK, file=self._nowhere, exit=True
        )

    def dismiss(self) -> None:
        if self._orders.closed:
            return
        self.expect(_SECONDS_TO_DISMISS, [], [])
        faulthandler.cancel_dump_traceback_later()
        self._orders.close()
        os.close(self._nowhere)
        with contextlib.suppress(ChildProcessError):  # Where SIGCHLD is ignored.
            os.waitpid(self._child, 0)


def _watch(orders: Connection) -> None:
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:  # They go to the whole group.
        signal.signal(number, signal.SIG_IGN)
    deadline, if_late, if_dead, folder = json.loads(orders.recv_bytes())
    with contextlib.suppress(EOFError):
        while orders.poll(max(deadline - time.monotonic(), 0)):
            deadline, if_late, if_dead, folder = json.loads(orders.recv_bytes())
    words = if_dead if time.monotonic() < deadline else if_late
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
    write(words)
