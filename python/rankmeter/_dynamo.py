"""Keeps torch.compile out of our own functions.

A call into the extension breaks the graph, and Dynamo then compiles the functions around the call:
correctly, but once for each name, and with warnings. Its public switch needs `torch._dynamo`, which
takes seconds to import, and would slow every call.
"""

import sys
import types
from collections.abc import Iterable, Iterator


def exempt(members: Iterable[object]) -> None:
    """Has the functions among `members` run as they are, with all that they call.

    It does nothing unless torch is loaded and knows how. Dynamo may still trace them as part of a
    function of the program.
    """
    frames = getattr(getattr(sys.modules.get("torch._C"), "_dynamo", None), "eval_frame", None)
    if frames is None:
        return
    if hasattr(frames, "_FrameExecStrategy"):
        skip = frames._FrameAction.SKIP
        for code in _codes(members):
            frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))
    elif hasattr(frames, "skip_code"):  # Before torch 2.7, which spares nothing that they call.
        for code in _codes(_all_members()):
            _skip_with_inner_functions(code, frames)


def _codes(members: Iterable[object]) -> list[types.CodeType]:
    return [member.__code__ for member in members if isinstance(member, types.FunctionType)]


def _all_members() -> Iterator[object]:
    """What the loaded modules of this package define, and their classes."""
    for name, module in sys.modules.copy().items():
        if name.startswith(f"{__package__}.") and module is not None:
            for member in list(vars(module).values()):
                if isinstance(member, type | types.FunctionType) and _is_ours(member):
                    yield from vars(member).values() if isinstance(member, type) else [member]


def _is_ours(member: object) -> bool:
    return member.__module__.partition(".")[0] == __package__


def _skip_with_inner_functions(code: types.CodeType, frames: types.ModuleType) -> None:
    frames.skip_code(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            _skip_with_inner_functions(constant, frames)
