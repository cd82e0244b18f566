"""The launch scripts. torchrun and Open MPI are real, on this node; Slurm is a stand-in."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from launching import MPIRUN, ROOT, TORCHRUN, reserved_port, run

SLURM_JOB = {
    "SLURM_JOB_ID": 123456,
    "SLURM_JOB_NODELIST": "node[1-2]",
    "SLURM_JOB_NUM_NODES": 2,
    "SLURM_CPUS_PER_TASK": 4,
}


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_mpirun_starts_the_ranks_on_a_named_host_and_tells_them_of_rank_0(tmp_path):
    program = ["sh", "-c", 'touch "$OMPI_COMM_WORLD_RANK $MASTER_ADDR $0"', "an argument"]
    run(MPIRUN, *program, cwd=tmp_path, HOSTS="localhost", RANKS_PER_NODE=3)
    assert names(tmp_path) == [f"{rank} localhost an argument" for rank in range(3)]


def test_mpirun_starts_one_rank_for_each_visible_gpu_on_each_host(fakes):
    fakes.add("mpiexec")
    fakes.add("nvidia-smi", "printf 'GPU 0\\nGPU 1\\nGPU 2\\n'")
    run(
        "env",
        "-u",
        "CUDA_VISIBLE_DEVICES",
        MPIRUN,
        "x",
        PATH=fakes.path,
        RANKS_PER_NODE="",
        HOSTS="a,b",
    )
    for visible in ("0,2", ""):
        run(MPIRUN, "x", PATH=fakes.path, RANKS_PER_NODE="", CUDA_VISIBLE_DEVICES=visible)
    all_gpus, two, none = fakes.calls("mpiexec")
    assert "-n 6 --host a:3,b:3 " in all_gpus
    assert two.endswith("-n 2 x")
    assert none.endswith("-n 4 x")


def test_torchrun_joins_two_nodes_into_one_job(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "train.py").write_text(
        "import os, sys\n"
        "open('out/{RANK} of {WORLD_SIZE} '.format(**os.environ) + sys.argv[1], 'w').close()\n"
    )
    with reserved_port() as port, ThreadPoolExecutor() as nodes:
        job = {"NODES": 2, "RANKS_PER_NODE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
        # The node that serves the rendezvous may leave while the other says its goodbyes, so the
        # files are the verdict, and not the agents' status.
        command = ["sh", "-c", '"$0" train.py --n || true', TORCHRUN]
        started = [
            nodes.submit(run, *command, cwd=tmp_path, PET_LOCAL_ADDR="127.0.0.1", **job)
            for _ in range(2)
        ]
        output = "".join(node.result() for node in started)
    assert names(tmp_path / "out") == [f"{rank} of 4 --n" for rank in range(4)], output


@pytest.fixture
def slurm(fakes):
    fakes.add("scontrol", "printf 'node1\\nnode2\\n'")
    fakes.add("srun", 'echo "$MASTER_ADDR:$MASTER_PORT"')
    return fakes


def test_slurm_tells_its_tasks_where_rank_0_is(slurm):
    output = run(ROOT / "launch/slurm.sbatch", "./trainer", "-x", PATH=slurm.path, **SLURM_JOB)
    assert output == "node1:23456\n"
    assert slurm.calls("srun")[0].endswith(" ./trainer -x")


def test_slurm_starts_a_torchrun_on_each_node(slurm):
    run(ROOT / "launch/slurm-torchrun.sbatch", "./trainer", PATH=slurm.path, **SLURM_JOB)
    [call] = slurm.calls("srun")
    assert "torchrun --nnodes 2 --nproc-per-node 4 " in call
    assert call.endswith("--rdzv-endpoint node1:23456 --no-python -- ./trainer")
