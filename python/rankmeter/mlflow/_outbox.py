"""Holds what MLflow has yet to accept, and sends it in batches within its limits."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

from mlflow.exceptions import MlflowException

_MAX_WAITING = 500_000
_MAX_REQUEST_BYTES = 900_000  # MLflow's limit is a million.
_BYTES_OF_CHARACTER = 12  # The most that JSON's escapes take.
_BYTES_OF_FRAME = 200  # Field names, numbers and indentation.
_WORTH_ANOTHER_TRY = 401, 403, 408, 429


class Outbox:
    """For one sort of entity: metrics, parameters or tags."""

    def __init__(self, max_batch: int) -> None:
        self._max_batch = max_batch
        self._waiting: collections.deque[Any] = collections.deque(maxlen=_MAX_WAITING)

    def add(self, entity: Any) -> None:
        """Beyond half a million, the oldest is dropped."""
        self._waiting.append(entity)

    def send(self, call: Callable[[list[Any]], object]) -> None:
        """Raises what `call` raises. The batch then waits for the next time, unless refused."""
        while batch := self._take():
            try:
                call(batch)
            except Exception as error:
                if not _is_refusal(error):
                    self._waiting.extendleft(reversed(batch))
                raise

    def _take(self) -> list[Any]:
        batch: list[Any] = []
        size = 0
        while self._waiting and len(batch) < self._max_batch:
            size += _size(self._waiting[0])
            if size > _MAX_REQUEST_BYTES:
                break
            batch.append(self._waiting.popleft())
        return batch


def _size(entity: Any) -> int:
    text = entity.key + entity.value if isinstance(entity.value, str) else entity.key
    plain = text.isascii() and text.isprintable()
    return _BYTES_OF_FRAME + len(text) * (2 if plain else _BYTES_OF_CHARACTER)


def _is_refusal(error: Exception) -> bool:
    """Whether the same batch would fail again, and so hold up all that follows it."""
    if not isinstance(error, MlflowException):
        return False
    status = error.get_http_status_code()  # type: ignore[no-untyped-call]
    return 400 <= status < 500 and status not in _WORTH_ANOTHER_TRY
