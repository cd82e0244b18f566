"""Follows a file of JSON lines as it grows."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

_FINGERPRINT_BYTES = 256
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*"?')


class FormatError(ValueError):
    """A line of a run's files is malformed. The message names the file and the line's number."""

    def __init__(self, path: Path, line: int, problem: str) -> None:
        super().__init__(path, line, problem)
        self.path = path
        self.line = line
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.path}, line {self.line}: {self.problem}"


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not allowed")


_DECODER = json.JSONDecoder(parse_constant=_refuse)


def parse_line(line: bytes) -> dict[str, Any]:
    """Raises ValueError with what is wrong."""
    try:
        value = _DECODER.decode(line.decode())
    except UnicodeDecodeError:
        raise ValueError("the text is not UTF-8; save the file in that encoding") from None
    except json.JSONDecodeError as error:
        if b"\r" in line:
            raise ValueError("a line ends in a bare CR; save the file with LF or CRLF") from None
        raise ValueError(f"not JSON at column {error.colno}: {error.msg}") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    if not isinstance(value, dict):
        raise ValueError("expected a JSON object")
    return value


def _is_torn(line: bytes) -> bool:
    """Whether a last line that does not parse is the start of one that would, or zeros."""
    if not line.startswith(b"{"):
        return line.startswith(b"\0") or codecs.BOM_UTF8.startswith(line)
    outside_strings = _STRING.sub(b"", line)
    return outside_strings.count(b"{") > outside_strings.count(b"}") and b"\r" not in line


class LineFollower:
    """Reads each line once. It holds no file open, so the file may come, go and be replaced."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._offset = 0
        self._number = 1  # Of the line at the offset.
        self._before = b""  # The bytes that end at the offset.

    def replaced(self) -> bool:
        """Whether the file that is there now does not continue what was read."""
        try:
            with self.path.open("rb") as file:
                return not self._resume(file)
        except FileNotFoundError:
            return False

    def poll(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yields the number and the object of each new line.

        A torn last line is left for a later call, since its writer, or the next start, mends it. A
        line counts as read when the next is asked for.
        """
        try:
            file = self.path.open("rb")
        except FileNotFoundError:
            return
        with file:
            if not self._resume(file):
                self._offset = file.seek(0)
                self._number = 1
                self._before = b""
            for raw in file:
                ended = raw.endswith(b"\n")
                if line := raw.removeprefix(codecs.BOM_UTF8).strip():
                    try:
                        value = parse_line(line)
                    except ValueError as error:
                        if not ended and _is_torn(line):
                            return
                        raise FormatError(self.path, self._number, str(error)) from None
                    yield self._number, value
                self._offset += len(raw)
                self._number += ended
                self._before = (self._before + raw)[-_FINGERPRINT_BYTES:]

    def _resume(self, file: BinaryIO) -> bool:
        file.seek(self._offset - len(self._before))
        return file.read(len(self._before)) == self._before
