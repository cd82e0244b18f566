"""Finds the libraries that the program uses, and imports none."""

import sys
from typing import Any


def imported(name: str) -> Any:
    """The module, or None if it is absent or its import has not finished.

    `_initializing` is private, but is what Python's own `import` looks at. It is still set while
    `after_import` calls back.
    """
    module = sys.modules.get(name)
    if module is None or getattr(getattr(module, "__spec__", None), "_initializing", False):
        return None
    return module
