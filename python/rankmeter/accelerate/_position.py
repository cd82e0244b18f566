"""Where training stands on the curves, and how that is kept for a later start.

In a checkpoint it is a file of its own. `register_for_checkpointing` will not do: `load_state`
refuses a checkpoint that was saved with another number of objects.
"""

from __future__ import annotations

import json
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ._values import warn

_FILE = "rankmeter.json"


class Position(NamedTuple):
    step: int
    """The optimizer steps so far."""
    offset: int = 0
    """The step of the curves at which they began."""


_left_at: weakref.WeakKeyDictionary[object, Position] = weakref.WeakKeyDictionary()


def remember(position: Position, optimizers: Iterable[object]) -> None:
    """For a later attachment in this process, since not every optimizer counts its steps."""
    if position.step:
        _left_at.update(dict.fromkeys(optimizers, position))


def recall(optimizers: Iterable[object]) -> Position | None:
    return max((_left_at[o] for o in optimizers if o in _left_at), default=None)


def save(position: Position, checkpoint: str) -> None:
    try:
        Path(checkpoint, _FILE).write_text(json.dumps(position._asdict()) + "\n")
    except OSError as error:
        warn(f"cannot note the step in the checkpoint: {error}")


def load(checkpoint: str) -> Position | None:
    """None for a checkpoint that was saved without us, or whose file is damaged."""
    try:
        stored = json.loads(Path(checkpoint, _FILE).read_text())
        position = Position(int(stored["step"]), int(stored["offset"]))
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return position if min(position) >= 0 else None
