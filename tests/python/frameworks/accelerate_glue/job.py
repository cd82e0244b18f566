"""Checks on two ranks: `job.py FOLDER HOW`. Each check writes a folder of its name."""

import json
import math
import os
import sys
import threading
from pathlib import Path
from unittest import mock

import accelerate
import numpy as np
import rankmeter
import torch
from accelerate import Accelerator, DistributedType, PartialState
from python.frameworks.accelerate_glue.scripts import (
    alerts,
    attach,
    gradient_norm,
    loss_of,
    network,
    prepare,
    samples,
    series,
    train_step,
    validate,
)
from python.versions import only_with
from rankmeter.accelerate import _prologue
from torch.optim.lr_scheduler import OneCycleLR


def reports(dir):
    lines = map(json.loads, (dir / "metrics.jsonl").read_text().splitlines())
    return [line for line in lines if "meters" in line]


def end(accelerator, dir=None):
    """Ends the attachment, but keeps the process group. Asserts that no rank was missed."""
    with mock.patch("torch.distributed.destroy_process_group"):
        accelerator.end_training()
    accelerator.wait_for_everyone()
    if dir:
        assert rankmeter.read(dir).incidents == []
        assert not any(report["partial"] for report in reports(dir))


def check_each_rank_logs_its_rank_and_the_mean_is_drawn(accelerator, rank, dir):
    attach(accelerator, dir)
    accelerator.log({"x": rank}, step=1)
    end(accelerator, dir)
    assert series(dir, "x") == {1: 0.5}


def check_an_evaluation_is_drawn_as_it_goes_whoever_logs(accelerator, rank, dir):
    class Arrival(rankmeter.Sink):
        on_report = on_scalar = lambda self, _: arrived.set()

    for name, ranks in ("all", [0, 1]), ("main", [0]):
        arrived = threading.Event()
        attach(accelerator, dir / name, sinks=[Arrival()])
        with mock.patch.object(_prologue, "ALONE_AFTER_SECONDS", 0):
            for step in range(300):
                if rank in ranks:
                    accelerator.log({"x": rank + step}, step=step)
                accelerator.wait_for_everyone()
        assert rank == 1 or arrived.wait(300)
        end(accelerator, dir / name)
        assert series(dir / name, "x") == {step: step + np.mean(ranks) for step in range(300)}


def check_evaluating_ranks_may_log_at_different_steps(accelerator, rank, dir):
    attach(accelerator, dir)
    for step in range(1, 13):
        if step % (2 + rank) == 0:
            accelerator.log({"x": rank}, step=step)
        accelerator.wait_for_everyone()
    end(accelerator, dir)
    assert series(dir, "x") == {2: 0, 3: 1, 4: 0, 6: 0.5, 8: 0, 9: 1, 10: 0, 12: 0.5}


def check_means_cover_all_ranks_and_steps_on_any_schedule(accelerator, rank, dir):
    attach(accelerator, dir)
    model, optimizer, loader = prepare(accelerator)
    accelerator.prepare(OneCycleLR(optimizer, 0.1, total_steps=12))
    losses = []
    for step, batch in enumerate(loader, 1):
        losses.append(train_step(accelerator, model, optimizer, batch).detach())
        accelerator.log({"loss": losses[-1]}, step=step)
        if accelerator.is_main_process:
            accelerator.log({"main": step}, step=step)
        if step % 2 == rank:
            accelerator.log({"in turn": step}, step=step)
    everyones = accelerator.gather(torch.stack(losses)).double().numpy().reshape(2, 6)
    end(accelerator, dir)
    assert np.allclose(list(series(dir, "loss").values()), everyones.mean(axis=0))
    assert series(dir, "main") == series(dir, "in turn") == {step: step for step in range(1, 7)}
    progress = reports(dir)[-1]["progress"]
    assert progress["total_steps"] == 6
    assert np.isclose(progress["samples_per_second"] * progress["step_seconds"], 4)


def check_the_main_process_may_configure_validate_and_save_alone(accelerator, rank, dir):
    attach(accelerator, dir, every=4)
    model, optimizer, loader = prepare(accelerator, batches=8)
    if accelerator.is_main_process:
        accelerator.init_trackers("project", config={"max_train_steps": 8})
        accelerator.unwrap_model(model)(samples(1))  # As for a summary of the model.
        accelerator.log({"baseline": 1}, step=0)
    accelerator.wait_for_everyone()
    for step, batch in enumerate(loader, 1):
        train_step(accelerator, model, optimizer, batch)
        if step % 3 == 0:
            if accelerator.is_main_process:
                accelerator.save_state(dir / "checkpoint")
                validate(accelerator.unwrap_model(model), samples(2))
                accelerator.log({"val": step}, step=step)
            accelerator.log({"after": rank}, step=step)
    end(accelerator, dir)
    assert (series(dir, "baseline"), series(dir, "val")) == ({0: 1}, {3: 3, 6: 6})
    assert series(dir, "after") == {3: 0.5, 6: 0.5}
    assert rankmeter.read(dir).hparams == {"max_train_steps": 8}

    attach(accelerator, dir, every=4)
    accelerator.load_state(dir / "checkpoint")
    train_step(accelerator, model, optimizer, batch)
    end(accelerator, dir)
    assert list(series(dir, "lr")) == [4, 7]


