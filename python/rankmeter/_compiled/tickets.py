"""Hands a Python object to a custom operator, as a number that is an input of the graph.

    torch.ops.rankmeter.probe(ticket(layer), x)  # In traced code. The schema says `SymInt`.
    layer, _ = redeem(number)  # In the operator.

The number is looked up before each run of the graph, and Dynamo guards only on the object's type.
So layers share a graph, and no cache on disk holds anything of the object. It is a number because
torch records a CUDA graph for each value of an integer input, while it would replay one object's
graph for another if they were inputs themselves.
"""

import itertools
import weakref
from typing import Any

from .. import _dynamo
from .recomputation import is_recomputing

_numbers = itertools.count(2, 2)  # Dynamo treats 0 and 1 apart. Each odd one is an alias.
_issued: dict[int, dict[tuple[object, ...], int]] = {}  # By the owner's id, and the details.
_owners: dict[int, tuple[weakref.ref[Any], tuple[Any, ...]]] = {}


def ticket(owner: object, *details: object) -> int:
    """The number of an object that can be weakly referenced, and of some strings or numbers.

    In traced code the object must come from outside the graph.
    """
    issued = _issued.get(id(owner))
    if issued is None:
        issued = _issued.setdefault(id(owner), {})
        weakref.finalize(owner, _forget, id(owner)).atexit = False
    number = issued.get(details)
    if number is None:
        number = next(_numbers)
        _owners[number] = weakref.ref(owner), details
        number = issued.setdefault(details, number)
    # A checkpoint's second pass must not replay the CUDA graph of its first, which holds writes.
    return number + is_recomputing()


def redeem(number: int) -> tuple[Any, tuple[Any, ...]]:
    """What `ticket` was given. The owner is None once it is gone."""
    found = _owners.get(number & ~1)
    return (None, ()) if found is None else (found[0](), found[1])


def _forget(owner_id: int) -> None:
    for number in _issued.pop(owner_id, {}).values():
        del _owners[number]


_dynamo.exempt([ticket, redeem, _forget])
