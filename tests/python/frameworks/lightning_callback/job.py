"""Lightning on two ranks: job.py DIR CASE. Each case ends with an exception on rank 1."""

import math
import os
import sys
from pathlib import Path

import numpy as np
import rankmeter
import readers
import torch
import torchmetrics
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.strategies import ModelParallelStrategy
from pytest import approx
from python.frameworks.lightning_callback import rig
from python.frameworks.lightning_callback.rig import Model, blamed, loader
from python.versions import FSDP2
from torch.distributed import fsdp


def on_two_ranks(*callbacks, strategy="ddp", **options):
    return rig.trainer(*callbacks, strategy=strategy, devices=2, **options)


def finished(trainer, dir):
    trainer.strategy.barrier()
    return rankmeter.read(dir)


class Ranked(Model):
    def __init__(self):
        super().__init__()
        self.highest = torchmetrics.MaxMetric()

    def in_training(self, batch):
        rank, spoilt = self.global_rank, (self.global_rank, self.global_step) == (1, 1)
        self.log("rank", float(rank), on_epoch=True, batch_size=1 + 2 * rank)
        self.log("synced", float(rank), sync_dist=True, reduce_fx="sum")
        self.log("first", 5.0 + rank, rank_zero_only=True)
        self.log(f"only/{rank}", float(rank), on_step=False, on_epoch=True)
        self.log("row", math.nan if spoilt else batch[0, 0], on_step=False, on_epoch=True)

    def in_evaluation(self, batch):
        self.highest.update(batch[:, 0])
        self.log("highest", self.highest)

    def on_train_epoch_end(self):
        if self.global_rank == 0:
            self.log("end", 3.0, rank_zero_only=True)


class Sharded(Model):
    def configure_model(self):
        for module in *self.net, self.net:
            fsdp.fully_shard(module, mesh=self.device_mesh["data_parallel"])


def check_values_cover_both_ranks(dir):
    trainer = on_two_ranks(rig.callback(dir, every=2), use_distributed_sampler=False)
    rank = int(os.environ["RANK"])
    mine = torch.utils.data.DataLoader(rig.rows(12)[rank::2], 2)
    uneven = torch.utils.data.DataLoader(rig.rows(7).split([5, 2])[rank], 2)
    trainer.fit(Ranked(), mine, uneven)

    run = finished(trainer, dir)
    assert run.series("rank_step") == {2: 0.75, 3: 0.75}
    assert run.series("rank_epoch") == {3: 0.75}
    assert run.series("synced") == {2: 2, 3: 1}
    assert run.series("first") == {2: 5, 3: 5}
    assert (run.series("only/1"), run.series("end")) == ({3: 1}, {3: 3})
    assert dict(readers.scalars(dir)["row"]) == approx({3: np.mean([0, 1, 4, 8, 9])})
    assert blamed(run) == [("row", 2, 1)]
    assert (run.series("val"), run.series("highest")) == ({3: 303}, {3: 6})
    assert run.progress["samples_per_second"] * run.progress["step_seconds"] == approx(4)


def check_ddp_and_fsdp_draw_what_one_process_does_with_all_the_data(dir):
    options = {"accumulate_grad_batches": 2, "use_distributed_sampler": False, "max_epochs": 2}
    rank = int(os.environ["RANK"])
    expected = rig.fit(dir / str(rank), Model(), train=loader(16, 4), watch=True, **options)
    mine = torch.utils.data.DataLoader(rig.rows(16)[rank::2], 2)
    sharding = ModelParallelStrategy(data_parallel_size=2, tensor_parallel_size=1)
    for name, model, strategy in [("ddp", Model(), "ddp")] + [
        ("fsdp", Sharded(), sharding)
    ] * FSDP2:
        trainer = on_two_ranks(rig.callback(dir / name, watch=True), strategy=strategy, **options)
        trainer.fit(model, mine, loader(2))
        run = finished(trainer, dir / name)
        for tag in "loss", "grad/total", "grad/net.0.weight", "weight/net.1.bias", "output/net.0":
            assert run.series(tag) == approx(expected.series(tag), rel=1e-5), (name, tag)
        assert run.incidents == []


def check_a_resume_and_then_a_test_on_one_rank_alone(dir):
    keep = ModelCheckpoint(dir / "kept", "{step}", save_top_k=-1)
    on_two_ranks(rig.callback(dir), keep, max_epochs=2).fit(Model(), loader())
    ours, model = rig.callback(dir), Model()
    trainer = on_two_ranks(ours, max_epochs=3)
    trainer.fit(model, loader(), ckpt_path=dir / "kept/step=3.ckpt")
    if trainer.is_global_zero:
        rig.trainer(ours, devices=1).test(model, loader(3), verbose=False)
        points = readers.scalars(dir)
        assert [step for step, _ in points["loss"]] == list(range(1, 10))
        assert points["test"] == [(9, 1)]
    torch.distributed.barrier()


def check_a_test_on_one_rank_alone_and_then_a_fit_on_both(dir):
    ours, model = rig.callback(dir, total_steps=None), Ranked()
    if torch.distributed.get_rank() == 0:
        rig.trainer(ours, devices=1).test(model, loader(3), verbose=False)
    trainer = on_two_ranks(ours)
    trainer.fit(model, loader())
    if trainer.is_global_zero:
        assert readers.scalars(dir)["test"] == [(0, 1)]
        assert readers.reports(dir)[-1]["progress"]["total_steps"] == trainer.global_step


def fail_on_one_rank(dir, strategy="ddp"):
    class Failing(Model):
        def in_training(self, batch):
            if (self.global_rank, self.global_step) == (1, 4):
                raise ValueError("rank 1 has failed")

    trainer = on_two_ranks(rig.callback(dir, every=2), strategy=strategy, max_epochs=100)
    trainer.fit(Failing(), loader())


def launched(dir):
    check_values_cover_both_ranks(dir / "values")
    check_ddp_and_fsdp_draw_what_one_process_does_with_all_the_data(dir / "parallel")
    check_a_resume_and_then_a_test_on_one_rank_alone(dir / "resume")
    check_a_test_on_one_rank_alone_and_then_a_fit_on_both(dir / "alone")
    fail_on_one_rank(dir / "failure")


def spawning(dir):
    """Each call runs in new processes, on a copy of the callback, and counts from 0."""
    ours, model = rig.callback(dir / "calls"), Ranked()
    on_two_ranks(ours, strategy="ddp_spawn").fit(model, loader())
    trainer = on_two_ranks(ours, strategy="ddp_fork")
    trainer.fit(model, loader())
    trainer.test(model, loader(4), verbose=False)
    fail_on_one_rank(dir / "failure", "ddp_fork")


if __name__ == "__main__":
    globals()[sys.argv[2]](Path(sys.argv[1]))