def check_a_checkpoint_ends_the_window_if_all_ranks_save_it(accelerator, rank, dir):
    attach(accelerator, dir, every=5)
    model, optimizer, loader = prepare(accelerator)
    for step, batch in enumerate(loader, 1):
        train_step(accelerator, model, optimizer, batch)
        if step in (2, 5) or (step, rank) == (4, 0):
            accelerator.log({"val": rank})
            for name in "best", "last":
                accelerator.save_state(dir / name)
        accelerator.wait_for_everyone()
    end(accelerator, dir)
    assert [report["step"] for report in reports(dir)] == [2, 5, 6]
    assert series(dir, "val") == {2: 0.5, 4: 0, 5: 0.5}


def check_a_nan_has_its_true_step_and_rank(accelerator, rank, dir):
    attach(accelerator, dir, every=10, watch=True)
    model, optimizer, loader = prepare(accelerator)
    for step, batch in enumerate(loader, 1):
        train_step(
            accelerator, model, optimizer, batch * (math.nan if (step, rank) == (5, 1) else 1)
        )
        accelerator.log({"x": torch.tensor(math.nan if (step, rank) == (3, 1) else 1)})
    end(accelerator)
    assert {("x", 3, 1), ("backward/loss", 5, 1)} < set(alerts(dir))
    (origin,) = (alert for alert in rankmeter.read(dir).alerts if alert.get("phase"))
    assert (origin["phase"], origin["step"], origin["rank"]) == ("input", 5, 1)


@only_with(torch="2.7", accelerate="1.6")
def check_fsdp2_has_the_norm_of_the_whole_model(accelerator, rank, dir):
    """Accelerate offers FSDP only on a GPU, so its state is set by hand."""
    plugin = accelerate.FullyShardedDataParallelPlugin(fsdp_version=2)
    accelerator.state.fsdp_plugin = plugin
    accelerator.state.distributed_type = PartialState().distributed_type = DistributedType.FSDP
    attach(accelerator, dir, every=1, watch=True)
    model, optimizer, loader = prepare(accelerator, batches=2)
    assert isinstance(model[0].weight, torch.distributed.tensor.DTensor)
    norms = []
    for batch in loader:
        accelerator.backward(loss_of(model, batch))
        norms.append(accelerator.clip_grad_norm_(model.parameters(), 1e-3).item())
        optimizer.step()
        optimizer.zero_grad()
        accelerator.log({"rank": rank})
    assert accelerator.is_fsdp2
    end(accelerator, dir)
    accelerator.state.distributed_type = PartialState().distributed_type = DistributedType.MULTI_CPU
    whole = network()
    loss_of(whole, samples(8)[:4]).backward()
    assert np.allclose(list(series(dir, "grad/total").values()), [gradient_norm(whole), norms[1]])
    assert series(dir, "rank") == {1: 0.5, 2: 0.5}
    assert list(series(dir, "output/0")) == [1, 2]


CHECKS = [check for name, check in list(globals().items()) if name.startswith("check_")]


def short_run(dir, ending):
    accelerator = Accelerator(cpu=True)
    attach(accelerator, dir, timeout=3600)
    model, optimizer, loader = prepare(accelerator, batches=5)
    try:
        for step, batch in enumerate(loader, 1):
            train_step(accelerator, model, optimizer, batch)
            accelerator.log({"rank": accelerator.process_index})
            if ending == "failure" and (step, accelerator.process_index) == (3, 1):
                accelerator.log({"last words": math.nan})
                raise MemoryError("rank 1 fails alone")
    finally:
        if ending == "failure" or (ending.startswith("main") and accelerator.is_main_process):
            accelerator.end_training()
    if ending == "main, then all meet":
        accelerator.wait_for_everyone()


def main(dir, how):
    if how == "checks":
        for check in CHECKS:
            accelerator = Accelerator(cpu=True)
            check(accelerator, accelerator.process_index, dir / check.__name__)
            (dir / f"{check.__name__}.passed").touch()
        short_run(dir / "main", "main")
    elif how == "failure":
        short_run(dir, "failure")
    else:
        accelerate.debug_launcher(short_run, (dir / "forked", "main, then all meet"))
        os.environ.update(WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", ACCELERATE_USE_CPU="true")
        launcher = accelerate.utils.PrepareForLaunch(short_run, "MULTI_CPU")
        torch.multiprocessing.spawn(launcher, (dir / "spawned", "nobody"), nprocs=2)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
