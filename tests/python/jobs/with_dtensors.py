"""Four ranks under torchrun, which a mesh of two dimensions needs."""

import itertools
import warnings

import pytest
import scenarios
import torch
import torch.distributed as dist
from python.advice import follow
from python.definitions import KINDS, expect_reading
from python.dtensors import DTensor, Partial, Replicate, Shard, cut
from python.versions import only_with
from scenarios import logger
from torch import nn
from torch.distributed import fsdp

warnings.simplefilter("ignore")
dist.init_process_group("gloo")
torch.manual_seed(0)
LINE = dist.device_mesh.init_device_mesh("cpu", (4,))
GRID = dist.device_mesh.init_device_mesh("cpu", (2, 2), mesh_dim_names=("copies", "shards"))
WHOLE = torch.randn(3, 5, 6, dtype=torch.float64) + 1  # Uneven, and some shards are empty.
PLACEMENTS = [
    *([placement] for placement in (Replicate(), Shard(0), Shard(1), Shard(2))),
    [Replicate(), Shard(0)],
    [Shard(1), Replicate()],
    [Shard(0), Shard(2)],
    [Replicate(), Replicate()],
]


def spread(tensor, *placements):
    mesh = LINE if len(placements) == 1 else GRID
    return cut(tensor, mesh, placements)


def like(values, weights):
    """Sharded as the values are along each dimension that it does not broadcast."""

    def follow(placement):
        dim = placement.dim - values.ndim + weights.ndim if placement.is_shard() else -1
        return Shard(dim) if dim >= 0 and weights.shape[dim] > 1 else Replicate()

    return spread(weights, *map(follow, values.placements))


def wait_for_turn(rank, dir):
    """Ranks that write one after the other would hang in any collective."""
    scenarios.await_ranks(f"{dir.name}.wrote", range(rank))


def check_every_kind_counts_each_element_once_with_no_collective(rank, dir):
    tensors = [spread(WHOLE, *placements) for placements in [*PLACEMENTS, [Shard(1), Shard(1)]]]
    with logger() as log:
        wait_for_turn(rank, dir)
        for step in 1, 2:
            for kind, (i, tensor) in itertools.product(KINDS, enumerate(tensors)):
                log.meter(f"{kind}/{i}", kind).write(tensor)
            log.step(step)
        scenarios.announce(f"{dir.name}.wrote", rank)
        report = log.flush(2).result()
    assert len(report.meters) == len(KINDS) * len(tensors)
    for reading in report.meters.values():
        expect_reading(reading, torch.stack([WHOLE, WHOLE]), steps=2)


def check_weights_follow_the_shards_with_no_collective(rank, dir):
    shapes = (3, 5, 6), (3, 5, 1), (5, 1), (6,), (3, 1, 1)
    masks = [torch.randint(0, 4, shape) + 1 - torch.randint(0, 2, shape) for shape in shapes]
    expected = {}
    with logger() as log:
        wait_for_turn(rank, dir)
        for placements, mask in itertools.product(PLACEMENTS, masks):
            values = spread(WHOLE, *placements)
            copies = spread(mask, *[Replicate()] * len(placements))
            lists = [mask.tolist()] if mask.ndim == 1 else []
            for weights in like(values, mask), copies, mask, mask.numpy(), *lists:
                name = f"{placements} {tuple(mask.shape)} {len(expected)}"
                log.meter(name, "std").write(values, weights)
                log.write({f"{name} a": values, f"{name} b": values, "none": None}, weight=weights)
                expected |= dict.fromkeys([name, f"{name} a", f"{name} b"], mask)
        scenarios.announce(f"{dir.name}.wrote", rank)
        report = log.flush(1).result()
    for name, mask in expected.items():
        expect_reading(report[name], WHOLE, mask)


@only_with(torch="2.7")
def check_a_dimension_that_is_cut_twice_takes_weights_that_are_cut_alike(rank, dir):
    from torch.distributed.tensor.placement_types import _StridedShard

    values, mask = torch.randn(8, 3, dtype=torch.float64), torch.rand(8, 1)
    with logger() as log:
        for step, outer in enumerate([Shard(0), _StridedShard(0, split_factor=2)], 1):
            sharded = spread(values, outer, Shard(0))
            with pytest.raises(ValueError, match="not sharded as the values are"):
                log.write("x", sharded, mask)
            log.write("x", sharded, spread(mask, outer, Shard(0)))
            expect_reading(log.flush(step).result()["x"], values, mask)


