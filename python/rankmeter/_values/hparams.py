"""Hyperparameters, in the form that the extension takes."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from .._types import HParams


def to_hparams(values: Mapping[Any, object]) -> HParams:
    """Nested mappings get dotted names; what is no number or bool becomes text."""
    return dict(_flatten(values, ""))


def _flatten(
    values: Mapping[Any, object], prefix: str
) -> Iterator[tuple[str, bool | int | float | str]]:
    numpy = sys.modules.get("numpy")
    for key, given in values.items():
        name = f"{prefix}{key}"
        value = given.item() if numpy and isinstance(given, numpy.generic) else given
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{name}.")
        elif isinstance(value, bool | float) or (type(value) is int and abs(value) < 2**63):
            yield name, value
        else:
            yield name, str(value)
