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
            read_inputs(self.outlet, inputs, identities, main, self._checked)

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
            if not self.outlet.drawn:
                _read_unchecked(self.outlet, OUTPUT, outputs, identities, main, self._checked)
            elif outputs:
                self.outlet.read(OUTPUT, outputs, main)
            note_outputs(self.outlet, identities, main, self._checked)
        if torch.is_grad_enabled():
            (self._entry or Entry(self._reader, self.outlet, ())).close(outputs)


def read_inputs(
    outlet: Outlet,
    tensors: Sequence[torch.Tensor],
    identities: Sequence[Identity | None],
    main: bool,
    checked: Sightings,
) -> None:
    """Where the main one needs no reading, the core is told whose −inf it would hold."""
    if main and (source := checked.source_of(identities[0])) is not None:
        outlet.feed(source, tensors[0])
    _read_unchecked(outlet, INPUT, tensors, identities, main, checked)


def note_outputs(
    outlet: Outlet, identities: Sequence[Identity | None], main: bool, checked: Sightings
) -> None:
    for index, identity in enumerate(identities):
        checked.add(identity, outlet if main and index == 0 else None)


def _read_unchecked(
    outlet: Outlet,
    side: int,
    tensors: Sequence[torch.Tensor],
    identities: Sequence[Identity | None],
    main: bool,
    checked: Sightings,
) -> None:
    rest = [t for t, identity in zip(tensors, identities, strict=True) if identity not in checked]
    if rest:
        outlet.read(side, rest, main and rest[0] is tensors[0])


def _floating(tensors: Sequence[torch.Tensor], main: bool) -> tuple[list[torch.Tensor], bool]:
    kept = [t for t in tensors if t.dtype.is_floating_point or t.dtype.is_complex]
    return kept, main and bool(kept) and kept[0] is tensors[0]
