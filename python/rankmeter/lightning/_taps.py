"""Hears of the calls of an object's methods, until it is removed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch


class Tap:
    """Calls a listener after each call of one object's method, with the same arguments.

    Several taps on one method may be removed in any order.
    """

    def __init__(self, owner: object, name: str, listener: Callable[..., object]) -> None:
        self._owner, self._name = owner, name
        self._method = getattr(owner, name)
        self._shadows = name in vars(owner)
        self._listener: Callable[..., object] | None = listener
        setattr(owner, name, self)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = self._method(*args, **kwargs)
        if self._listener is not None:
            self._listener(*args, **kwargs)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the owner has the plain method."""
        return getattr, (self._owner, self._name)

    def remove(self) -> None:
        self._listener = None
        attributes = vars(self._owner)
        while isinstance(top := attributes.get(self._name), Tap) and top._listener is None:
            if top._shadows:
                attributes[self._name] = top._method
            else:
                del attributes[self._name]
