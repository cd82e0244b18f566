"""Wraps methods of single objects for a while. Classes stay as they are."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

_ABSENT = object()


class Patch:
    """Until `remove`, a call of `owner.name(...)` is one of `around(method, ...)`."""

    def __init__(self, owner: object, name: str, around: Callable[..., Any]) -> None:
        self._owner, self._name = owner, name
        self._around: Callable[..., Any] | None = around
        self._hidden = vars(owner).get(name, _ABSENT)
        self._method = getattr(owner, name)
        functools.update_wrapper(self, self._method, updated=())
        setattr(owner, name, self)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._around is None:
            return self._method(*args, **kwargs)
        return self._around(self._method, *args, **kwargs)

    def remove(self) -> None:
        """Patches of one method may go in any order. One that is covered only passes calls on."""
        self._around = None
        while isinstance(top := vars(self._owner).get(self._name), Patch) and top._around is None:
            if top._hidden is _ABSENT:
                delattr(self._owner, self._name)
            else:
                setattr(self._owner, self._name, top._hidden)
