"""Hands this rank's part of each gradient and weight to the core."""

import operator
import warnings
from typing import Any

import torch

from .. import _core
from .._types import Whole
from .._values.shards import is_distributed
from .dtensors import count_shards, is_partial, settled_parts
from .elements import readable
from .fsdp import FlatPart
from .inventory import Inventory
from .replicas import replica_sets
from .scaling import Scaling, Tensors

_gradient_of = operator.attrgetter("grad")


class Parameters:
    """The parameter side of a watch. For the training thread.

    It looks at the model in the first `write`, when all wrapping is done, and again after a change.
    In between, a plain parameter costs no Python code: only loops that run in C.

    Each parameter is also read at `total_steps`, and at every replay if a CUDA graph has captured
    the call. A step whose gradients are not all finite counts in `grad/total` as one NaN. Ranks
    with different lists of parameters are taken for the stages of a pipeline.
    """

    def __init__(
        self,
        native: _core.ModelWatch,
        model: torch.nn.Module,
        scaling: Scaling,
        total_only: bool = False,
    ) -> None:
        self._native = native
        self._total_only = total_only
        self._inventory = Inventory(model)
        self._scaling = scaling
        self._declared: list[tuple[str, int, int, int | None]] | None = None
        self._all_readable = True  # Until the core refuses a gradient, such as a sparse one.
        self._adopt({})

    def write(self, step: Whole | None) -> None:
        due = self._native.is_due(step)
        if due:
            self._inventory.doubt()
        changed = self._inventory.is_stale()
        if changed:
            self._adopt(self._inventory.take())
        gradients: Tensors = list(map(_gradient_of, self._parameters))
        changed |= self._localize(gradients)
        if changed or due:
            self._declare()
        scale = self._scaling.scale_left_in(gradients, self._keys)
        each = due and not self._total_only
        weights = [readable(_local_weight(p)) for p in self._parameters] if each else None
        if self._all_readable:
            try:
                return self._native.gradients(step, gradients, weights, scale)
            except TypeError:  # Raised before anything is written.
                self._all_readable = False
        self._native.gradients(step, self._readable(gradients), weights, scale)

    def _readable(self, gradients: Tensors) -> Tensors:
        forms = list(map(readable, gradients))
        for name, gradient, form in zip(self._names, gradients, forms, strict=True):
            if gradient is not None and form is None:
                warnings.warn(
                    f"rankmeter cannot read the gradient of {name}, a {type(gradient).__name__} on "
                    f"{gradient.device}, so watch leaves it and its like out",
                    RuntimeWarning,
                    stacklevel=1,
                )
                break
        return forms

    def _adopt(self, parameters: dict[str, Any]) -> None:
        self._names = list(parameters)
        self._parameters = list(parameters.values())
        self._keys = [id(p.optimized if isinstance(p, FlatPart) else p) for p in self._parameters]
        self._weight_shards = [_weight_shards(parameter) for parameter in self._parameters]
        self._gradient_shards = self._weight_shards.copy()
        # For each DTensor, the last spec of its gradient, and whether that is partial.
        self._specs: dict[int, tuple[object, bool]] = {
            index: (None, False) for index, p in enumerate(self._parameters) if is_distributed(p)
        }

    def _localize(self, gradients: list[Any]) -> bool:
        """Replaces each DTensor by this rank's elements. Tells if any is cut in a new way."""
        changed, partial = False, []
        for index, (spec, was_partial) in self._specs.items():
            if (gradient := gradients[index]) is None:
                continue
            if gradient._spec is not spec:
                spec, was_partial = self._specs[index] = gradient._spec, is_partial(gradient._spec)
                shards = count_shards(spec)
                changed |= shards != self._gradient_shards[index]
                self._gradient_shards[index] = shards
            if was_partial:
                partial.append(index)
            else:
                gradients[index] = gradient._local_tensor
        if partial:
            parts = settled_parts([gradients[index] for index in partial])
            for index, part in zip(partial, parts, strict=True):
                gradients[index] = part
        return changed

    def _declare(self) -> None:
        sets = replica_sets(self._parameters, self._inventory.data_parallel_wrappers())
        rows = list(zip(self._names, self._gradient_shards, self._weight_shards, sets, strict=True))
        if rows != self._declared:
            self._native.set_parameters(rows)
            self._declared = rows


def _weight_shards(parameter: Any) -> int:
    if isinstance(parameter, FlatPart):
        return parameter.shards
    # DDP with tensor parallelism holds a DTensor's local part, with the spec beside it.
    spec = parameter._spec if is_distributed(parameter) else getattr(parameter, "_st_info", None)
    return 1 if spec is None else count_shards(spec)


def _local_weight(parameter: Any) -> torch.Tensor | None:
    if isinstance(parameter, FlatPart):
        return parameter.weight
    if is_distributed(parameter):
        return None if is_partial(parameter._spec) else parameter._local_tensor
    return parameter  # type: ignore[no-any-return]
