"""Checks for each of two ranks under torchrun. The folder is the first argument."""

import contextlib
import os
import sys
from pathlib import Path
from unittest import mock

import pytest
import rankmeter
import rig
import torch
import torch.distributed as dist
import transformers
from accelerate.state import AcceleratorState
from accelerate.utils import DistributedType, FullyShardedDataParallelPlugin
from python.versions import only_with

RANK = int(os.environ["RANK"])


def check_the_figures_agree_with_the_trainers(dir):
    for model, averaged in ("regression", True), ("llama", True), ("llama", False):
        for accumulation in 1, 3:  # An epoch has 5 batches.
            run = dir / f"{model}-{averaged}-{accumulation}"
            options = {"gradient_accumulation_steps": accumulation, "max_steps": 3}
            trainer = rig.trainer(
                run, model=model, average_tokens_across_devices=averaged, **options
            )
            trainer.train()
            dist.barrier()
            rig.check_figures(run, trainer)
            rows = [row for row in rankmeter.read(run).points if row["name"] == "train/loss"]
            assert all(row["count"] == 2 and row["min"] < row["max"] for row in rows)
            progress = rankmeter.read(run).progress
            samples = progress["samples_per_second"] * progress["step_seconds"]
            assert samples == pytest.approx(4 * accumulation)


def check_a_nan_loss_on_rank_1_at_step_5_is_blamed_on_them(dir):
    options = {"eval_strategy": "steps", "eval_steps": 6, "logging_steps": 2}
    parts = {"train_dataset": rig.points(24, bad=4 * 4 + 2)}
    for watch in False, True:
        run = dir / str(watch)
        rig.trainer(run, rig.callback(run, every=50, watch=watch), parts=parts, **options).train()
        dist.barrier()
        alerts = rig.alerts(run)
        assert alerts[0][1:] == (5, 1), alerts
        assert alerts[watch:] == [
            ("train/loss", 5, 1),
            ("train/grad_norm", 5, 0),
            ("eval/loss", 6, 0),
        ]
        incidents = rankmeter.read(run).incidents
        # On a slow machine rank 0 also tells early of its own NaNs, which follow at step 6.
        assert all(each["step"] == 5 or each["ranks"] == [0] for each in incidents), incidents


def check_a_nan_in_an_evaluation_has_its_rank(dir):
    for bad, rank in (2, 1), (4, 0), (6, 1):
        rig.trainer(dir / str(bad), logging_nan_inf_filter=False).evaluate(rig.points(7, bad))
        dist.barrier()
        assert rig.alerts(dir / str(bad)) == [("eval/loss", 0, rank)]


def check_logs_are_means_over_the_ranks_that_gave_them(dir):
    class Chatty(rig.Trainer):
        def compute_loss(self, model, *args, **kwargs):
            step = self.state.global_step + model.training
            if RANK == 1:
                self.log({"alone": step})
                callback.logger.meter(f"batches/{model.training}", "sum").write(1)
            if model.training:
                self.log({"both": torch.tensor(step + RANK)})
            return super().compute_loss(model, *args, **kwargs)

        def log(self, logs, start_time=None):
            super().log(logs | {"added": RANK}, start_time)

    trainer = rig.trainer(dir, callback := rig.callback(dir, every=2), kind=Chatty, max_steps=4)
    if RANK == 0:
        transformers.Trainer.log(trainer, {"before": 1})
    trainer.train()
    trainer.evaluate()
    tested = trainer.predict(rig.points(9)).metrics
    transformers.Trainer.log(trainer, {"after": 2})
    dist.barrier()
    assert rig.series(dir, "train/alone") == {2: 1.5, 4: 3.5}
    assert rig.series(dir, "train/both") == {2: 2, 4: 4}
    assert rig.series(dir, "train/added")[2] == 0.6  # Rank 1 logs three times a step, rank 0 twice.
    assert rig.series(dir, "eval/alone") == {4: 4}
    assert rig.series(dir, "batches/False") == {4: 3}  # Those of `predict`, from its first on.
    assert rig.series(dir, "eval/loss") == rig.logged(trainer, "eval_loss")
    assert rig.series(dir, "test/loss") == {4: tested["test_loss"]}
    assert (rig.series(dir, "train/before"), rig.series(dir, "train/after")) == ({0: 1}, {4: 2})


