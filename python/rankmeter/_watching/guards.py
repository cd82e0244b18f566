"""Makes Dynamo notice a module's hooks, for as long as any model is watched.

By default it does not check that a module still has none. So a graph that was made before the
watch, or for an unwatched module of the same class, would run in place of the watched one's.
"""

import sys
from typing import Any

from .._compiled import can_trace
from .._compiled.imports import after_import

_SETTING = "skip_nnmodule_hook_guards"
_holders: set[int] = set()
_tightened = False  # The program's own setting was True.


def hold(holder: object) -> None:
    _holders.add(id(holder))
    after_import("torch._dynamo", _tighten)
    _tighten()
    if "torch._dynamo" in sys.modules and not can_trace():  # Its guards may miss new hooks even so.
        _forget_graphs()


def release(holder: object) -> None:
    global _tightened
    _holders.discard(id(holder))
    if _tightened and not _holders:
        _tightened = False
        setattr(sys.modules["torch._dynamo"].config, _SETTING, True)


def _tighten() -> None:
    global _tightened
    dynamo: Any = sys.modules.get("torch._dynamo")
    if dynamo is None or not _holders or not getattr(dynamo.config, _SETTING, False):
        return
    _tightened = True
    setattr(dynamo.config, _SETTING, False)
    _forget_graphs()  # They lack the guards.


def _forget_graphs() -> None:
    dynamo: Any = sys.modules["torch._dynamo"]
    if dynamo.convert_frame.input_codes.seen:
        getattr(dynamo, "reset_code_caches", dynamo.reset)()
