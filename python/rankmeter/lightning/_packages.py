"""Lightning comes as two packages, whose classes are distinct. A job may use either."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any

from .._frameworks.versions import require

_MODULES = {"lightning": "lightning.pytorch", "pytorch_lightning": "pytorch_lightning"}


def _import(package: str) -> Any:
    require(package, extra="lightning", oldest="2.5", below="3")
    return importlib.import_module(_MODULES[package])


def _callback_classes() -> tuple[type, ...]:
    """Those of each package that works. The one that the job does not use may well be broken."""
    classes, errors = [], []
    for package in [name for name in _MODULES if importlib.util.find_spec(name)] or ["lightning"]:
        try:
            classes.append(_import(package).Callback)
        except Exception as error:
            errors.append(error)
    if not classes:
        raise errors[0]
    return tuple(classes)


Callback: Any = type("Callback", _callback_classes(), {})


def check_supported(trainer: object) -> None:
    """Raises ImportError for the trainer of an old package that is installed beside a new one."""
    for package in _MODULES.keys() & {c.__module__.split(".")[0] for c in type(trainer).__mro__}:
        _import(package)
