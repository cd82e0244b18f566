"""Activations on two ranks: in a pipeline, split by tensors, and compiled inside DDP and FSDP2."""

import math

import torch
import torch.distributed as dist
from python.dtensors import CommDebugMode, Partial, Replicate
from python.versions import WRITES_IN_GRAPHS, has, only_with
from python.watching.activations.rig import (
    DRAWN,
    Masked,
    Model,
    Watched,
    batch,
    check_negative_infinities,
    expected,
    planted,
    train,
)
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend
from torch.distributed import fsdp
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

dist.init_process_group("gloo")
RANK, MESH = dist.get_rank(), init_device_mesh("cpu", (2,))


def mlp():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 4), nn.Tanh())


def values(figures):
    return {name: value for name, (_, value) in figures.items()}


def compiled(model, backend):
    """With an older torch a watch cuts the graph, and DTensors cannot take dynamic shapes."""
    options = {"fullgraph": True} if WRITES_IN_GRAPHS else {"dynamic": False}
    return torch.compile(model, backend=backend, **options) if backend else model


def split(model, local=True, last=None):
    plan = {
        "0": ColwiseParallel(use_local_output=local),
        "2": RowwiseParallel(use_local_output=local, output_layouts=last or Replicate()),
    }
    return parallelize_module(model, MESH, plan)


def check_tensor_parallel_figures_are_those_of_the_whole_model():
    wanted = values(expected(mlp(), "0123"))
    for local, backend in (True, None), (False, None), (True, "aot_eager"), (False, "aot_eager"):
        torch.compiler.reset()
        model = split(mlp(), local)
        with Watched(model) as watched:
            train(compiled(model, backend))
            assert values(watched.figures()) == wanted, (local, backend)


def check_a_watch_may_come_first_and_adds_no_collective():
    plain, model = split(mlp()), mlp()
    with Watched(model) as watched:
        split(model)
        counts = []
        for each in plain, model:
            with CommDebugMode() as mode:
                train(each)
            counts.append(mode.get_total_counts())
        assert counts == [1, 1]
        assert values(watched.figures()) == values(expected(mlp(), "0123"))


def check_a_partial_output_is_checked_and_not_drawn():
    model = split(mlp(), local=False, last=Partial())
    with Watched(model) as watched:
        train(model)
        figures = watched.figures()
        assert "output/2" not in figures and "output/3" in figures
        if RANK == 1:
            model[2].weight.detach().to_local().fill_(math.nan)
        train(model)
        (alert,) = watched.report().alerts
        assert (alert.module, alert.phase, alert.rank) == ("2", "forward", 1)


def check_data_parallel(model, run, layer):
    def both_batches(whole):
        for rank in range(2):
            train(whole, batch(rank))

    with Watched(run) as watched:
        train(run, batch(RANK))
        figures = watched.figures()
        assert figures == expected(Model(), DRAWN, both_batches), figures
        for phase in "forward", "backward":
            with planted(layer, phase, math.nan if RANK == 1 else 1):
                train(run, batch(RANK))
            (alert,) = watched.report().alerts
            assert (alert.module, alert.phase, alert.rank) == ("body.layers.1", phase, 1)


def cut_by_ddp(model, layers, backend):
    for layer in layers:  # A weight with so much storage fills a bucket.
        weight = layer.linear.weight
        weight.data = torch.empty(1 << 18)[: weight.numel()].view_as(weight).copy_(weight.data)
    unsynced = {"forward_sync_buffers" if has(torch="2.16") else "broadcast_buffers": False}
    ddp = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1, **unsynced)
    return torch.compile(ddp, backend=backend)


@only_with(torch="2.6")  # Before, DDP cannot cut a graph that holds a `Function`.
def check_ddp_may_cut_the_graph_inside_a_module():
    model, counter = Model(), CompileCounterWithBackend("aot_eager")
    check_data_parallel(model, cut_by_ddp(model, model.body.layers, counter), model.body.layers[1])
    assert counter.frame_count > 2

    model = Masked()
    run = cut_by_ddp(model, model.layers, "aot_eager")
    with Watched(run) as watched:
        check_negative_infinities(model, run, watched)


@only_with(torch="2.7")
def check_fsdp2_around_compiled_and_checkpointed_layers():
    model = Model()
    layer = model.body.layers[1]
    for index, each in enumerate(model.body.layers):
        each = compiled(checkpoint_wrapper(each), "aot_eager")
        model.body.layers[index] = fsdp.fully_shard(each, mesh=MESH)
    check_data_parallel(model, fsdp.fully_shard(model, mesh=MESH), layer)


@only_with(torch="2.10")  # In 2.9, any schedule aborts over Gloo.
def check_a_pipelines_search_for_its_shapes_is_not_read():
    for backend in None, "aot_eager":
        model = mlp()[2 * RANK : 2 * RANK + 2]
        run = compiled(model, backend)
        stage = PipelineStage(run, RANK, 2, torch.device("cpu"))
        schedule = ScheduleGPipe(stage, 2, lambda y, _: y.square().mean(), scale_grads=False)
        with Watched(model) as watched:
            schedule.step(*[batch()] * (RANK == 0), target=batch())
            wanted = expected(mlp(), "0123", lambda m: [train(m, x) for x in batch().chunk(2)])
            assert watched.figures() == wanted, backend


check_a_pipelines_search_for_its_shapes_is_not_read()
check_tensor_parallel_figures_are_those_of_the_whole_model()
check_a_watch_may_come_first_and_adds_no_collective()
check_a_partial_output_is_checked_and_not_drawn()
check_ddp_may_cut_the_graph_inside_a_module()
check_fsdp2_around_compiled_and_checkpointed_layers()
print(f"rank {RANK} passed")
dist.destroy_process_group()
