"""The `bins` of `Logger.histogram`."""

import array
from typing import Any


def to_edges(name: str, bins: Any) -> list[float]:
    try:
        # `tolist` reads a tensor at once, and not element by element.
        return array.array("d", bins.tolist() if hasattr(bins, "tolist") else bins).tolist()
    except TypeError:
        raise TypeError(
            f"{name}: bins takes a flat list of edges, such as range(65) for the numbers 0 to 63. "
            "A count or a rule will not do, since ranks would derive different edges from it"
        ) from None
