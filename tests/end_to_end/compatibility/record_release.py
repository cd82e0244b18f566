"""Writes stored/<major>.<minor>: a release's interface, runs and pickles. Run it once per release.

With the release checked out in CHECKOUT, and built there by tests/run.sh:

    export RANKMETER_BIN=CHECKOUT/build/test/bin PYTHONPATH=tests:CHECKOUT/build/test/python
    python -m end_to_end.compatibility.record_release CHECKOUT

The tests find the new folder by themselves. Its C++ names go in a new folder beside cpp-1.0.
"""

import argparse
import contextlib
import math
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import rankmeter
import rankmeter.torch
import torch
from end_to_end.compatibility import interface, samples
from python.wandb_files import environment
from sinks.trainer import BIN, Trainer, eventually

# Alerts and the names of event files hold the host's name, which must not be this machine's.
_HOST_NAME = """
#include <string.h>
int gethostname(char* name, size_t size) { return strncpy(name, "node0", size) ? 0 : -1; }
"""

_NFS_WITHOUT_LOCKS = 3  # As in tests/sinks/mounts.hpp.


def write_run(dir: Path, scratch: Path) -> None:
    """The story that test_stored_run.py tells."""
    with Trainer(dir, env={"SLOW_HOST": "node1"}, total_steps=20) as trainer:
        trainer.hparams({"lr": 4e-6, "layers": 12, "optimizer": "adamw", "amp": True})
        trainer("text", "note", 1, "*first* start")
        trainer.array("image", "sample", 1, np.zeros((2, 2), np.uint8))
        trainer.array("histogram", "weights", 1, np.array([-1.0, 0.5, 2.0]))
        for step in range(1, 9):
            trainer.report(step, {"loss": step, "grad": math.nan if step in (3, 8) else 0.5})
            if step == 4:  # Were it logged after step 6, the resume would hide it.
                trainer("scalar", "fid", 4, 31.5)
    send = [sys.executable, "-m", "rankmeter", "wandb", dir, "--project", "stored"]
    subprocess.run(send, env=environment(scratch), check=True)
    with Trainer(dir, total_steps=20, resume_step=6) as trainer:
        for step in range(7, 11):
            trainer.report(step, {"loss": 100 + step, "grad": 0.5})


def write_watched_run(dir: Path) -> None:
    """A watched model and the statistics of 1.1, with a spike at step 20 and a NaN at step 22."""
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 1))
    memory = rankmeter.GpuMemory(used_bytes=2**30)
    options = {"every": 4, "console": False, "device": "cpu", "peak_flops": 1e12}
    with rankmeter.Logger(dir, gpu_memory=lambda: memory, **options) as log:
        watcher = rankmeter.torch.watch(log, model)
        loss = log.meter("loss", spike=6)
        meters = [log.meter(kind, kind) for kind in ("rms", "std", "norm", "rate")]
        log.derive("twice", lambda report: 2 * report["std"].value)
        log.progress(flops=1e6)
        log.scalar("by_tokens", 0, 500)
        for step in range(1, 29):
            log.note(f"shard {step}")
            model[1].bias.data.fill_(math.nan if step == 22 else 0)
            model.zero_grad()
            model(torch.ones(1, 2)).sum().backward()
            watcher.gradients()
            loss.write(9 if step == 20 else 2 + step % 2 / 8)
            for meter in meters:
                meter.write([3, 4])
            log.write_each("load", [step, 0])
            log.step(step)
            if step in (10, 28):
                log.scalar("by_tokens", step, 1000 * step)
                log.histogram("experts", [0, 1, 1], 1000 * step, bins=range(3))


def write_run_in_parts(dir: Path) -> None:
    """A job is killed in the window of a NaN at step 5, and its resume cannot append."""
    with contextlib.suppress(InterruptedError), Trainer(dir, every=2) as trainer:
        trainer.train(1, 4)
        trainer("write", "grad", math.nan)
        eventually(lambda: (dir / "metrics.jsonl").exists() and _has_step_4_and_an_alert(dir))
        raise InterruptedError  # After an exception the trainer is killed.
    with Trainer(dir, resume_step=5, mount=_NFS_WITHOUT_LOCKS) as trainer:
        trainer.train(6, 7, offset=100)


def _has_step_4_and_an_alert(dir: Path) -> bool:
    run = rankmeter.read(dir)
    return run.step == 4 and bool(run.alerts)


def write_shared_run(dir: Path) -> None:
    """An evaluator resumes from step 2 beside its live trainer, which goes on to step 6."""
    with Trainer(dir) as trainer:
        trainer.train(1, 4)
        eventually(lambda: (dir / "metrics.jsonl").exists() and rankmeter.read(dir).step == 4)
        with Trainer(dir, resume_step=2) as evaluator:
            evaluator.report(3, {"val": 0.5})
        trainer.train(5, 6)


def write_handles(path: Path) -> None:
    """What a model may hold, and so a checkpoint of the whole model."""
    with rankmeter.Logger(console=False, device="cpu") as log, log.timer("data") as timer:
        meter = log.meter("loss", "rms", spike=6)
        meter.write(2)
        flush = log.flush(1)
        flush.result()
        watcher = rankmeter.torch.watch(log, torch.nn.Linear(1, 1))
        path.write_bytes(pickle.dumps((log, meter, timer, flush, watcher)))


def write_pickles(dir: Path, run: Path) -> None:
    dir.mkdir()
    contents = []
    for name, sample in sorted(samples.make(run).items()):
        (dir / f"{name}.pickle").write_bytes(pickle.dumps(sample))
        contents += samples.describe(sample, name)
    (dir / "contents.txt").write_text("".join(f"{line}\n" for line in contents))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkout", type=Path, help="the release's source")
    checkout = parser.parse_args().checkout.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        if not os.environ.get("LD_PRELOAD", "").endswith("/host_name.so"):
            library = f"{scratch}/host_name.so"
            compile = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
            subprocess.run(compile, input=_HOST_NAME, text=True, check=True)
            again = [sys.executable, *sys.orig_argv[1:]]
            sys.exit(subprocess.call(again, env=os.environ | {"LD_PRELOAD": library}))
        release = samples.STORED / rankmeter.__version__.rpartition(".")[0]
        release.mkdir()  # What a release stored is never written again.
        write_run(release / "run", Path(scratch))
        write_watched_run(release / "watched")
        write_run_in_parts(release / "in-parts")
        write_shared_run(release / "shared")
        write_pickles(release / "pickles", release / "run")
        write_handles(release / "handles.pickle")
    facts = sorted(interface.facts(checkout, BIN))
    (release / "interface.txt").write_text("".join(f"{fact}\n" for fact in facts))


if __name__ == "__main__":
    main()
