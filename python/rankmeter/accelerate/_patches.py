"""Wraps methods of Accelerate's, which has no callbacks, and puts them back."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

_ABSENT: Any = object()


class Patches:
    """A set of wrapped methods. Others may wrap the same ones, before or afterwards."""

    def __init__(self) -> None:
        self._made: list[tuple[Any, str, object, object]] = []
        self._in_force = True

    def wrap(self, target: Any, name: str, around: Callable[..., Any]) -> None:
        """Makes one object's method call `around(original, *args, **kwargs)`.

        A pickle or a deep copy of that object has the plain method.
        """
        original = getattr(target, name)

        @functools.wraps(original)
        def method(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
            if owner is not target:
                return getattr(type(owner), name)(owner, *args, **kwargs)
            if not self._in_force:
                return original(*args, **kwargs)
            return around(original, *args, **kwargs)

        method.__name__ = name  # A bound method is pickled by its name.
        self._set(target, name, types.MethodType(method, target))

    def wrap_class(self, target: type, name: str, around: Callable[[Any, Any], Any]) -> None:
        """Makes a method without arguments return `around(instance, its result)`."""
        original = getattr(target, name)

        @functools.wraps(original)
        def method(owner: Any) -> Any:
            return around(owner, original(owner)) if self._in_force else original(owner)

        self._set(target, name, method)

    def remove(self) -> None:
        """For good. A wrapper that another has wrapped since has to stay, and passes calls on."""
        self._in_force = False
        while self._made:
            target, name, ours, before = self._made.pop()
            if vars(target).get(name) is not ours:
                continue
            if before is _ABSENT:
                delattr(target, name)
            else:
                setattr(target, name, before)

    def _set(self, target: Any, name: str, ours: object) -> None:
        self._made.append((target, name, ours, vars(target).get(name, _ABSENT)))
        setattr(target, name, ours)
