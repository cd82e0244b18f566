"""Under torchrun, with torch.distributed on Gloo."""

import functools
import math
import os
import signal
import threading
import time
import warnings

import pytest
import rankmeter
import scenarios
import torch
import torch.distributed as dist
from python.dtensors import DTensor, Partial, Replicate, Shard, distribute_tensor
from python.versions import FSDP2
from rankmeter.torch import log_module
from scenarios import DIR, logger
from torch import nn
from torch.distributed import fsdp

warnings.simplefilter("ignore")


class Histograms(rankmeter.Sink):
    def __init__(self):
        self.totals = {}

    def on_histogram(self, histogram):
        self.totals[histogram.name] = histogram.count, histogram.sum


def mesh(*shape):
    names = ("copies", "shards")[-len(shape) :]
    return dist.device_mesh.init_device_mesh("cpu", shape, mesh_dim_names=names)


def check_a_sub_group_leaves_the_trainers_groups_alone(rank, dir):
    pair = dist.new_group([1, 3])
    if rank % 2:
        with logger(dir, group=pair) as log:
            assert (log.world_size, log.is_primary) == (2, rank == 1)
            log.write("x", rank)
            assert log.flush(1).result()["x"].value == 2
            log.write("x", float("nan") if rank == 3 else 0)
            (alert,) = log.flush(2).result().alerts
            assert (alert.rank, alert.global_rank) == (1, 3)
            assert f"on rank 1 ({alert.host}, global rank 3)" in str(alert)
    else:
        with pytest.raises(ValueError, match="not in `group`"):
            logger(dir, group=pair)
    with logger(group="self") as log:
        log.write("x", float("nan"))
        assert log.flush(1).result().alerts[0].global_rank == rank
    dist.barrier(dist.new_group())


def check_the_trainers_traffic_stays_apart(rank, dir):
    with logger(every=1) as log:
        for step in range(1, 21):
            total = torch.tensor(step)
            if rank % 2:
                dist.all_reduce(total)
            log.write("x", torch.tensor(rank))
            flush = log.step(step)
            if not rank % 2:
                dist.all_reduce(total)
            assert total == 4 * step
        assert flush.result()["x"].value == 1.5


def check_each_element_of_a_dtensor_counts_once(rank, dir):
    whole, line, grid = torch.arange(1.0, 16).reshape(3, 5), mesh(4), mesh(2, 2)
    tensors = {
        "rows, and none for one rank": distribute_tensor(whole, line, [Shard(0)]),
        "columns": distribute_tensor(whole, line, [Shard(1)]),
        "copies": distribute_tensor(whole, line, [Replicate()]),
        "copies of rows": distribute_tensor(whole, grid, [Replicate(), Shard(0)]),
        "blocks": distribute_tensor(whole, grid, [Shard(0), Shard(1)]),
    }
    two = distribute_tensor(torch.tensor(2.0), line, [Replicate()])
    gathered = tensors["columns"].redistribute(placements=[Replicate()], async_op=True)
    with logger() as log:
        log.write(tensors | {"gathered": gathered}, weight=two)
        report = log.flush(1).result()
        assert {(x.count, x.value, x.weight) for x in report.meters.values()} == {(15, 8, 30)}
        assert len(report.meters) == 6
        with pytest.raises(TypeError, match=r"Partial.*redistribute"):
            log.write("sum", DTensor.from_local(whole, grid, [Replicate(), Partial()]))
        with pytest.raises(TypeError, match=r"sharded.*full_tensor"):
            log.meter("own", reduce=False).write(tensors["columns"])
    # Of these loggers, one holds none of the first copy.
    with logger(group=grid.get_group("shards")) as log:
        log.write(tensors)
        report = log.flush(1).result()
        assert (report["copies"].count, report["copies of rows"].count) == (15, 15)


def check_wrapped_and_sharded_modules_read_like_the_plain_one(rank, dir):
    def observe(wrap):
        torch.manual_seed(0)
        model = wrap(nn.Sequential(nn.Linear(5, 3), nn.Tanh(), nn.Linear(3, 1)))
        model(torch.ones(2, 5)).square().sum().backward()
        sink = Histograms()
        with logger(sinks=[sink]) as log:
            log_module(log, model, 1, histograms=True)
            norm = log.flush(1).result()["grad_norm"]
        assert norm.min == pytest.approx(norm.max, rel=1e-12)
        return norm.value, sink.totals

    norm, totals = observe(lambda model: model)
    assert norm > 0 and len(totals) == (8 if rank == 0 else 0)
    meshes = [mesh(4), mesh(2, 2)] if FSDP2 else []
    for wrap in (
        nn.parallel.DistributedDataParallel,
        *(functools.partial(fsdp.fully_shard, mesh=each) for each in meshes),
        lambda model: fsdp.FullyShardedDataParallel(
            model, device_id=torch.device("cpu"), use_orig_params=True
        ),
    ):
        wrapped_norm, wrapped_totals = observe(wrap)
        assert wrapped_norm == pytest.approx(norm, rel=1e-6)
        assert wrapped_totals == {tag: pytest.approx(x, abs=1e-5) for tag, x in totals.items()}


def check_raise_stops_every_rank_at_the_same_step(rank, dir):
    with pytest.raises(rankmeter.NonFiniteError), logger(dir, every=2, on_nonfinite="raise") as log:
        for step in range(1, 20):
            log.write("loss", math.inf if (step, rank) == (3, 2) else 1)
            try:
                log.step(step)
            except rankmeter.NonFiniteError:
                assert [(a["step"], a["rank"]) for a in rankmeter.read(dir).alerts] == [(3, 2)]
                raise
            dist.barrier()
    assert step == 6


def check_forked_workers_neither_hang_nor_write(rank, dir):
    with logger(dir) as log:
        log.write("x", rank)
        log.flush(1)
        loader = torch.utils.data.DataLoader(
            range(2),
            num_workers=1,
            multiprocessing_context="fork",
            worker_init_fn=lambda _: log.write("x", 100),
        )
        for batch in loader:
            log.write("x", batch)
        log.step(2)
    assert rankmeter.read(dir).series("x") == {1: 1.5, 2: 0.5}


def check_a_signal_during_close_reaches_its_handler(rank, dir):
    def on_preemption(*_):
        log.close()
        handled.append(rank)

    def preempt():
        time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGUSR1)
        scenarios.announce("preempted", rank)

    handled = []
    log = logger()
    if rank == 0:
        signal.signal(signal.SIGUSR1, on_preemption)
        threading.Thread(target=preempt).start()
    else:
        scenarios.await_ranks("preempted", [0])
    log.close()
    assert log.health().connected
    scenarios.until(lambda: rank != 0 or handled)


def check_a_closed_logger_leaves_no_thread_behind(rank, dir):
    def threads():
        return set(os.listdir("/proc/self/task"))

    before = threads()
    with logger() as log:
        log.flush(1)
    scenarios.until(lambda: threads() <= before)


dist.init_process_group("gloo")
rank = dist.get_rank()
own = [value for name, value in list(globals().items()) if name.startswith("check_")]
scenarios.run(rank, *scenarios.COMMON, *own)

closed_late, never_closed = logger(DIR / "closed-late"), logger(DIR / "never-closed")
dist.destroy_process_group()
for log in closed_late, never_closed:
    scenarios.leave_a_window_open(log)
closed_late.close()
scenarios.announce("ending", rank)
scenarios.await_ranks("ending")
