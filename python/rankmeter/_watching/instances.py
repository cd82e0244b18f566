"""Finds the objects that hold a model's parameters. Torch keeps no link back to them.

It cannot see frozen objects, so after `gc.freeze()` give `watch` the DDP or FSDP wrapper itself.
"""

import gc
from typing import Any


def instances_of(*bases: type) -> list[Any]:
    """The live instances of classes that were defined in Python, but for those in `gc.freeze()`.

    Each instance refers to its class. The search takes less time than one full garbage collection,
    which is still too long for every step.
    """
    classes, pending = set(), list(bases)
    while pending:
        classes.add(base := pending.pop())
        pending += type.__subclasses__(base)
    return [referrer for referrer in gc.get_referrers(*classes) if type(referrer) in classes]
