"""Logs a Lightning job over all ranks: `Trainer(callbacks=[RankmeterCallback("runs/a")])`."""

from ._callback import RankmeterCallback

__all__ = ["RankmeterCallback"]
