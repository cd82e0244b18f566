"""Times the Python package on a GPU, and prints a line for each figure.

    python -m end_to_end.torch_cuda.timings steps      20 meters in a step, and with `.item()`
    torchrun -m end_to_end.torch_cuda.timings flush    a flush on NCCL

On the emulator it only shows that it works.
"""

import itertools
import statistics
import time

import torch
import torch.distributed as dist
from end_to_end.torch_cuda.gpu import EMULATED, join_job, on_gpu, run_case
from python.recording import quiet_logger

NAMES = [f"meter/{i}" for i in range(20)]
ROUNDS, STEPS, WIDTH, EVERY = (2, 2, 20, 2) if EMULATED else (11, 100, 4096, 50)


def show(name, figure, note=""):
    print(f"figure: {name:<34} {figure:<28} {note}", flush=True)


def steps():
    """The ways of logging take turns, so that a drift of the GPU's clock falls on all alike."""
    layers = [torch.nn.Linear(WIDTH, WIDTH) for _ in range(4)]
    model = torch.nn.Sequential(*layers).to("cuda", torch.bfloat16)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    inputs = torch.randn(WIDTH, WIDTH, dtype=torch.bfloat16).cuda()
    log = quiet_logger(every=EVERY)
    meters, numbers = [log.meter(name) for name in NAMES], itertools.count(1)

    def by_handle(values):
        for meter, value in zip(meters, values, strict=True):
            meter.write(value)
        log.step(next(numbers))

    def by_mapping(values):
        log.write(dict(zip(NAMES, values, strict=True)))
        log.step(next(numbers))

    def step_seconds(logging):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(STEPS):
            outputs = model(inputs)
            optimizer.zero_grad()
            outputs.square().mean().backward()
            optimizer.step()
            logging(outputs[0, : len(NAMES)].detach().unbind())
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / STEPS

    ways = {
        "without logging": lambda values: None,
        "with 20 meters": by_handle,
        "with 20 in one write": by_mapping,
        "with 20 .item()": lambda values: [value.item() for value in values],
    }
    rounds = [[step_seconds(way) for way in ways.values()] for _ in range(ROUNDS)][1:]
    seconds = [statistics.median(samples) for samples in zip(*rounds, strict=True)]
    for name, own in zip(ways, seconds, strict=True):
        show(f"Python step {name}", f"{own * 1e3:.3f} ms", f"{own / seconds[0] - 1:+.2%}")
    finish(log)


def flush():
    rank = join_job("gloo")
    log = quiet_logger(transport="nccl")
    values = {name: on_gpu(1.0) for name in NAMES}

    def sample():
        log.write(values)
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda.synchronize()
        dist.barrier()
        start.record()
        began = time.perf_counter()
        pending = log.flush(1)
        returned = time.perf_counter()
        end.record()
        pending.result()
        reported = time.perf_counter()
        end.synchronize()
        return returned - began, start.elapsed_time(end) / 1e3, reported - began

    settling = 5  # Until then the meters go over the host.
    samples = [sample() for _ in range(settling + 3 * ROUNDS)][settling:]
    ranks = dist.get_world_size()
    sharing = ", which take turns on a GPU" if ranks > torch.cuda.device_count() else ""
    parts = "the call", "on the stream", "until the report"
    for part, seconds in zip(parts, zip(*samples, strict=True), strict=True):
        if rank == 0:
            figure = f"{statistics.median(seconds) * 1e6:.0f} us"
            show(f"NCCL flush: {part}", figure, f"20 meters, {ranks} ranks{sharing}")
    finish(log)
    dist.destroy_process_group()


def finish(log):
    log.close()
    health = log.health()
    assert health.device_errors == health.partial_reports == 0, "the figures are void"


if __name__ == "__main__":
    run_case(globals())
