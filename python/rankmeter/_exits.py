"""How a process ends, be it the program or a worker that multiprocessing has started."""

import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from ._imported import imported

_worker: FrameType | None = None  # Of the function that runs this worker.


def at_worker_exit(function: Callable[[], None]) -> Any:
    """A forked worker skips the handlers of atexit that it inherits, and before Python 3.13 all.

    Returns what can `cancel` the call, or None if this process is no worker.
    """
    global _worker
    processes = imported("multiprocessing")
    if not (processes and processes.parent_process()):
        return None
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame and frame.f_code is not processes.Process._bootstrap.__code__:
        frame = frame.f_back
    _worker = frame
    return processes.util.Finalize(None, function, exitpriority=0)


def is_crashing() -> bool:
    """At the end of a process, whether an exception is the cause.

    With an older Python a worker ends before it has handled its exception. With a newer one it
    ends afterwards, when nothing tells of it but the status that it is about to give.
    """
    error = sys.exc_info()[1]
    if isinstance(error, SystemExit):
        return bool(error.code)
    status = _worker and _worker.f_locals.get("exitcode")
    return error is not None or bool(status) or hasattr(sys, "last_value")
