"""Keeps what an evaluation's first batch gives to a logger that is not open yet."""

from __future__ import annotations

from collections.abc import Callable
from operator import methodcaller
from typing import Any


class Postponed:
    """Stands in for the logger, or for a meter of it. Its timers measure nothing.

    Opening is collective. It would hang a rank that alone asks for the logger in `compute_loss`.
    """

    def __init__(self, **attributes: object) -> None:
        vars(self).update(attributes)
        self._calls: list[tuple[methodcaller, Postponed]] = []

    def __getattr__(self, name: str) -> Callable[..., Postponed]:
        def keep(*args: Any, **kwargs: Any) -> Postponed:
            self._calls.append((methodcaller(name, *args, **kwargs), result := Postponed()))
            return result

        return keep

    def __enter__(self) -> Postponed:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def replay(self, target: object) -> None:
        for call, result in self._calls:
            result.replay(call(target))
