"""Logs a transformers `Trainer`: `Trainer(..., callbacks=[RankmeterCallback("runs/a")])`."""

from .._frameworks.versions import require

require("transformers", extra="transformers", oldest="4.57", below="6")

from ._callback import RankmeterCallback  # noqa: E402

__all__ = ["RankmeterCallback"]
