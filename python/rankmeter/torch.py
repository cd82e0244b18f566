"""Helpers for a `torch.nn.Module`. They work on torch's current stream and wait for no device."""

import collections
import contextlib
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

import torch

from . import _core, _dynamo
from ._copies import Shared
from ._imported import imported
from ._logger import Logger
from ._types import Whole
from ._values.shards import is_distributed, local_part
from ._watching.dtensors import is_partial, settled
from ._watching.elements import real, stored
from ._watching.names import bare, unwrapped
from ._watching.parameters import Parameters
from ._watching.probes import Probes
from ._watching.register import enrol
from ._watching.scaling import Scaling

__all__ = ["Watch", "WeightStats", "log_module", "watch", "weight_stats"]


class Watch(Shared):
    """What `watch` returns; do not make one yourself. Call it from the training thread.

    A deep copy of its holder shares it, and it goes on watching the original model. In a pickle it
    is removed, as the model's hooks are.
    """

    def __init__(self, probes: Probes | None, parameters: Parameters) -> None:
        self._probes = probes
        self._parameters: Parameters | None = parameters

    def __getstate__(self) -> dict[str, None]:
        return dict.fromkeys(vars(self))

    def gradients(self, step: Whole | None = None) -> None:
        """Reads the gradients. Call it after the last `backward` and before the optimizer's step.

        It writes `grad/total`. At a step that ends a window, or with `every=0` at the first after
        each flush, it also writes `grad/<parameter>` and `weight/<parameter>`. Every rank that
        holds a part of the model calls it. It works on the current stream, and is local unless a
        gradient is a `Partial` DTensor, which takes an all-reduce on its mesh.

        Args:
            step: The step under way, as `log.step` will be given it. By default the last one + 1.
        """
        if torch.compiler.is_compiling():
            torch.compiler.disable(Watch.gradients)(self, step)  # type: ignore[no-untyped-call]
        elif self._parameters is not None:
            if self._probes is not None:
                self._probes.expect_training()
            self._parameters.write(step)

    def remove(self) -> None:
        """Leaves the model as it was before `watch`. Later calls of either method do nothing.

        It is local and does not wait.
        """
        if self._probes is not None:
            self._probes.remove()
        self._probes = self._parameters = None


_dynamo.exempt([Watch.gradients])


def watch(
    log: Logger,
    model: torch.nn.Module,
    *,
    modules: Sequence[str] | None = None,
    name: str = "",
    scaler: "torch.amp.GradScaler | None" = None,
) -> Watch:
    """Plots each layer of a model, and traces a NaN or Inf to the module that made it.

    Each training pass writes `output/<module>` and `output_grad/<module>`. `Watch.gradients` writes
    the parameters' figures. The model may be wrapped, sharded or compiled, before or afterwards.
    It takes the place of this logger's earlier watch of the same model and `name`. The call is
    local, and making the meters may wait for device memory.

    Args:
        modules: Glob patterns for the modules to watch, such as `["layers.*.mlp"]`. By default
            the model's children, and a transformer's blocks one by one.
        name: Tells models apart. With "gen" the meters are `output/gen.<module>`,
            `grad/gen.<parameter>` and `grad/total/gen`.
        scaler: The `GradScaler` that scales this model's loss. Figures are then unscaled, before
            or after its `unscale_`. An overflow going back is counted in `grad/overflows`, and
            raises no alert.
    """
    _check_watch_arguments(log, model, modules, name, scaler)
    scaling = Scaling(scaler)
    native = _core.ModelWatch(log._native, name, scaling.is_enabled)
    probes = Probes(native, model, None if modules is None else list(modules), scaling.scale)
    watcher = Watch(probes, Parameters(native, model, scaling))
    enrol(log, model, name, probes, watcher)
    return watcher


def _watch_total(log: Logger, model: torch.nn.Module, *, name: str, scaler: Any) -> Watch:
    """A watch that leaves the model alone, and draws nothing but `grad/total`."""
    scaling = Scaling(scaler)
    native = _core.ModelWatch(log._native, name, scaling.is_enabled)
    return Watch(None, Parameters(native, model, scaling, total_only=True))


