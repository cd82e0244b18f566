"""Finds the tensors in a module's arguments and results. Dynamo traces this."""

import dataclasses
from collections.abc import Mapping, Sequence

import torch

_MAX_DEPTH = 5
_MANY = 16


def tensors_in(value: object) -> tuple[list[torch.Tensor], bool]:
    """Those in tuples, lists, mappings and dataclasses, and whether the first is the main one.

    It is, unless all go by the name of a mask. Other objects, such as caches, are not opened.
    """
    if isinstance(value, torch.Tensor):
        return [value], True
    tensors: list[torch.Tensor] = []
    masks: list[torch.Tensor] = []
    _collect(value, tensors, masks, _MAX_DEPTH)
    return tensors + masks, bool(tensors)


def attributes_in(args: Sequence[object], kwargs: Mapping[str, object]) -> list[object]:
    """The attributes of the arguments that are plain objects, as a batch may be."""
    return [
        vars(value)
        for value in (*args, *kwargs.values())
        if hasattr(value, "__dict__")
        and not (callable(value) or dataclasses.is_dataclass(value))
        and not isinstance(value, (torch.Tensor, Mapping))
        and not type(value).__name__.endswith("Cache")
    ]


def _collect(
    value: object, found: list[torch.Tensor], masks: list[torch.Tensor], depth: int
) -> None:
    if isinstance(value, torch.Tensor):
        found.append(value)
    elif value is None or depth == 0:
        return
    elif isinstance(value, (tuple, list)):
        if len(value) <= _MANY or not isinstance(value[0], (int, float, str)):
            for item in value:
                _collect(item, found, masks, depth - 1)
    elif isinstance(value, (dict, Mapping)):
        for key, item in value.items():
            _collect_named(key, item, found, masks, depth - 1)
    elif dataclasses.is_dataclass(type(value)):
        for field in dataclasses.fields(value):  # type: ignore[arg-type]
            _collect_named(field.name, getattr(value, field.name, None), found, masks, depth - 1)


def _collect_named(
    name: object, value: object, found: list[torch.Tensor], masks: list[torch.Tensor], depth: int
) -> None:
    if not isinstance(name, str):
        _collect(value, found, masks, depth)
    elif name not in ("past_key_values", "past_key_value", "layer_past"):
        is_mask = name.endswith(("mask", "masks"))
        _collect(value, masks if is_mask else found, masks, depth)
