"""What a `GradScaler` has done to the gradients so far."""

import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import torch

from .elements import readable
from .instances import instances_of

Tensors = list[torch.Tensor | None]


class Scaling:
    """Follows a scaler, which may be None or disabled.

    A step that overflows stays out of `grad/total`. If only some ranks' shards overflow, it counts
    in `grad/overflows` by their share of the ranks, and the other shards stand in for them. If
    `unscale_` has reached only some gradients, the norms are right, but not the others' counts and
    extremes.
    """

    def __init__(self, scaler: Any) -> None:
        self._scaler = scaler if scaler is not None and scaler.is_enabled() else None
        # The scaler knows its optimizers by their ids alone. None: there was none to be found.
        self._optimizers: dict[int, weakref.ref[torch.optim.Optimizer] | None] = {}

    @property
    def is_enabled(self) -> bool:
        return self._scaler is not None

    def scale(self) -> torch.Tensor | None:
        """The factor of the backward pass; None until the scaler has scaled a loss."""
        return None if self._scaler is None else self._scaler._scale

    def scale_left_in(self, gradients: Tensors, keys: Sequence[int]) -> torch.Tensor | None:
        """The factor that all `gradients` hold, whose parameters have the ids `keys`.

        `unscale_` works on one optimizer's gradients. If it has left out some of these, each of
        them is replaced by its unscaled norm, which takes no memory to speak of. It waits for the
        device only if the scale is there and gradients are on the host.
        """
        if (scale := self.scale()) is None:
            return None
        unscaled: set[int] = set()
        for key, state in self._scaler._per_optimizer_states.items():  # type: ignore[union-attr]
            if state["stage"].name != "READY":
                if (optimizer := self._optimizer(key)) is None:
                    warnings.warn(
                        "rankmeter cannot find the optimizer that was unscaled, as after "
                        "gc.freeze(), and takes it for the watched model's. With several "
                        "optimizers, call gradients() after this model's own unscale_",
                        RuntimeWarning,
                        stacklevel=1,
                    )
                    return None
                for group in optimizer.param_groups:
                    unscaled.update(map(id, group["params"]))
        if unscaled.isdisjoint(keys):
            if not scale.is_cpu and any(g is not None and g.is_cpu for g in gradients):
                return scale.cpu()  # Offloading them has waited for the device already.
            return scale
        if not unscaled.issuperset(keys):
            for index, key in enumerate(keys):
                if key not in unscaled and (gradient := readable(gradients[index])) is not None:
                    norm = torch.linalg.vector_norm(gradient, dtype=torch.float64)
                    gradients[index] = norm / scale.to(norm.device, non_blocking=not norm.is_cpu)
        return None

    def _optimizer(self, key: int) -> torch.optim.Optimizer | None:
        link = self._optimizers.get(key)
        if key not in self._optimizers or (link is not None and link() is None):
            self._optimizers = {k: None for k, old in self._optimizers.items() if old is None}
            self._optimizers |= {id(o): weakref.ref(o) for o in instances_of(torch.optim.Optimizer)}
            link = self._optimizers.setdefault(key, None)
        return None if link is None else link()
