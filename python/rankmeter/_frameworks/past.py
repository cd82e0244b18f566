"""What a folder holds when a call of the framework begins, as all ranks see it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .._logger import Logger


class Past(NamedTuple):
    step: int
    """The last step of the curves."""
    foreign: bool
    """They were trained by an earlier job, and not through this callback or a copy of it."""


def share(find: Callable[[], Past | None], options: Mapping[str, Any]) -> Past | None:
    """Collective. What the primary finds, since other ranks may not see the folder.

    A logger without files carries the answer, since it works with any group, and gives up on a
    rank that never comes.
    """
    shared = {name: options[name] for name in ("group", "timeout") if name in options}
    with Logger(console=False, transport="host", device="cpu", **shared) as log:
        if log.is_primary and (past := find()):
            log.write(past._asdict())
        report = log.flush(0).result()
    if "step" not in report:
        return None
    return Past(int(report["step"].value), bool(report["foreign"].value))