def _check_watch_arguments(
    log: object, model: object, modules: object, name: object, scaler: object
) -> None:
    def refuse(argument: str, expected: str, given: object) -> NoReturn:
        raise TypeError(f"watch: `{argument}` must be {expected}, not {type(given).__name__}")

    if not isinstance(log, Logger):
        refuse("log", "a rankmeter.Logger, as in watch(log, model)", log)
    if not isinstance(model, torch.nn.Module):
        refuse("model", "one torch.nn.Module; watch each of several under its own name", model)
    if modules is not None:
        if isinstance(modules, str) or not isinstance(modules, Collection):
            refuse("modules", 'a list of glob patterns, such as ["layers.*"]', modules)
        for pattern in modules:
            if not isinstance(pattern, str):
                refuse("modules", "a list of the modules' names, each a str", pattern)
    if not isinstance(name, str):
        refuse("name", "a str", name)
    if scaler is not None and (isinstance(scaler, type) or not hasattr(scaler, "is_enabled")):
        refuse("scaler", "a torch.amp.GradScaler", scaler)


def log_module(
    log: Logger,
    module: torch.nn.Module,
    step: Whole,
    *,
    name: str = "",
    histograms: bool | None = None,
    replicated: bool = True,
) -> None:
    """Logs a module's gradient norm and histograms. Call it once a step, after `backward`.

    The L2 norm of all gradients, if there are any, goes to the mean meter `grad_norm`. The
    histograms are `Parameters/<parameter>` and `Gradients/<parameter>`. A parameter that has
    several names counts once. The call is local, unless the parameters are sharded by FSDP or as
    DTensors: the norm then takes an all-reduce on the trainer's group, as `clip_grad_norm_` does.

    With a `GradScaler`, call it after `unscale_`. Wrapping the module in DistributedDataParallel or
    `torch.compile` does not change the tags. The histograms of sharded parameters are merged over
    the shards, and `FullyShardedDataParallel` shows their names only with `use_orig_params=True`. A
    complex parameter counts by its real and imaginary parts.

    Args:
        name: Tells modules apart. With "gen" the tags are `grad_norm/gen`,
            `Parameters/gen.<parameter>` and `Gradients/gen.<parameter>`.
        histograms: Whether this call logs histograms. By default, when `log.histograms_due(step)`.
        replicated: Every rank holds the same plain parameters, so the primary's histograms stand
            for all. If false, histograms are merged over the ranks, and the meter is the mean of
            the ranks' own norms. Give each stage of a pipeline its own `name`.
    """
    module = unwrapped(module)
    shards = _flat_shards(module)
    parameters = dict(module.named_parameters())
    gradients = {key: _settled(p.grad) for key, p in parameters.items() if p.grad is not None}

    meter = f"grad_norm/{name}" if name else "grad_norm"
    if shards:  # A rank may hold no part of any gradient, and must still join in.
        squares = torch.zeros((), dtype=torch.float64, device=shards.device)
        if gradients:
            squares += _sum_of_squares(log, gradients.values())
        torch.distributed.all_reduce(squares, group=shards.group)
        log.write(meter, squares.sqrt())
    elif gradients:
        log.write(meter, _sum_of_squares(log, gradients.values()).sqrt())

    if not (log.histograms_due(step) if histograms is None else histograms):
        return
    if shards and shards.is_copy:
        return
    for title, tensors in ("Parameters", parameters), ("Gradients", gradients):
        for key, tensor in tensors.items():
            merged = not replicated or shards is not None or is_distributed(tensor)
            if merged or log.is_primary:
                tag = f"{title}/{name}.{bare(key)}" if name else f"{title}/{bare(key)}"
                log.histogram(tag, _elements(tensor), step, merged)


class WeightStats(NamedTuple):
    """Of a layer under spectral normalisation. Each is a scalar on the weight's device."""

    grad_norm: torch.Tensor
    """The L2 norm of the weight's gradient; 0 if it has none."""
    weight_norm: torch.Tensor
    """The L2 norm of the raw weight."""
    sigma: torch.Tensor
    """uᵀWv, with the weight flattened to (its output dimension × the rest)."""


@torch.no_grad()
def weight_stats(layer: torch.nn.Module, name: str = "weight") -> WeightStats:
    """For a layer from either of torch's `spectral_norm` functions, with its stored u and v.

    It takes no step of the power iteration, so it does not change training.
    """
    weight, u, v, dim = _spectral_parts(layer, name)
    dtype = torch.promote_types(weight.dtype, torch.float32)
    matrix = weight.to(dtype).movedim(dim, 0).flatten(1)
    gradient = matrix.new_zeros(()) if weight.grad is None else weight.grad.to(dtype)
    # Products and sums, since autocast would run a matrix product in half precision.
    sigma = ((matrix * v).sum(1) * u).sum()
    return WeightStats(torch.linalg.vector_norm(gradient), torch.linalg.vector_norm(matrix), sigma)


