"""Wraps a framework's methods where it has no hook, and puts them back."""

from __future__ import annotations

import functools
import types
import weakref
from collections.abc import Callable
from typing import Any

_ABSENT: Any = object()
# The wrappers that only pass calls on by now, each with the attribute that it hides.
_spent: weakref.WeakKeyDictionary[Callable[..., Any], Any] = weakref.WeakKeyDictionary()


class Patches:
    """A set of wrapped methods. Others may wrap the same ones, before or afterwards."""

    def __init__(self) -> None:
        self._made: list[tuple[Any, str, Callable[..., Any], object]] = []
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
        self._set(target, name, method, types.MethodType(method, target))

    def wrap_class(self, target: type, name: str, around: Callable[[Any, Any], Any]) -> None:
        """Makes a method without arguments return `around(instance, its result)`."""
        original = getattr(target, name)

        @functools.wraps(original)
        def method(owner: Any) -> Any:
            return around(owner, original(owner)) if self._in_force else original(owner)

        self._set(target, name, method, method)

    def remove(self) -> None:
        """For good. A wrapper that another has wrapped since stays until that one goes."""
        self._in_force = False
        while self._made:
            target, name, method, hidden = self._made.pop()
            _spent[method] = hidden
            _peel(target, name)

    def _set(self, target: Any, name: str, method: Callable[..., Any], attribute: object) -> None:
        self._made.append((target, name, method, vars(target).get(name, _ABSENT)))
        setattr(target, name, attribute)


def _peel(target: Any, name: str) -> None:
    while True:
        top = vars(target).get(name)
        if (method := getattr(top, "__func__", top)) not in _spent:
            return
        if (hidden := _spent.pop(method)) is _ABSENT:
            delattr(target, name)
        else:
            setattr(target, name, hidden)
