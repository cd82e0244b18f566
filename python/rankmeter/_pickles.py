"""The module names in pickles, which must outlive any move of the private modules."""

import sys
from types import ModuleType
from typing import Any


def name_publicly(module: str, *definitions: Any) -> None:
    """Makes new pickles refer to these classes and functions through a public module."""
    for definition in definitions:
        definition.__module__ = module


def keep_old_module(name: str, *definitions: Any) -> None:
    """Lets a release's pickles find these classes and functions in a module that has moved."""
    module = ModuleType(name)
    vars(module).update({definition.__name__: definition for definition in definitions})
    sys.modules[name] = module
