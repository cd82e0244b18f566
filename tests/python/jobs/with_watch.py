"""Watches a model under each of torch's kinds of parallelism. Under torchrun, on Gloo."""

import contextlib
import functools
import gc
import itertools
import warnings

import pytest
import scenarios
import torch
import torch.distributed as dist
from python.dtensors import Replicate, Shard
from python.recording import Recording
from python.versions import FSDP2, has, only_with
from python.watched import (
    Block,
    Model,
    batch,
    check_figures,
    expected_figures,
    figures_in,
    loss_of,
)
from rankmeter.torch import watch
from scenarios import RANKS, logger
from torch import nn
from torch.distributed import fsdp, pipelining
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, post_localSGD_hook
from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import parallel
from torch.nn.parallel import DistributedDataParallel

warnings.simplefilter("ignore")

CPU = torch.device("cpu")


@functools.cache
def mesh(*shape):
    names = ("outer", "inner")[-len(shape) :]
    return dist.device_mesh.init_device_mesh("cpu", shape, mesh_dim_names=names)


def fsdp2(model, over=None, **options):
    for module in *model.layers, model:
        fsdp.fully_shard(module, mesh=over or mesh(4), **options)
    return model


def fsdp1(model, strategy="FULL_SHARD", nested=True, **options):
    return fsdp.FullyShardedDataParallel(
        model,
        device_id=CPU,
        sharding_strategy=fsdp.ShardingStrategy[strategy],
        auto_wrap_policy=fsdp.wrap.ModuleWrapPolicy([Block]) if nested else None,
        device_mesh=mesh(2, 2) if "HYBRID" in strategy else None,
        **options,
    )


def runnable(*wraps):
    """Those that this torch can run on the CPU."""
    return [wrap for wrap in wraps if FSDP2 or getattr(wrap, "func", wrap) is not fsdp2]


def tensor_parallel(model, over):
    for block in model.layers:
        plan = {"up": parallel.ColwiseParallel(), "down": parallel.RowwiseParallel()}
        parallel.parallelize_module(block, over, plan)
    return model


def sequence_parallel(model):
    """Each norm sees a part of the sequence, so its gradients are `Partial`."""
    for block in model.layers:
        plan = {
            "norm": parallel.PrepareModuleInput(
                input_layouts=Replicate(), desired_input_layouts=Shard(1)
            ),
            "up": parallel.ColwiseParallel(input_layouts=Shard(1)),
            "down": parallel.RowwiseParallel(),
        }
        parallel.parallelize_module(block, mesh(4), plan)
        parallel.parallelize_module(block.norm, mesh(4), parallel.SequenceParallel())
    return model


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.1, foreach=False)


def only(figures, *groups):
    return {name: x for name, x in figures.items() if name.partition("/")[0] in groups}


def compare(wrap, rank, ranks=4, make=Model, rel=1e-5, groups=None):
    """Watches before the wrapping, after it, and after it through the inner model."""
    expected = expected_figures(make(), map(batch, range(ranks)), ranks)
    for order in "before", "after", "inside":
        inner = make()
        with logger() as log:
            watcher = watch(log, inner) if order == "before" else None
            model = wrap(inner)
            if order == "inside" and model is inner:
                continue
            watcher = watcher or watch(log, model if order == "after" else inner)
            loss_of(model, batch(rank)).backward()
            watcher.gradients()
            report = log.flush(1).result()
        try:
            check_figures(report, only(expected, *groups) if groups else expected, rel)
        except AssertionError as error:
            raise AssertionError(f"watched {order} {wrap}") from error


def partly_frozen():
    model = Model()
    model.layers[1].up.requires_grad_(False)
    return model


def check_figures_under_ddp(rank, dir):
    compare(DistributedDataParallel, rank)
    views = functools.partial(DistributedDataParallel, gradient_as_bucket_view=True)
    compare(views, rank, make=partly_frozen)


@only_with(torch="2.7")
def check_figures_under_fsdp2(rank, dir):
    compare(fsdp2, rank)
    compare(functools.partial(fsdp2, over=mesh(2, 2)), rank, make=partly_frozen)
    offload = fsdp.CPUOffloadPolicy(pin_memory=False)
    compare(functools.partial(fsdp2, offload_policy=offload, reshard_after_forward=False), rank)
    bfloat16 = fsdp.MixedPrecisionPolicy(torch.bfloat16, torch.float32)
    compare(functools.partial(fsdp2, mp_policy=bfloat16), rank, rel=0.1)


