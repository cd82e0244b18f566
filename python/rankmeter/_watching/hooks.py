"""Forward hooks that stay behind when their module is pickled, copied or scripted.

torch keeps hooks in `OrderedDict`s, to which its handles point, so these cannot be replaced. But
they take attributes, and pickle, copy and TorchScript look their methods up on the instance.
"""

import collections
import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.hooks import RemovableHandle

Table = collections.OrderedDict[int, Any]


class Hooks:
    """Those of one watch. It keeps no module alive."""

    def __init__(self) -> None:
        # One key for all modules, since Dynamo guards on it, and layers are to share a graph.
        self._key = RemovableHandle(collections.OrderedDict()).id
        self._tables: list[weakref.ref[Table]] = []
        self._after: list[weakref.ref[Table]] = []

    def add(
        self, module: torch.nn.Module, before: Callable[..., None], after: Callable[..., None]
    ) -> None:
        """Both get the kwargs. `before` runs first, and `after` last, even after an exception."""
        self._insert(module._forward_pre_hooks, before).move_to_end(self._key, last=False)
        self._insert(module._forward_pre_hooks_with_kwargs, True)
        self._after.append(weakref.ref(self._insert(module._forward_hooks, after)))
        self._insert(module._forward_hooks_with_kwargs, True)
        self._insert(module._forward_hooks_always_called, True)

    def add_before(self, module: torch.nn.Module, before: Callable[..., None]) -> None:
        """A hook that gets the module and its positional arguments, and runs first."""
        self._insert(module._forward_pre_hooks, before).move_to_end(self._key, last=False)

    def keep_first(self) -> None:
        """For hooks from `add_before`, where others have been put in front of them since."""
        for link in self._tables:
            if (table := link()) is not None:
                table.move_to_end(self._key, last=False)

    def keep_last(self) -> None:
        """Later hooks, such as tensor parallelism's, are part of what their module does."""
        for link in self._after:
            table = link()
            if table is not None and len(table) > 1 and next(reversed(table)) != self._key:
                table.move_to_end(self._key)

    def remove(self) -> None:
        for link in self._tables:
            if (table := link()) is not None:
                table.pop(self._key, None)
                hidden = vars(table)["_hidden"]
                hidden.remove(self._key)
                if not hidden:
                    del vars(table)["_hidden"], vars(table)["values"], vars(table)["__reduce_ex__"]
        self._tables, self._after = [], []

    def _insert(self, table: Any, value: object) -> Table:
        link = weakref.ref(table)
        if "_hidden" not in vars(table):
            table._hidden = set()
            table.values = functools.partial(_values, link)
            table.__reduce_ex__ = functools.partial(_reduce, link)
        table._hidden.add(self._key)
        table[self._key] = value
        self._tables.append(link)
        return table  # type: ignore[no-any-return]


def _visible(link: Callable[[], Any]) -> Table:
    table = link()
    return collections.OrderedDict(item for item in table.items() if item[0] not in table._hidden)


def _values(link: Callable[[], Any]) -> object:
    """TorchScript compiles `values()`, while a module's call runs `items()`."""
    return _visible(link).values()


def _reduce(link: Callable[[], Any], protocol: int) -> object:
    return _visible(link).__reduce_ex__(protocol)
