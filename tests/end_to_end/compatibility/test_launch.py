"""The flags, variables and defaults of launch/ in release 1.0, with stand-ins for the launchers."""

import os
import re
import subprocess

import pytest
from launching import ROOT

ECHO = 'echo "${0##*/} $* [${MASTER_ADDR-}:${MASTER_PORT-}]"'
STAND_INS = {
    **dict.fromkeys(("mpiexec", "torchrun", "srun", "cmake"), ECHO),
    "scontrol": "printf 'node1\\nnode2\\n'",
    "dpkg-query": "echo installed",
    "nvidia-smi": "exit 9",
}
SLURM = "SLURM_JOB_ID=123456 SLURM_JOB_NODELIST=n SLURM_JOB_NUM_NODES=2 SLURM_CPUS_PER_TASK=4"


@pytest.fixture
def launch(tmp_path):
    """Runs `[VARIABLE=value...] script [argument...]`, with no other variable set."""
    (tmp_path / "runs").mkdir()
    for name, body in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{ROOT / 'launch'}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    return lambda line: subprocess.check_output(
        ["env", *line.split()], env=env, cwd=tmp_path, text=True
    )


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        ("mpirun.sh x --y", [" -n 4 ", " x --y [localhost:29500]"]),
        ("RANKS_PER_NODE=3 MASTER_PORT=7 mpirun.sh x", [" -n 3 ", "[localhost:7]"]),
        ("CUDA_VISIBLE_DEVICES=0,2 mpirun.sh x", [" -n 2 "]),
        ("HOSTS=a,b mpirun.sh x", [" -n 8 ", " a:4,b:4 ", " MASTER_ADDR=a ", "PORT=29500 "]),
        ("torchrun.sh x.py --y", ["-per-node 4 ", "-restarts 0 ", " --standalone ", " x.py --y "]),
        ("RANKS_PER_NODE=3 RESTARTS=2 torchrun.sh x", ["-node 3 ", "-restarts 2 ", "--no-python "]),
        ("NODES=2 MASTER_ADDR=a torchrun.sh x", ["--nnodes 2 ", "-id 0 ", "-endpoint a:29500 "]),
        ("NODES=2 MASTER_ADDR=a MASTER_PORT=7 JOB_ID=j torchrun.sh x", ["-id j ", "point a:7 "]),
        (f"{SLURM} slurm.sbatch x --y", [" x --y [node1:23456]"]),
        (f"{SLURM} MASTER_PORT=7 slurm.sbatch x", ["[node1:7]"]),
        (
            f"{SLURM} slurm-torchrun.sbatch x.py --y",
            ["-per-node gpu ", "-restarts 0 ", "-endpoint node1:23456 ", " x.py --y "],
        ),
        (
            f"{SLURM} RANKS_PER_NODE=3 RESTARTS=2 MASTER_PORT=7 slurm-torchrun.sbatch x",
            ["-per-node 3 ", "-restarts 2 ", "-endpoint node1:7 ", "--no-python "],
        ),
        ("demo.sh", [" -n 4 ", "/demo --dir runs/demo-"]),
        ("demo.sh --dir=a", ["/demo --dir a "]),
        (
            "demo.sh --dir a --nan-at 7:1 --steps 9 --every 3 --data b",
            ["/demo --dir a --nan-at 7:1 --steps 9 --every 3 --data b "],
        ),
        ("demo.sh -h", ["Usage: "]),
        ("demo.sh --help", ["--dir ", "--nan-at ", "--steps ", "--every ", "--data "]),
    ],
)
def test_a_script_takes_what_it_did(launch, line, parts):
    output = launch(line)
    assert [part for part in parts if part not in output] == [], output


@pytest.mark.parametrize(
    ("script", "tasks", "cpus"), [("slurm.sbatch", 4, 4), ("slurm-torchrun.sbatch", 1, 16)]
)
def test_a_slurm_job_asks_for_what_it_did(script, tasks, cpus):
    asked = re.findall(r"^#SBATCH --(\S+)", (ROOT / "launch" / script).read_text(), re.MULTILINE)
    released = {"nodes=1", f"ntasks-per-node={tasks}", "gpus-per-node=4", f"cpus-per-task={cpus}"}
    assert released <= set(asked)
