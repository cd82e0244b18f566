"""What each rank does under torchrun. The arguments name the case and a folder for all ranks."""

import contextlib
import ctypes
import math
import os
import sys
import threading
import time
from pathlib import Path

import pytest
import rankmeter
import torch
import torch.distributed as dist
from end_to_end.torch_cuda.gpu import EMULATED, emulator, join_job, no_waiting, on_gpu, run_case
from python.recording import quiet_logger
from rankmeter.torch import log_module

TIMEOUT = 15  # One that a crowded machine can start a logger in.


def gathered(tensor):
    parts = [torch.empty_like(tensor) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, tensor)
    return torch.stack([part.cpu() for part in parts]).double()


def wait_for(path):
    while not path.exists():
        time.sleep(0.02)


def ddp(folder):
    """The trainer's NCCL and ours take turns. From the fifth window on, ours carries the meters."""
    rank = join_job("nccl")
    torch.manual_seed(rank)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 2).cuda())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    tokens, nan, side = on_gpu(rank + 1), on_gpu(math.nan), torch.cuda.Stream()
    losses, norms, flushes = [], [], []
    with quiet_logger(folder, every=2) as log:
        assert log.health().transport == "nccl"
        for step in range(1, 17):
            loss = model(torch.randn(4, 8, device="cuda")).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
            norms.append(torch.cat([p.grad.flatten() for p in model.parameters()]).double().norm())
            with contextlib.nullcontext() if EMULATED else no_waiting():  # It has torch compute.
                log_module(log, model, step, histograms=step == 12)
            side.wait_stream(torch.cuda.current_stream())
            with no_waiting():
                log.write("loss", loss, tokens)
                with torch.cuda.stream(side):
                    log.write("side", nan if (step, rank) == (13, 2) else tokens)
                flushes.append(log.step(step))
        reports = [flush.result() for flush in flushes if flush]
        # The close must follow this, though nothing orders it on our stream.
        work = dist.all_reduce(torch.ones(1, device="cuda"), async_op=True)
    work.wait()

    weights = torch.arange(1, dist.get_world_size() + 1).double()
    by_step = weights @ gathered(torch.stack(losses)) / weights.sum()
    for name, expected, error in ("loss", by_step, 1e-12), ("grad_norm", torch.stack(norms), 1e-6):
        found = [report[name].value for report in reports]
        assert found == pytest.approx(expected.cpu().view(-1, 2).mean(1).tolist(), rel=error)
    assert [(a.meter, a.step, a.rank) for r in reports for a in r.alerts] == [("side", 13, 2)]
    assert log.health().partial_reports == 0


def mean_of_ranks(log, device="cuda"):
    log.write("rank", on_gpu(dist.get_rank(), device=device))
    assert log.flush(1).result()["rank"].value == (dist.get_world_size() - 1) / 2


def set_device_alone(folder):
    join_job("gloo")
    with quiet_logger() as log:
        assert log.health().transport == "nccl"
        mean_of_ranks(log)


def without_contexts(folder):
    """As torch before 2.8 leaves a process that has called `set_device(0)`."""
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    torch.cuda.init()
    # Nobody has chosen a device, so device 0 must not be taken for everyone's.
    with quiet_logger() as log:
        assert log.health().transport == "host"
        assert not emulator.emulator_has_context(0)
        if rank > 0:
            log.write("rank", on_gpu(rank, device=rank))
            torch.cuda.set_device(rank)
        assert log.flush(1).result()["rank"].min == 1
    assert rank > 0 or not emulator.emulator_has_context(0)
    with quiet_logger() as log:
        assert log.health().transport == "nccl"
        mean_of_ranks(log)


def start_stall():
    rank = join_job("gloo")
    one = on_gpu(1.0)
    dist.barrier()
    log = quiet_logger(timeout=TIMEOUT, transport="nccl")
    log.write("x", one)
    if EMULATED:
        emulator.emulator_set_queue_depth(64)
    return rank, one, log


def expect_to_go_on_alone(log, flush, count):
    assert flush.result().partial
    torch.cuda.synchronize()
    assert log.flush(9).result()["x"].count == count
    assert not log.health().connected
    log.close()


def stalled_rank(folder):
    """Rank 1 never flushes. Rank 0's writes fill the queue behind the all-reduce."""
    rank, one, log = start_stall()
    if rank == 1:
        wait_for(folder / "done")
        return
    total, written, stood_at = 100 if EMULATED else 20_000, 0, []

    def look():
        while (before := written) < total:
            time.sleep(0.5)
            if written == before:
                stood_at.append(before)

    flush = log.flush(1)
    onlooker = threading.Thread(target=look)
    onlooker.start()
    while written < total:
        log.write("x", one)
        written += 1
    onlooker.join()
    assert stood_at, "no other thread ran while a write waited"
    expect_to_go_on_alone(log, flush, total)
    (folder / "done").touch()


def stalled_rank_and_a_held_gil(folder):
    """The first window has a new name, so the background thread needs Python to finish it. Rank 1
    never joins the second, behind which rank 0 waits in a call that keeps the GIL.
    """
    rank, one, log = start_stall()
    if rank == 1:
        wait_for(folder / "held")
        log.flush(1)
        wait_for(folder / "done")
        return
    keeping_gil = ctypes.PyDLL(None)
    log.flush(1)
    flush = log.flush(2)
    switch_interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    keeping_gil.mkdir(os.fsencode(folder / "held"), 0o700)
    for _ in range(100):
        keeping_gil.cudaMemsetAsync(ctypes.c_void_p(one.data_ptr()), 0, ctypes.c_size_t(4), None)
    sys.setswitchinterval(switch_interval)
    assert emulator.emulator_full_queues() > 0
    log.write("x", one)
    expect_to_go_on_alone(log, flush, 1)
    (folder / "done").touch()


def nccl_alone(folder):
    """The logger is given only the address of torch's communicator."""
    rank = join_job("nccl")
    dist.all_reduce(on_gpu(1.0))
    address = dist.group.WORLD._get_backend(torch.device("cuda"))._comm_ptr()
    with quiet_logger(folder, group=rankmeter.nccl(address)) as log:
        assert (log.rank, log.health().transport) == (rank, "nccl")
        for step in range(1, 8):
            total = on_gpu(float(rank))
            dist.all_reduce(total)
            log.write({"total": total, "rank": on_gpu(rank)})
            report = log.flush(step).result(timeout=0)
            assert (report["total"].value, report["rank"].value) == (1, 0.5)
    for wrong, error in (0, ValueError), (-1, ValueError), ("0x10", TypeError):
        with pytest.raises(error):
            rankmeter.nccl(wrong)


if __name__ == "__main__":
    run_case(globals(), Path(sys.argv[2]))
    dist.destroy_process_group()
