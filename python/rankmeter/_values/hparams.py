"""Hyperparameters, from the usual configuration objects to the form that the extension takes."""

import dataclasses
import enum
import numbers
import os
import types
import warnings
from collections.abc import Mapping, MutableSequence, Set
from typing import Any

from .._imported import imported
from .._types import HParams
from .mappings import MAX_DEPTH, entries

_MOST_ELEMENTS = 1000  # Of an array that is spelt out. A larger one gives its library's summary.


def to_hparams(values: object) -> HParams:
    """Nested settings get dotted names; what is no number or bool becomes text."""
    return {_to_text(name): _to_leaf(value) for name, value in entries(to_plain(values), ".")}


def to_plain(values: object) -> dict[Any, Any]:
    """A configuration as dicts, lists and tuples, with its numbers as Python's own."""
    return _plain_settings(to_settings(values), (values,))


def to_settings(values: Any) -> Mapping[Any, Any]:
    """A configuration's first level. Here any object with attributes is one, and so is a class."""
    if (settings := _settings_in(values)) is not None:
        return settings
    if hasattr(values, "keys"):  # Such as a pandas Series.
        return dict(values)
    if hasattr(values, "__dict__") and (settings := _attributes(values)):
        return settings
    raise TypeError(
        f"hparams takes a mapping or an object with public attributes, not {type(values).__name__}"
    )


def _attributes(holder: object) -> dict[str, Any]:
    classes = (holder if isinstance(holder, type) else type(holder)).__mro__
    return {
        name: value
        for owner in (*reversed(classes), holder)
        for name, value in getattr(owner, "__dict__", {}).items()
        if not name.startswith("_")
        and not hasattr(type(value), "__get__")  # A method or a property.
        and not isinstance(value, types.ModuleType)
    }


def _settings_in(value: Any) -> Mapping[Any, Any] | None:
    """None unless it is a configuration. A field that its `repr` hides may be a secret."""
    if isinstance(value, Mapping):
        return value
    kind = type(value)
    if hasattr(kind, "__array__"):
        return None
    if hasattr(kind, "keys") and hasattr(kind, "__getitem__"):
        return dict(value)
    if hasattr(kind, "to_dict") and not hasattr(kind, "__getitem__"):  # A data set has both.
        return dict(value.to_dict())
    if hasattr(kind, "flag_values_dict"):  # Abseil's FLAGS.
        return dict(value.flag_values_dict())
    if hasattr(kind, "_asdict"):
        return dict(value._asdict())
    if (is_attrs := hasattr(kind, "__attrs_attrs__")) or dataclasses.is_dataclass(kind):
        fields = value.__attrs_attrs__ if is_attrs else dataclasses.fields(kind)
        if not fields:  # Its attributes lack annotations.
            return _attributes(value)
        return {field.name: getattr(value, field.name, None) for field in fields if field.repr}
    if hasattr(kind, "__repr_args__"):  # pydantic's models.
        return dict(value.__repr_args__())
    argparse = imported("argparse")
    if isinstance(value, types.SimpleNamespace) or (
        argparse and isinstance(value, argparse.Namespace)
    ):
        return vars(value)
    return None


def _plain_settings(settings: Mapping[Any, Any], outer: tuple[object, ...]) -> dict[Any, Any]:
    plain = {}
    for key in settings:
        try:
            plain[key] = _plain(settings[key], outer)
        except Exception as error:  # Such as a value that OmegaConf cannot resolve.
            warnings.warn(
                f"rankmeter leaves out the hyperparameter {key}: {error}",
                RuntimeWarning,
                stacklevel=1,
            )
    return plain


def _plain(value: Any, outer: tuple[object, ...]) -> Any:
    """`outer` are the objects that hold it."""
    if isinstance(value, enum.Enum):
        return value.value if isinstance(value.value, str) else value.name or str(value)
    if value is None or isinstance(value, bool | str | bytes | bytearray | type):
        return value
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if hasattr(type(value), "__array__") and hasattr(value, "tolist"):
        return _elements(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Number) and hasattr(value, "__float__"):
        return float(value)
    if len(outer) >= MAX_DEPTH or any(value is holder for holder in outer):
        return "..."
    outer = (*outer, value)
    if (settings := _settings_in(value)) is not None:
        return _plain_settings(settings, outer)
    if isinstance(value, Set):  # Its own order differs between runs.
        return sorted((_plain(element, outer) for element in value), key=str)
    if isinstance(value, list | tuple | MutableSequence):
        elements = [_plain(element, outer) for element in value]
        return tuple(elements) if isinstance(value, tuple) else elements
    return value


def _elements(value: Any) -> Any:
    """Of an array or a tensor: the one element, or a list. For a tensor on a device, this waits."""
    import numpy

    if numpy.prod(value.shape if hasattr(value, "shape") else len(value)) > _MOST_ELEMENTS:
        return str(value)
    if hasattr(value, "detach"):
        narrow = value.is_floating_point() and value.element_size() < 4  # NumPy lacks most.
        value = (value.float() if narrow else value).detach().cpu().numpy()
    elements = numpy.asanyarray(value)
    if elements.dtype == numpy.float32:  # A number that was typed with six digits gets them back.
        typed = numpy.char.mod("%.6g", elements).astype(float).reshape(elements.shape)
        elements = numpy.where(typed.astype(numpy.float32) == elements, typed, elements)
    elif elements.dtype.kind == "f":
        elements = elements.astype(float)
    return (elements.reshape(()) if elements.size == 1 else elements).tolist()


def _to_leaf(value: object) -> bool | int | float | str:
    if isinstance(value, bool | float) or (isinstance(value, int) and abs(value) < 2**63):
        return value
    return _to_text(value)


def _to_text(value: object) -> str:
    """A file's name may hold anything."""
    return str(value).encode(errors="backslashreplace").decode()