def _spectral_parts(layer: Any, name: str) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, int]:
    """The raw weight, u, v, and the dimension that u runs along."""
    if torch.nn.utils.parametrize.is_parametrized(layer, name):
        chain = layer.parametrizations[name]
        if hasattr(chain[0], "_u"):
            return chain.original, chain[0]._u, chain[0]._v, chain[0].dim
    elif all(hasattr(layer, f"{name}_{part}") for part in ("orig", "u", "v")):
        hooks = layer._forward_pre_hooks.values()
        dim = next((hook.dim for hook in hooks if getattr(hook, "name", None) == name), 0)
        weight, u, v = (getattr(layer, f"{name}_{part}") for part in ("orig", "u", "v"))
        return weight, u, v, dim
    raise ValueError(
        f"the {name} of this {type(layer).__name__} has no spectral norm's vectors; "
        "apply torch.nn.utils.parametrizations.spectral_norm to it, as its first parametrization"
    )


class _FlatShards(NamedTuple):
    group: Any  # The ranks that hold one copy between them.
    is_copy: bool  # Another such group gives the histograms.
    device: torch.device


def _flat_shards(module: Any) -> _FlatShards | None:
    """How a `FullyShardedDataParallel` splits its parameters, which are plain tensors."""
    fsdp = imported("torch.distributed.fsdp")
    if not fsdp or not isinstance(module, fsdp.FullyShardedDataParallel):
        return None
    if module.sharding_strategy is fsdp.ShardingStrategy.NO_SHARD:
        return None
    copies = getattr(module, "_inter_node_pg", None)
    is_copy = copies is not None and copies.rank() != 0
    return _FlatShards(module.process_group, is_copy, module.compute_device)


def _settled(gradient: Any) -> torch.Tensor:
    """Completes the reduction of a `Partial` gradient, as tensor parallelism leaves some."""
    partial = is_distributed(gradient) and is_partial(gradient)
    return settled(gradient) if partial else gradient  # type: ignore[no-any-return]


def _elements(tensor: torch.Tensor) -> torch.Tensor:
    """What a histogram counts: a sparse tensor's zeros too, and both parts of a complex number."""
    return real((tensor.to_dense() if tensor.is_sparse else tensor).detach())


def _sum_of_squares(log: Logger, tensors: Iterable[Any]) -> torch.Tensor:
    """In float64, with a few launches and one all-reduce for each way of sharding."""
    batches = collections.defaultdict(list)
    for tensor in tensors:
        mesh = None
        sharded: tuple[bool, ...] = ()
        if is_distributed(tensor):
            mesh = tensor.device_mesh
            sharded = tuple(not placement.is_replicate() for placement in tensor.placements)
            tensor = local_part(tensor)
        batches[mesh, sharded, tensor.device].append(stored(tensor))

    totals = []
    for (mesh, sharded, _), batch in batches.items():
        total = _local_sum_of_squares(log, batch)
        for dim, is_sharded in enumerate(sharded):
            if is_sharded and mesh is not None:
                total = total.to(mesh.device_type, non_blocking=True)
                torch.distributed.all_reduce(total, group=mesh.get_group(dim))
        totals.append(total)
    # A copy to a GPU need not wait, and one from it would.
    device = next((total.device for total in totals if not total.is_cpu), totals[0].device)
    return torch.stack([total.to(device, non_blocking=True) for total in totals]).sum()


def _local_sum_of_squares(log: Logger, tensors: list[torch.Tensor]) -> torch.Tensor:
    """Of tensors on one device, and on that device."""
    total = torch.zeros((), dtype=torch.float64, device=tensors[0].device)
    # Other ranks need this sum even for a subclass, or on a device that the logger cannot use.
    with contextlib.suppress(TypeError, ValueError):
        if _core.sum_of_squares(log._native, tensors, total):
            return total
    for tensor in tensors:
        total += torch.linalg.vector_norm(tensor.detach(), dtype=torch.float64).square()
    return total
