"""What older packages lack. tools/check-versions.sh runs the tests with them."""

import functools
import importlib.metadata

from packaging.version import Version


def has(**oldest):
    """Whether each package is at least that new, as in `has(torch="2.6")`."""
    return all(
        Version(importlib.metadata.version(package)).release >= Version(version).release
        for package, version in oldest.items()
    )


def only_with(**oldest):
    """For a job's check, what `pytest.mark.needs` is for a test."""
    return lambda check: check if has(**oldest) else functools.wraps(check)(lambda *_: None)


WRITES_IN_GRAPHS = has(torch="2.16")  # Before, a write or a watch breaks the graph.
FSDP2 = has(torch="2.7")  # Before, it runs on GPUs alone.
