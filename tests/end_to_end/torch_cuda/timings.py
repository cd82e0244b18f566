"""Times the Python package on a GPU, and prints a line for each figure.

    python -m end_to_end.torch_cuda.timings steps      20 meters in a step, and with `.item()`
    python -m end_to_end.torch_cuda.timings gradients  many tensors, and `torch._foreach_norm`
    python -m end_to_end.torch_cuda.timings watching   a compiled transformer's step, watched
    torchrun -m end_to_end.torch_cuda.timings flush    a flush on NCCL

On the emulator it only shows that it works.
"""

import copy
import functools
import itertools
import statistics
import time

import torch
import torch.distributed as dist
from end_to_end.torch_cuda.gpu import EMULATED, join_job, on_gpu, run_case
from python.recording import quiet_logger
from rankmeter.torch import watch
from torch import nn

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


class Gpt2(nn.Module):
    """Of GPT-2's shape, but for a vocabulary that is padded to a multiple of 64."""

    def __init__(self):
        super().__init__()
        words, width, depth = (16, 12, 1) if EMULATED else (50_304, 768, 12)
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(1024, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(depth))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, words, bias=False)
        self.words.weight = self.head.weight

    def forward(self, tokens):
        x = self.words(tokens) + self.places(torch.arange(tokens.shape[1], device=tokens.device))
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x))


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        up, down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), up, nn.GELU(), down)

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, 12, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def seconds_in_turns(ways, calls):
    """For each of the ways, the median time of a call, until the device has done its work."""

    def sample(way):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            way()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    rounds = [[sample(way) for way in ways] for _ in range(ROUNDS)][1:]
    return [statistics.median(samples) for samples in zip(*rounds, strict=True)]


def gradients():
    small = nn.ParameterList(torch.zeros(4096) for _ in range(3 if EMULATED else 1000))
    for name, model in ("GPT-2", Gpt2()), ("1,000 of 4,096", small):
        tensors = []
        for parameter in model.cuda().parameters():
            parameter.grad = torch.randn_like(parameter)
            tensors.append(parameter.grad)
        log = quiet_logger(every=10**9)
        watcher, numbers = watch(log, model), itertools.count(1)

        def read(log=log, watcher=watcher, numbers=numbers):
            watcher.gradients()
            log.step(next(numbers))

        foreach = functools.partial(torch._foreach_norm, tensors)
        ours, theirs = seconds_in_turns([read, foreach], STEPS)
        note = f"{ours / theirs:.2f} of _foreach_norm; the target is 1"
        show(f"gradients() on {name}", f"{ours * 1e6:.0f} us", note)
        finish(log)


def watching():
    """Two copies of a model take turns. One window ends in each of the watched one's turns."""

    def trainer(model, after_backward, after_step):
        def step():
            optimizer.zero_grad()
            with torch.autocast("cuda", torch.bfloat16, enabled=not EMULATED):
                loss = loss_of(model(tokens[:, :-1]), tokens[:, 1:])
            loss.backward()
            after_backward()
            optimizer.step()
            after_step()

        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-6, fused=True)
        for block in model.blocks:  # They share one graph, which fits the suite's time limit.
            block.compile(fullgraph=True, backend=backend)
        return step

    backend = "aot_eager" if EMULATED else "inductor"

    @torch.compile(fullgraph=True, backend=backend)
    def loss_of(logits, targets):
        return nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

    plain = Gpt2().cuda()
    watched = copy.deepcopy(plain)
    tokens = torch.randint(plain.words.num_embeddings, (1, 5) if EMULATED else (8, 1025)).cuda()
    log, numbers = quiet_logger(every=EVERY), itertools.count(1)
    watcher = watch(log, watched)
    ways = [
        trainer(plain, lambda: None, lambda: None),
        trainer(watched, watcher.gradients, lambda: log.step(next(numbers))),
    ]
    bare, ours = seconds_in_turns(ways, EVERY)
    show("Compiled GPT-2 step", f"{bare * 1e3:.3f} ms", f"{tokens[:, 1:].numel()} tokens")
    note = f"{ours / bare - 1:+.2%}; the target is under 1%"
    show("Compiled GPT-2 step with watch", f"{ours * 1e3:.3f} ms", note)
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
