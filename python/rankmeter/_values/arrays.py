"""Whatever NumPy can make a real array of. Imported at the first value that needs NumPy."""

import array
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy

from .. import _dynamo
from .limits import MAX_DIMS, UnreadableError
from .mappings import is_mapping


def resolve_array(value: object, indexed: bool) -> object:
    """As `resolve`. Masked elements are left out, or with `indexed` left to `unmasked_weights`."""
    elements: Any = value if type(value) is numpy.ndarray else to_array(value)
    if type(elements) is not numpy.ndarray:
        masked = _is_masked(elements) and not indexed
        elements = numpy.asarray(elements.compressed() if masked else elements)
    dtype = elements.dtype
    if dtype.kind not in "fiub" or dtype.itemsize > 8 or dtype.isbuiltin == 2:  # 2: a plug-in's.
        elements = _to_float64(elements, value)
    if elements.ndim == 0:
        return float(elements)
    if elements.ndim > MAX_DIMS:
        shape = elements.shape
        elements = elements.reshape(math.prod(shape[: 1 - MAX_DIMS]), *shape[1 - MAX_DIMS :])
    # DLPack has no word for these, and its first version none for read-only memory.
    if not (elements.dtype.isnative and elements.flags.behaved):
        elements = elements.astype(elements.dtype.newbyteorder("="))
    return elements.__dlpack__(), None


def to_array(value: object) -> Any:
    """A NumPy array of any type. Only that of a masked array has masked elements."""
    if isinstance(value, numpy.ndarray):
        return value
    what = f"a {type(value).__name__}"
    if is_mapping(value):  # NumPy would read the keys of some.
        raise UnreadableError(what, "give a mapping to Logger.write")
    try:
        elements = (numpy.ma.asarray if isinstance(value, list | tuple) else numpy.asanyarray)(
            value
        )
    except (TypeError, ValueError, RuntimeError) as error:
        raise UnreadableError(f"{what} ({error})", "write each part by itself") from None
    if _is_masked(elements) or _holds_masked(value, elements.ndim):
        raise UnreadableError(
            f"{what} with masked elements", "pass numpy.ma.stack(values), inner lists first"
        )
    return numpy.asarray(elements)


def unmasked_weights(weight: Any, values: Sequence[Any], name: str, indexed: bool) -> object:
    """The weights of the elements that `resolve_array` gives. A masked weight is 0."""
    if _is_masked(weight):
        weight = weight.filled(0)
    if weight is None or not any(map(_is_masked, values)):
        return weight
    if len(values) > 1:
        raise ValueError(f"{name}: write a masked array by itself, if its weight is an array")
    mask = numpy.ma.getmaskarray(values[0])
    try:
        each = numpy.broadcast_to(weight, mask.shape)
    except ValueError:
        raise ValueError(
            f"{name}: weights of shape {numpy.shape(weight)} do not broadcast to the values' "
            f"shape {mask.shape}"
        ) from None
    return numpy.where(mask, 0, each) if indexed else each[~mask]


def _is_masked(value: object) -> bool:
    return isinstance(value, numpy.ma.MaskedArray) and bool(numpy.ma.is_masked(value))


def _holds_masked(value: object, dims: int) -> bool:
    """`numpy.ma` drops the masks of arrays that lie more than one list deep."""
    if dims > 1 and isinstance(value, list | tuple):
        return any(_holds_masked(part, dims - 1) for part in value)
    return _is_masked(value)


def _to_float64(elements: Any, given: object) -> Any:
    if elements.dtype.kind == "c":
        raise UnreadableError("complex numbers", "pass abs(array) or array.real")
    if numpy.can_cast(elements.dtype, numpy.float64, "same_kind"):
        return elements.astype(numpy.float64)
    if elements.dtype.kind == "O":
        missing = getattr(sys.modules.get("pandas"), "NA", math.nan)
        numbers = [math.nan if element is missing else element for element in elements.ravel()]
        try:  # `astype` would parse text, and make NaN of None.
            return numpy.array(array.array("d", numbers)).reshape(elements.shape)
        except (TypeError, ValueError) as error:
            reason = str(error)
    else:
        reason = f"its elements are {elements.dtype}"
    what = f"a {type(given).__name__}"
    if elements.ndim == 0:
        raise UnreadableError(what, "pass a number, an array or a tensor")
    raise UnreadableError(f"{what} that holds more than numbers ({reason})", "pass only numbers")


_dynamo.exempt([unmasked_weights])
