"""Two ranks under torchrun, whose writes are inside compiled code."""

import warnings

import pytest
import scenarios
import torch
import torch.distributed as dist
from python.definitions import expect_reading
from python.dtensors import DTensor, Partial, Replicate, Shard, cut
from python.versions import WRITES_IN_GRAPHS, only_with
from scenarios import logger
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend
from torch.distributed import fsdp

warnings.simplefilter("ignore")
dist.init_process_group("gloo")
torch.manual_seed(0)
MESH = dist.device_mesh.init_device_mesh("cpu", (2,))
WHOLE = torch.randn(3, 5, dtype=torch.float64) + 1  # The shards are uneven.
OPTIONS = {"backend": "aot_eager", "fullgraph": WRITES_IN_GRAPHS}


def spread(tensor, placement):
    return cut(tensor, MESH, [placement])


def check_a_dtensors_elements_count_once_with_their_weights():
    mask = torch.arange(15.0).view(3, 5) % 3

    @torch.compile(**OPTIONS)
    def step(log, name, values, weights):
        log.write(name, values * 1)
        log.write(name + " alike", values, weights)
        log.write(name + " whole", values, mask)

    placements = Replicate(), Shard(0), Shard(1)
    with logger() as log:
        for placement in placements:
            values = spread(WHOLE, placement).requires_grad_()
            step(log, repr(placement), values, spread(mask, placement))
        report = log.flush(1).result()
    for placement in placements:
        expect_reading(report[repr(placement)], WHOLE)
        expect_reading(report[f"{placement!r} alike"], WHOLE, mask)
        expect_reading(report[f"{placement!r} whole"], WHOLE, mask)


def check_what_eager_code_refuses_of_a_dtensor_is_refused():
    step = torch.compile(lambda meter, values: meter.write(values), **OPTIONS)
    with logger() as log:
        with pytest.raises(TypeError, match="a Partial DTensor"):
            step(log.meter("a"), DTensor.from_local(WHOLE, MESH, [Partial()]))
        with pytest.raises(TypeError, match="one rank's value stands for all"):
            step(log.meter("b", reduce=False), spread(WHOLE, Shard(0)))


class Block(nn.Linear):
    def __init__(self, meter):
        super().__init__(512, 512)
        self.meter = meter

    def forward(self, x):
        self.meter.write(x)
        return super().forward(x).sin()


class Chain(nn.Sequential):
    """Dynamo would pass over torch's own `forward`, and compile each block by itself."""

    def forward(self, x):
        for block in self:
            x = block(x)
        return x


def expect_each_block_counted(wrap):
    with logger() as log:
        model = wrap(Chain(*(Block(log.meter(str(index))) for index in range(3))))
        for _ in range(2):
            model(torch.ones(1, 512)).sum().backward()
        report = log.flush(1).result()
    assert [report[str(index)].count for index in range(3)] == [2 * 2 * 512] * 3


def check_writes_survive_the_cuts_that_ddp_makes_in_a_graph():
    parallel = nn.parallel.DistributedDataParallel
    counter = CompileCounterWithBackend("aot_eager")
    expect_each_block_counted(
        lambda model: torch.compile(parallel(model, bucket_cap_mb=1), backend=counter)
    )
    assert counter.frame_count == 3 or not WRITES_IN_GRAPHS


@only_with(torch="2.7")
def check_sharded_blocks_write_from_their_graph():
    def shard(model):
        for block in model:
            block.forward = torch.compile(block.forward, **OPTIONS)
            fsdp.fully_shard(block, mesh=MESH)
        return fsdp.fully_shard(model, mesh=MESH)

    expect_each_block_counted(shard)


for check in [value for name, value in list(globals().items()) if name.startswith("check_")]:
    check()
    scenarios.announce(check.__name__, dist.get_rank())
dist.destroy_process_group()