def check_weights_that_cannot_follow_are_refused(rank, dir):
    square = torch.ones(8, 8)
    rows, columns = spread(square, Shard(0)), spread(square, Shard(1))
    lopsided = DTensor.from_local(
        torch.ones([5, 1, 1, 1][rank], 8), LINE, [Shard(0)], shape=square.shape, stride=(8, 1)
    )
    with logger() as log:
        for values, weights, words in (
            (rows, columns, "not sharded as the values are"),
            (spread(square, Replicate()), rows, "not sharded as the values are"),
            (rows, spread(square[0], Shard(0)), "not sharded as the values are"),
            (spread(square, Shard(0), Replicate()), spread(square, Replicate(), Shard(0)), "alike"),
            (rows, rows.to_local(), r"whole shape \(8, 8\).*to_local"),
            (lopsided, rows, "this rank holds . values and 2 weights"),
        ):
            with pytest.raises(ValueError, match=f"x: .*{words}"):
                log.write("x", values, weights)
        with pytest.raises(ValueError, match="not sharded alike"):
            log.write({"x": rows, "y": columns}, weight=square)
        with pytest.raises(TypeError, match=r"sharded weights.*to_local"):
            log.write("x", rows.to_local(), rows)
        with pytest.raises(TypeError, match="Partial"):
            log.write("x", rows, DTensor.from_local(square, LINE, [Partial()]))
        assert not log.flush(1).result().meters


def check_write_each_counts_copies_once_and_refuses_shards(rank, dir):
    loads, weights = torch.arange(1.0, 7), torch.arange(6) % 2 + 1
    sharded = spread(loads, Replicate(), Shard(0))
    with logger() as log:
        log.meter("load", "sum")
        with pytest.raises(TypeError, match=r"sharded.*write_each.*redistribute"):
            log.write_each("load", sharded)
        copies = sharded.redistribute(placements=[Replicate()] * sharded.device_mesh.ndim)
        with pytest.raises(ValueError, match="not sharded as the values are"):
            log.write_each("load", copies, sharded)
        log.write_each("load", copies, spread(weights, Replicate(), Replicate()))
        report = log.flush(1).result()
    assert [report[f"load/{i}"].value for i in range(6)] == (loads * weights).tolist()


@only_with(torch="2.7")
def check_a_norm_meter_gives_what_a_sharded_gradients_norm_cannot(rank, dir):
    for mesh in LINE, GRID:
        model = fsdp.fully_shard(nn.Linear(5, 3), mesh=mesh)
        model(torch.full((2, 5), rank + 1.0)).square().sum().backward()
        gradient = model.weight.grad
        with logger() as log:
            with pytest.raises(TypeError, match=r'a norm meter .*kind="norm"\)\.write\(p\.grad\)'):
                log.write("x", gradient.norm())
            for parameter in model.parameters():
                log.meter("all", "norm").write(parameter.grad)
            log.meter("weight", "norm").write(gradient)
            report = log.flush(1).result()
        assert report["weight"].value == pytest.approx(gradient.norm().full_tensor().item())
        total = nn.utils.get_total_norm([parameter.grad for parameter in model.parameters()])
        assert report["all"].value == pytest.approx(total.full_tensor().item())


def check_other_partial_results_name_their_kind(rank, dir):
    rows = spread(torch.ones(8, 2), Shard(0))
    with logger() as log:
        for kind in "sum", "mean", "max":
            with pytest.raises(TypeError, match=f'a {kind} meter .*kind="{kind}"'):
                log.write("x", getattr(rows, kind)())
        for other in torch.linalg.vector_norm(rows, 3), rows.sum(0):
            with pytest.raises(TypeError, match=r"its values; pass tensor\.redistribute.*once$"):
                log.write("x", other)


def check_the_advice_for_a_partial_tensor_counts_it_once(rank, dir):
    whole = WHOLE.round()  # Its sums are exact in any order.
    for placements in [Shard(1)], [Replicate(), Shard(1)]:
        partial = spread(whole, *placements).sum(1)
        with logger() as log:
            for kind in KINDS:
                follow(log.meter(kind, kind).write, partial, Replicate=Replicate)
            report = log.flush(1).result()
        for kind in KINDS:
            expect_reading(report[kind], whole.sum(1))


def check_the_advice_for_weights_of_one_part_counts_copies_once(rank, dir):
    values, weights = spread(WHOLE, Replicate(), Shard(2)), torch.tensor([1, 0, 2])
    with logger() as log:
        meter = log.meter("x", "sum")
        with pytest.raises(ValueError, match=r"tensor\.to_local\(\).*all but one write None"):
            meter.write(values, weights)
        meter.write(None if GRID.get_local_rank("copies") else values.to_local(), weights)
        expect_reading(log.flush(1).result()["x"], WHOLE, weights.repeat(2))


own = [value for name, value in list(globals().items()) if name.startswith("check_")]
scenarios.run(dist.get_rank(), *own)
dist.destroy_process_group()
