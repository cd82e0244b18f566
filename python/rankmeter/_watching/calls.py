"""Decides what is read when a watched module is entered and left."""

from collections.abc import Sequence

import torch

from .backward import Entry, Reader
from .outlets import INPUT, OUTPUT, Outlet
from .sightings import Identity, Sightings, identify


class Call:
    """One call of a module, eager or being traced. `main` is as `tensors_in` gives it.

    Args:
        checked: The outputs that have been read. A NaN in one has raised its alarm already.
        repeats: A checkpoint is running it again. Only its backward pass is still to be read.
    """

    def __init__(self, outlet: Outlet, reader: Reader, checked: Sightings, repeats: bool) -> None:
        self.outlet = outlet
        self._reader = reader
        self._checked = checked
        self._repeats = repeats
        self._given = Sightings()
        self._entry: Entry | None = None

    def enter(self, tensors: Sequence[torch.Tensor], main: bool) -> None:
        inputs, main = _floating(tensors, main)
        if torch.is_grad_enabled():
            self._entry = Entry(self._reader, self.outlet, inputs)
        identities = [identify(tensor) for tensor in inputs]
        for identity in identities:
            self._given.add(identity)
        if not self._repeats:
            self._read(INPUT, inputs, identities, main, skips_checked=True)

    def leave(self, tensors: Sequence[torch.Tensor], main: bool) -> None:
        """It may come without `enter`, which lay in another graph."""
        candidates, main = _floating(tensors, main)
        outputs: list[torch.Tensor] = []
        identities = []
        for tensor in candidates:
            identity = identify(tensor)
            # What is only handed on beside the main output, such as a mask, is none of its making.
            if (main and not outputs) or identity not in self._given:
                outputs.append(tensor)
                identities.append(identity)
            self._given.add(identity)

        if not self._repeats:
            self._read(OUTPUT, outputs, identities, main, skips_checked=not self.outlet.drawn)
            for identity in identities:
                self._checked.add(identity)
        if torch.is_grad_enabled():
            (self._entry or Entry(self._reader, self.outlet, ())).close(outputs)

    def _read(
        self,
        side: int,
        tensors: list[torch.Tensor],
        identities: list[Identity | None],
        main: bool,
        skips_checked: bool,
    ) -> None:
        if skips_checked:
            tensors, main = unchecked(tensors, identities, main, self._checked)
        if tensors:
            self.outlet.read(side, tensors, main)


def unchecked(
    tensors: Sequence[torch.Tensor],
    identities: Sequence[Identity | None],
    main: bool,
    checked: Sightings,
) -> tuple[list[torch.Tensor], bool]:
    """Those that are still to be read, and whether the first of them is the main one."""
    rest = [t for t, identity in zip(tensors, identities, strict=True) if identity not in checked]
    return rest, main and bool(rest) and rest[0] is tensors[0]


def _floating(tensors: Sequence[torch.Tensor], main: bool) -> tuple[list[torch.Tensor], bool]:
    kept = [t for t in tensors if t.dtype.is_floating_point or t.dtype.is_complex]
    return kept, main and bool(kept) and kept[0] is tensors[0]
