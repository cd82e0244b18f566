"""Calls a function when the program has imported a module, without importing it."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_registered: set[tuple[str, Callable[[], None]]] = set()


def after_import(name: str, function: Callable[[], None]) -> None:
    """Calls `function` once: now if the module is there, else at the end of its import."""
    first = (name, function) not in _registered
    _registered.add((name, function))
    if name not in sys.modules:
        if first:
            sys.meta_path.insert(0, _Finder(name, function))
    elif sys.modules[name] is not None:
        importlib.import_module(name)  # Waits for another thread that is importing it.
        if first:
            function()


class _Finder:
    """Finds nothing itself. It stays in `sys.meta_path`, which another thread may be reading."""

    def __init__(self, name: str, function: Callable[[], None]) -> None:
        self._name = name
        self._function = function
        self._searching = False  # The interpreter's import lock guards it.

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec, self._function)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec, function: Callable[[], None]) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._function = function

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._function()
