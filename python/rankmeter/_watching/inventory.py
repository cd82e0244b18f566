"""Lists a model's parameters, each once, under the names that they have in the plain model."""

import itertools
import operator
import warnings
import weakref
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from .._values.shards import is_distributed
from .fsdp import FlatPart, flat_wrapper_class, managed_parameters
from .instances import instances_of
from .names import bare, unwrapped


class Inventory:
    """A model's parameters as they were when it was last taken. For the training thread."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._model = model
        self._tables: list[Any] = []  # Live views of each module's parameters and children.
        self._entries: list[object] | None = None  # What they held.
        self._wrappers: list[weakref.ref[torch.nn.Module]] = []
        self._searched_for: list[str] = []
        self._doubts = 0

    def is_stale(self) -> bool:
        """Whether a parameter or a module has been added, removed or replaced since."""
        entries = list(itertools.chain.from_iterable(self._tables))
        return (
            self._entries is None
            or len(entries) != len(self._entries)
            or not all(map(operator.is_, entries, self._entries))
        )

    def take(self) -> dict[str, Any]:
        """For each name a tensor, a DTensor or a `FlatPart`, in the model's order."""
        modules = list(self._model.modules())
        self._tables = [t.values() for m in modules for t in (m._parameters, m._modules)]
        self._entries = list(itertools.chain.from_iterable(self._tables))

        parameters = self._named(modules)
        inside = [module for module in modules if isinstance(module, DistributedDataParallel)]
        if not inside and torch.distributed.is_available() and torch.distributed.is_initialized():
            self._search_around(parameters)
            parameters = self._named(modules + self._live_wrappers())
        else:
            self._wrappers = [weakref.ref(wrapper) for wrapper in inside]

        if lost := [name for name, parameter in parameters.items() if _is_flattened(parameter)]:
            warnings.warn(
                f"rankmeter: {lost[0]} is sharded by a FullyShardedDataParallel that watch cannot "
                "find, so such parameters have no figures; give watch the wrapped model",
                RuntimeWarning,
                stacklevel=1,
            )
        return {
            name: parameter
            for name, parameter in parameters.items()
            if not _is_flattened(parameter) and _has_figures(parameter)
        }

    def doubt(self) -> None:
        """A warm-up step may come before the wrapping. So it searches again, ever more rarely."""
        if self._live_wrappers() or not self._searched_for:
            return
        self._doubts += 1
        if self._doubts.bit_count() == 1:
            self._searched_for, self._entries = [], None

    def data_parallel_wrappers(self) -> list[torch.nn.Module]:
        """Each `DistributedDataParallel` that may hold some of the parameters."""
        return [w for w in self._live_wrappers() if isinstance(w, DistributedDataParallel)]

    def _live_wrappers(self) -> list[torch.nn.Module]:
        return [wrapper for link in self._wrappers if (wrapper := link()) is not None]

    def _search_around(self, parameters: dict[str, Any]) -> None:
        """We may have been given the model inside a wrapper, or before it was wrapped."""
        names = [
            name
            for name, parameter in parameters.items()
            if not isinstance(parameter, FlatPart) and not is_distributed(parameter)
        ]
        if names and names != self._searched_for:
            self._searched_for = names
            classes = filter(None, (DistributedDataParallel, flat_wrapper_class()))
            # Another model's wrapper would put an end to `doubt`.
            own = set(self._model.modules())
            self._wrappers = [
                weakref.ref(wrapper)
                for wrapper in instances_of(*classes)
                if _is_built(wrapper) and not own.isdisjoint(wrapper.modules())
            ]

    def _named(self, possible_managers: list[torch.nn.Module]) -> dict[str, Any]:
        managed = managed_parameters(possible_managers)
        # With `use_orig_params=False`, a module holds a flat parameter in place of its own.
        parts = [part for own in managed.values() for part in own.values()]
        seen = {id(None), *(id(part.flat) for part in parts if isinstance(part, FlatPart))}
        named = {}
        for path, module in _modules_by_path(unwrapped(self._model)):
            own = dict(module._parameters.items()) | managed.get(module, {})
            for key, parameter in own.items():
                if id(parameter) not in seen:
                    seen.add(id(parameter))
                    named[bare(f"{path}{key}")] = parameter
        return named


def _modules_by_path(root: torch.nn.Module) -> list[tuple[str, torch.nn.Module]]:
    """As `named_modules`, with a dot after each path, and no `module` for a wrapped part."""
    found: dict[torch.nn.Module, str] = {}

    def visit(path: str, module: torch.nn.Module) -> None:
        if module not in found:
            found[module] = path
            for key, child in module._modules.items():
                if child is not None:
                    visit(f"{path}{key}.", unwrapped(child))

    visit("", root)
    return [(path, module) for module, path in found.items()]


def _is_built(wrapper: torch.nn.Module) -> bool:
    """A traceback keeps one alive whose constructor has failed."""
    return "reducer" in vars(wrapper) or "_handle" in vars(wrapper)


def _is_flattened(parameter: object) -> bool:
    return getattr(parameter, "_fsdp_flattened", False)


def _has_figures(parameter: Any) -> bool:
    if isinstance(parameter, FlatPart):
        return True
    if is_distributed(parameter) and parameter.device_mesh.get_coordinate() is None:
        return False
    return bool(parameter.dtype.is_floating_point or parameter.dtype.is_complex)
