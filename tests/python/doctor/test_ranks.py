"""Several ranks. Those on GPUs, and torchrun, are in end_to_end/torch_cuda/test_doctor.py."""

import os
import re
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

from end_to_end.hosts.hosts import Hosts
from launching import reserved_port, run
from python.doctor.patient import command, examine, one_line

HOST = socket.gethostname()


def srun(*command, size, ranks, succeeds=True, **variables):
    """Starts those ranks with srun's variables. Each must end as `succeeds` says."""

    def task(rank):
        own = {"SLURM_PROCID": rank, "SLURM_LOCALID": rank % 2, "SLURM_STEP_NUM_TASKS": size}
        return one_line(run(*command, succeeds=succeeds, **own, **variables))

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(task, ranks))


def test_ranks_on_two_hosts_give_one_report_that_names_what_differs(tmp_path):
    complaint = "if rank > 1: import platform; platform.python_version = lambda: '3.99'"
    with Hosts(tmp_path) as hosts:
        output = one_line(hosts.mpirun(*command(tmp_path, complaint), ranks_per_host=2).wait())
    assert output.count("Versions") == 1
    assert re.search(r"found 4 ranks, through mpi4py on .* hosts node\[0-1\]: 2 ranks each", output)
    assert "ranks 2-3 (node1): 3.99" in output
    assert "values right, from host memory on 4 ranks" in output
    assert output.endswith("unless that is meant. 1 warning.")


def test_one_ranks_failure_is_told_by_the_primary_and_is_the_status_of_all(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('half installed')")
    complaint = """
if rank == 2: del sys.modules["torch"]
assert main(["doctor"]) == 1
sys.exit()
"""
    output = examine(tmp_path, complaint, ranks=3)
    assert f"FAILED On rank 2 ({HOST}): torch cannot be imported: ImportError: half" in output


def test_a_wrong_value_is_found(tmp_path):
    complaint = """
from rankmeter import Logger
write = Logger.write
if rank == 1: Logger.write = lambda log, name, values: write(log, name, [values[0]] * 2)
"""
    output = examine(tmp_path, complaint, ranks=2, succeeds=False)
    assert "host memory came out wrong: value is 1.25 and not 1.5, max is 1.5 and not 2.5" in output


def test_mpi_without_mpi4py_is_told_with_a_remedy(tmp_path):
    output = examine(tmp_path, "sys.modules['mpi4py'] = None", ranks=3, succeeds=False)
    assert "mpi4py is not installed. remedy Build mpi4py" in output
    assert output.count("FAILED") == 1


def test_an_mpi4py_of_another_mpi_is_named(tmp_path):
    """MPI does not understand these variables, and so starts alone, as another MPI would."""
    variables = {"MV2_COMM_WORLD_RANK": 0, "MV2_COMM_WORLD_SIZE": 2}
    output = examine(tmp_path, succeeds=False, **variables)
    assert re.search(r"mpi4py sees one rank, so its MPI \(.*MPI.*\) is not the launcher's", output)


def test_srun_without_an_address_is_told_once(tmp_path):
    assert "MASTER_ADDR" not in os.environ
    first, *others = srun(
        *command(tmp_path), "--timeout", 0.1, size=4, ranks=range(4), succeeds=False
    )
    assert "needs MASTER_ADDR and MASTER_PORT, and srun serves no MPI. remedy" in first
    assert others == ["", "", ""]


def test_a_host_that_alone_has_no_way_to_meet_says_so_itself(tmp_path):
    store = {"MASTER_ADDR": "localhost", "MASTER_PORT": 1}  # Without torch, nothing goes there.
    arguments = *command(tmp_path), "--timeout", 0.1
    first, second = srun(*arguments, size=4, ranks=[2, 3], succeeds=False, **store)
    assert first.startswith(f"FAILED On rank 2 ({HOST}): The ranks have no way to meet: torch")
    assert second == ""


def test_a_rank_that_never_comes_is_named():
    doctor = sys.executable, "-m", "rankmeter", "doctor", "--timeout", 3
    with reserved_port() as port:
        store = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
        (output,) = srun(*doctor, size=2, ranks=[0], succeeds=False, **store)
    assert "launcher Slurm, with 2 ranks" in output
    assert re.search("FAILED Not all ranks were found: .* rank 1 has not come. remedy", output)
    assert re.search(r"NCCL 2\.\d+\.\d+, \S+/nvidia/nccl/lib/libnccl", output), "it is torch's"
