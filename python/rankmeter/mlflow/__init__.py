"""MLflow, through its own client: `pip install "rankmeter[mlflow]"`.

See docs/guides/trackers.md.
"""

from .. import _pickles
from .._frameworks.versions import require

require("mlflow", extra="mlflow", oldest="2.20", below="4")

from ._sink import MlflowSink  # noqa: E402

__all__ = ["MlflowSink"]

_pickles.name_publicly(__name__, MlflowSink)
