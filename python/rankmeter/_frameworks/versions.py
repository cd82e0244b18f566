"""Imports an optional package, if its version is one that our glue knows."""

import importlib
import importlib.util
from typing import Any


def require(package: str, *, extra: str, oldest: str, below: str) -> Any:
    """The package. If it is missing or unsupported, an ImportError names the supported range."""
    supported = f"rankmeter.{extra} supports {package}>={oldest},<{below}"
    remedy = f'pip install "rankmeter[{extra}]"'
    if importlib.util.find_spec(package) is None:
        raise ImportError(f"{supported}, which is not installed: {remedy}", name=package)
    from packaging.version import Version  # Each of these packages depends on it.

    module = importlib.import_module(package)
    release = Version(Version(module.__version__).base_version)
    if not Version(oldest) <= release < Version(below):
        raise ImportError(f"{supported}, but {module.__version__} is installed: {remedy}")
    return module
