"""Writes stored/<major>.<minor>: a release's interface, a run and pickles. Run it once per release.

With the release checked out in CHECKOUT, and built there by tests/run.sh:

    export RANKMETER_BIN=CHECKOUT/build/test/bin PYTHONPATH=tests:CHECKOUT/build/test/python
    python -m end_to_end.compatibility.record_release CHECKOUT

The tests find the new folder by themselves. Its C++ names go in a new folder beside cpp-1.0.
"""

import argparse
import math
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import rankmeter
from end_to_end.compatibility import interface, samples
from python.wandb_files import environment
from sinks.trainer import BIN, Trainer

# Alerts and the names of event files hold the host's name, which must not be this machine's.
_HOST_NAME = """
#include <string.h>
int gethostname(char* name, size_t size) { return strncpy(name, "node0", size) ? 0 : -1; }
"""


def write_run(dir: Path, scratch: Path) -> None:
    """The story that test_stored_run.py tells."""
    with Trainer(dir, env={"SLOW_HOST": "node1"}, total_steps=20) as trainer:
        trainer.hparams({"lr": 4e-6, "layers": 12, "optimizer": "adamw", "amp": True})
        trainer("text", "note", 1, "*first* start")
        trainer.array("image", "sample", 1, np.zeros((2, 2), np.uint8))
        trainer.array("histogram", "weights", 1, np.array([-1.0, 0.5, 2.0]))
        for step in range(1, 9):
            trainer.report(step, {"loss": step, "grad": math.nan if step in (3, 8) else 0.5})
        trainer("scalar", "fid", 4, 31.5)
    send = [sys.executable, "-m", "rankmeter", "wandb", dir, "--project", "stored"]
    subprocess.run(send, env=environment(scratch), check=True)
    with Trainer(dir, total_steps=20, resume_step=6) as trainer:
        for step in range(7, 11):
            trainer.report(step, {"loss": 100 + step, "grad": 0.5})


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
        write_pickles(release / "pickles", release / "run")
    facts = sorted(interface.facts(checkout, BIN))
    (release / "interface.txt").write_text("".join(f"{fact}\n" for fact in facts))


if __name__ == "__main__":
    main()
