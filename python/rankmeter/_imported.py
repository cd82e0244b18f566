"""Finds the libraries that the program uses, and imports none."""

import sys
from typing import Any


def imported(name: str) -> Any:
    """The module, or None. While a thread imports it, it lacks its names, and is None too."""
    module = sys.modules.get(name)
    if module is None or getattr(getattr(module, "__spec__", None), "_initializing", False):
        return None
    return module