def check_figures_under_fsdp1(rank, dir):
    for strategy, original in itertools.product(fsdp.ShardingStrategy, (True, False)):
        compare(functools.partial(fsdp1, strategy=strategy.name, use_orig_params=original), rank)
    compare(functools.partial(fsdp1, nested=False), rank)
    compare(functools.partial(fsdp1, use_orig_params=True), rank, make=partly_frozen)
    compare(lambda model: fsdp1(model, ignored_states=[model.head.bias]), rank, groups=["weight"])


def check_figures_under_tensor_parallelism(rank, dir):
    compare(functools.partial(tensor_parallel, over=mesh(4)), 0, ranks=1)
    compare(sequence_parallel, 0, ranks=1)


@only_with(torch="2.7")
def check_figures_under_fsdp2_with_tensor_parallelism(rank, dir):
    grid = mesh(2, 2)
    compare(lambda model: fsdp2(tensor_parallel(model, grid["inner"]), grid["outer"]), rank // 2, 2)


def check_figures_of_accumulated_gradients_with_an_evaluation_between(rank, dir):
    @contextlib.contextmanager
    def unsynced(model):
        model.set_requires_gradient_sync(False)
        yield
        model.set_requires_gradient_sync(True)

    expected = expected_figures(Model(), map(batch, range(8)), 4)
    original = functools.partial(fsdp1, use_orig_params=True)
    for wrap in runnable(DistributedDataParallel, fsdp2, fsdp1, original):
        model = wrap(Model())
        with logger() as log:
            watcher = watch(log, model)
            with unsynced(model) if wrap is fsdp2 else model.no_sync():
                loss_of(model, batch(rank)).backward()
            loss_of(model, batch(4 + rank)).backward()
            with torch.no_grad():  # FSDP2 leaves the root's parameters gathered after it.
                model.eval()(batch(9))
            watcher.gradients()
            check_figures(log.flush(1).result(), expected)


def check_a_flat_shard_whose_wrapper_is_hidden_is_left_out_with_a_warning(rank, dir):
    inner = Model()
    model = fsdp1(inner, use_orig_params=True)
    gc.freeze()
    with logger() as log:
        watcher = watch(log, inner)
        loss_of(model, batch(rank)).backward()
        with pytest.warns(RuntimeWarning, match="embed.weight.*give watch the wrapped model"):
            watcher.gradients()
        figures = figures_in(log.flush(1).result())
    gc.unfreeze()
    assert "grad/layers.0.gain" in figures and "grad/embed.weight" not in figures


def check_scaled_shards_are_unscaled_and_an_overflow_counts_once(rank, dir):
    expected = expected_figures(Model(), map(batch, RANKS), 4)
    for wrap, unscales_first in itertools.product((DistributedDataParallel, fsdp1), (True, False)):
        inner, scaler = Model(), ShardedGradScaler("cpu")
        block, model = inner.layers[1], wrap(inner)
        optimizer, reports = sgd(model), []
        with logger() as log:
            watcher = watch(log, model, scaler=scaler)
            for step in 1, 2:
                block.fault = "backward" if (step, rank) == (1, 2) else None
                optimizer.zero_grad()
                scaler.scale(loss_of(model, batch(rank))).backward()
                if unscales_first:
                    scaler.unscale_(optimizer)
                watcher.gradients()
                scaler.step(optimizer)
                scaler.update()
                reports.append(log.flush(step).result())
        assert (reports[0]["grad/overflows"].value, list(reports[0].alerts)) == (1, [])
        check_figures(reports[1], expected)


def check_the_alert_names_the_rank_where_the_nan_began(rank, dir):
    for wrap, phase in itertools.product(
        runnable(DistributedDataParallel, fsdp2, fsdp1), ("forward", "backward")
    ):
        inner = Model()
        block, model = inner.layers[1], wrap(inner)
        optimizer = sgd(model)
        with logger(every=3) as log:
            watcher = watch(log, model)
            for step in 1, 2, 3:
                block.fault = phase if (step, rank) == (2, 2) else None
                optimizer.zero_grad()
                loss_of(model, batch(rank)).backward()
                watcher.gradients()
                optimizer.step()
                flush = log.step(step)
            (alert,) = flush.result().alerts
        assert (alert.step, alert.rank, alert.module, alert.phase) == (2, 2, "layers.1", phase)


class Stage(nn.Module):
    """Half of a `Model`, under the names that its parts have there."""

    def __init__(self, model, first):
        super().__init__()
        self.embed = model.embed if first else None
        self.layers = nn.ModuleDict({str(i): model.layers[i] for i in ((0, 1) if first else (2,))})
        self.head = None if first else model.head

    def forward(self, x):
        for part in filter(None, (self.embed, *self.layers.values(), self.head)):
            x = part(x)
        return x


def check_pipeline_stages_add_up_and_the_one_that_made_a_nan_is_named(rank, dir):
    def untied():
        model = Model()
        model.head.weight = nn.Parameter(model.head.weight.detach().clone())
        return model

    def loss(logits, targets):
        return nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

    # Two pipelines run side by side. The first stages are on the higher ranks, 2 and 3.
    group, first = mesh(2, 2).get_group("outer"), rank >= 2
    peer, words = (rank + 2) % 4, batch(0)

    def train(stage):
        if first:
            hidden = stage(words)
            dist.send(hidden.detach(), peer, group)
            dist.recv(gradient := torch.empty_like(hidden), peer, group)
            hidden.backward(gradient)
        else:
            dist.recv(hidden := torch.empty(2, 4, 6), peer, group)
            loss(stage(hidden.requires_grad_()), words.roll(1, 1)).backward()
            dist.send(hidden.grad, peer, group)

    for fault in None, (3, 1, "forward"), (1, 2, "backward"), (2, 0, "backward"):
        model = untied()
        if fault and fault[0] == rank:
            model.layers[fault[1]].fault = fault[2]
        with logger() as log:
            stage = Stage(model, first)
            watcher = watch(log, stage)
            train(stage)
            watcher.gradients()
            report = log.flush(1).result()
        if fault:
            origins = [(alert.rank, alert.module, alert.phase) for alert in report.alerts]
            assert origins == [(fault[0], f"layers.{fault[1]}", fault[2])], origins
        else:
            check_figures(report, expected_figures(untied(), [words]))

    if not has(torch="2.6"):  # A stage cannot find its shapes by itself.
        return
    with logger(group=group) as log:  # Torch's own schedule, which has two microbatches under way.
        stage = Stage(untied(), first=rank < 2)
        watcher = watch(log, stage)
        runner = pipelining.PipelineStage(stage, rank // 2, 2, CPU, group=group)
        schedule = pipelining.Schedule1F1B(runner, 2, loss)
        schedule.step(words) if rank < 2 else schedule.step(target=words.roll(1, 1))
        watcher.gradients()
        expected = expected_figures(untied(), [words])
        check_figures(log.flush(1).result(), only(expected, "output", "grad", "weight"))


def drifts(wrap, meddle=None, optimizer=sgd, within=None, group=None, watch_first=False):
    """The `drift` incidents of four steps, as the logger's primary hears them."""
    inner, sink = Model(), Recording()
    with logger(every=2, sinks=[sink], group=group) as log:
        watcher = watch(log, inner) if watch_first else None
        if watcher:
            watcher.gradients()  # As in a warm-up step.
        model = wrap(inner)
        watcher, optimizer = watcher or watch(log, model), optimizer(model)
        with within(model) if within else contextlib.nullcontext():
            for step in range(1, 5):
                optimizer.zero_grad()
                loss_of(model, batch(4 * step + dist.get_rank())).backward()
                watcher.gradients()
                optimizer.step()
                if meddle and step == 2:
                    with torch.no_grad():
                        meddle(inner)
                log.step(step)
    return [(i.name, list(i.ranks)) for i in sink.calls["incident"] if i.kind == "drift"]


def nudge(model, rank):
    """Changes the last bits of one element."""
    if dist.get_rank() == rank:
        bias = model.layers[1].down.bias
        getattr(bias, "_local_tensor", bias)[0] *= 1 + 1e-6


def check_drift_names_the_parameter_and_the_odd_rank(rank, dir):
    def check(found, odd):
        assert rank != 0 or [ranks for _, ranks in found] == [[odd]], found
        assert all("layers.1.down.bias" in name for name, _ in found), found

    three = dist.new_group([0, 1, 2])
    for odd, watch_first in [(1, False), (0, True)] if rank < 3 else []:
        ddp = functools.partial(DistributedDataParallel, process_group=three)
        meddle = functools.partial(nudge, rank=odd)
        check(drifts(ddp, meddle, group=three, watch_first=watch_first), odd)

    def compressed(model):
        model = DistributedDataParallel(model)
        model.register_comm_hook(None, default_hooks.fp16_compress_hook)
        return model

    check(drifts(compressed, functools.partial(nudge, rank=3)), 3)
    if has(torch="2.10"):
        from torch.distributed._composable.replicate_with_fsdp import replicate

        replicated = functools.partial(replicate, mesh=mesh(4))
        check(drifts(replicated, functools.partial(nudge, rank=2)), 2)


def check_copies_that_may_differ_give_no_drift(rank, dir):
    def local_sgd(model):
        model = DistributedDataParallel(model)
        state = post_localSGD_hook.PostLocalSGDState(None, mesh(2, 2).get_group("inner"), 1)
        model.register_comm_hook(state, post_localSGD_hook.post_localSGD_hook)
        return model

    def ignoring(model):
        names = ["layers.1.down.bias", "head.bias"]
        DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(model, names)
        return DistributedDataParallel(model)

    def frozen(model):
        model.layers[1].down.requires_grad_(False)
        return DistributedDataParallel(model)

    def in_pairs(model):
        return DistributedDataParallel(model, process_group=mesh(2, 2).get_group("inner"))

    def zero(model):
        return ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam)

    meddle = functools.partial(nudge, rank=1)
    for wrap in DistributedDataParallel, local_sgd, ignoring, in_pairs, lambda model: model:
        assert drifts(wrap) == [], wrap
    for wrap in runnable(fsdp2, functools.partial(fsdp2, over=mesh(2, 2))):
        assert drifts(wrap) == [], wrap
    assert drifts(frozen, meddle) == []
    assert drifts(DistributedDataParallel, optimizer=zero) == []
    assert drifts(DistributedDataParallel, within=lambda model: model.no_sync()) == []
    assert drifts(DistributedDataParallel, meddle, within=lambda model: model.join()) == []


def train(wrap, watched, seed):
    """The parameters' bits after three steps, and how many collectives those took."""

    def collectives():
        groups = dist.distributed_c10d._world.pg_map
        return sum(group._get_sequence_number_for_group() for group in groups)

    model = wrap(Model())
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.1, foreach=False)
    with logger(every=1) as log:
        watcher = watch(log, model) if watched else None
        before = collectives()
        for step in 1, 2, 3:
            optimizer.zero_grad()
            loss_of(model, batch(4 * step + seed)).backward()
            if watcher:
                watcher.gradients()
            optimizer.step()
            log.step(step)
        count = collectives() - before
    parts = [getattr(parameter, "_local_tensor", parameter) for parameter in model.parameters()]
    return [part.detach().numpy().tobytes() for part in parts], count


def check_watching_changes_no_bit_and_adds_a_collective_only_for_partial_gradients(rank, dir):
    hybrid = functools.partial(fsdp2, over=mesh(2, 2))
    for wrap, seed, added in [
        *((wrap, rank, 0) for wrap in runnable(DistributedDataParallel, fsdp2, hybrid, fsdp1)),
        (functools.partial(tensor_parallel, over=mesh(4)), 0, 0),
        (sequence_parallel, 0, 3),  # One in each step, for all six such gradients.
    ]:
        (bits, count), (watched_bits, watched_count) = (train(wrap, w, seed) for w in (False, True))
        assert watched_bits == bits, wrap
        assert watched_count == count + added and count > 0, (wrap, count, watched_count)


dist.init_process_group("gloo")
own = [value for name, value in list(globals().items()) if name.startswith("check_")]
scenarios.run(dist.get_rank(), *(check for check in own if check.__module__ == __name__))
dist.destroy_process_group()