def check_a_resume_and_a_second_training_draw_one_curve(dir):
    options = {"save_strategy": "steps", "save_steps": 2, "save_only_model": True, "max_steps": 4}
    rig.trainer(dir, **options).train()
    trainer = rig.trainer(dir, **options)
    trainer.train(resume_from_checkpoint=f"{dir}.out/checkpoint-2")
    trainer.train()
    dist.barrier()
    assert list(rig.series(dir, "train/loss")) == [*range(1, 9)]


def check_a_rank_that_fails_and_lives_on_holds_up_nobody(dir):
    failing = [rig.fail_at("on_train_end", 3)] * RANK  # After the Trainer's last collective.
    trainer = rig.trainer(dir, *failing, rig.callback(dir, timeout=10_000), max_steps=3)
    with pytest.raises(MemoryError) if RANK else contextlib.nullcontext():
        trainer.train()
    dist.barrier()
    assert rankmeter.read(dir).closed and rig.wrapped(trainer) == []
    trainer = rig.trainer(dir, max_steps=4)
    trainer.train()
    dist.barrier()
    assert list(rig.series(dir, "train/loss")) == [1, 2, 3, 4]


def check_sharded(dir, make_trainer):
    """The figures must be those of the same training under DDP."""
    options = {"model": "llama", "gradient_accumulation_steps": 2, "max_steps": 3}
    options |= {"eval_strategy": "epoch"}
    for limit in 0, 0.01:
        run = dir / str(limit)
        loose = {"max_grad_norm": limit or 1e9}  # With 0, transformers 4 logs no norm.
        reference = rig.trainer(run, transformers.TrainerCallback(), **loose, **options)
        reference.train()
        callback = rig.callback(run, watch=True)
        with make_trainer(run, callback, max_grad_norm=limit, **options) as trainer:
            trainer.train()
        dist.barrier()
        assert all(hasattr(p, "placements") for p in trainer.model.model.layers.parameters())
        rig.check_figures(run, reference)
        norms = rig.series(run, "train/grad_norm")
        assert len(norms) == 3 and rig.series(run, "grad/total") == pytest.approx(norms, rel=1e-5)


@only_with(torch="2.7", accelerate="1.6")
def check_fsdp2_through_accelerate(dir):
    @contextlib.contextmanager
    def make_trainer(*args, **kwargs):
        """Accelerate chooses FSDP only for GPUs, but its code for it runs on a CPU too."""
        trainer = rig.trainer(*args, **kwargs)
        plugin = FullyShardedDataParallelPlugin(
            fsdp_version=2,
            auto_wrap_policy="transformer_based_wrap",
            transformer_cls_names_to_wrap=["LlamaDecoderLayer"],
        )
        chosen = {"distributed_type": DistributedType.FSDP, "fsdp_plugin": plugin}
        trainer.is_fsdp_enabled = True
        with mock.patch.dict(AcceleratorState._shared_state, chosen):
            yield trainer

    check_sharded(dir, make_trainer)


@only_with(torch="2.7", transformers="5")
def check_fsdp2_through_transformers(dir):
    @contextlib.contextmanager
    def make_trainer(*args, **kwargs):
        config = transformers.distributed.DistributedConfig(fsdp_size=2)
        model = transformers.LlamaForCausalLM.from_pretrained(
            dir / "model", distributed_config=config
        )
        yield rig.trainer(*args, parts={"model": model}, **kwargs)

    rig.llama().save_pretrained(dir / "model")
    dist.barrier()
    check_sharded(dir, make_trainer)


def die_on_rank_1(dir):
    """Rank 0 is left in the gradients' all-reduce, until that fails or the launcher ends it."""
    failing = [rig.fail_at("on_step_begin", 3)] * RANK
    rig.trainer(dir, rig.callback(dir, timeout=10_000), *failing).train()


CHECKS = [
    check_the_figures_agree_with_the_trainers,
    check_a_nan_loss_on_rank_1_at_step_5_is_blamed_on_them,
    check_a_nan_in_an_evaluation_has_its_rank,
    check_logs_are_means_over_the_ranks_that_gave_them,
    check_a_resume_and_a_second_training_draw_one_curve,
    check_a_rank_that_fails_and_lives_on_holds_up_nobody,
    check_fsdp2_through_accelerate,
    check_fsdp2_through_transformers,
]

if __name__ == "__main__":
    root = Path(sys.argv[1])
    for check in CHECKS:
        check(root / check.__name__)
        dist.barrier()
    (root / f"passed.{RANK}").touch()
    dist.barrier()
    die_on_rank_1(root / "died")
