"""Where the training thread is, for the verdict on a stall."""

import os
import sys
import sysconfig
from collections.abc import Iterator
from types import FrameType

_LIBRARIES = (sysconfig.get_path("stdlib") + os.sep, os.path.dirname(__file__) + os.sep, "<frozen")
_INSTALLED = {"site-packages", "dist-packages"}

# By module and function. A thread is at a prompt if it is in one of the first, and has not gone on
# from there into one of the second.
_PROMPTS = {
    ("code", "interact"),
    ("cmd", "cmdloop"),
    ("_pyrepl.simple_interact", "run_multiline_interactive_console"),
    ("IPython.terminal.interactiveshell", "mainloop"),
    ("ipykernel.kernelapp", "start"),
    ("ipykernel.kernelbase", "_input_request"),
}
_RUNS_INPUT = {
    ("code", "runcode"),
    ("cmd", "onecmd"),
    ("IPython.core.interactiveshell", "run_code"),
}


def frames_of(thread: int) -> tuple[str, str, bool]:
    """The innermost frame that is in no library, the innermost of all if that is in one, and
    whether the thread waits for someone to type.
    """
    frames = list(_outwards(sys._current_frames().get(thread)))
    if not frames:  # Python's own prompt has none, and nor has a thread that has ended.
        return "", "", hasattr(sys, "ps1")
    own = next((frame for frame in frames if not _is_library(frame)), None)
    library = "" if own is frames[0] else _describe(frames[0])
    return _describe(own) if own else "", library, _is_at_prompt(frames)


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _is_library(frame: FrameType) -> bool:
    path = frame.f_code.co_filename
    return path.startswith(_LIBRARIES) or not _INSTALLED.isdisjoint(path.split(os.sep))


def _is_at_prompt(frames: list[FrameType]) -> bool:
    for frame in frames:
        function = frame.f_globals.get("__name__"), frame.f_code.co_name
        if function in _PROMPTS or function in _RUNS_INPUT:
            return function in _PROMPTS
    return False


def _describe(frame: FrameType) -> str:
    code = frame.f_code
    text = f"{os.path.basename(code.co_filename)}:{frame.f_lineno} in {code.co_name}"
    return text.encode(errors="backslashreplace").decode()
