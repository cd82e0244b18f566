"""Several ranks. Those on GPUs, and torchrun, are in end_to_end/torch_cuda/test_doctor.py."""

import os
import re
import socket
from concurrent.futures import ThreadPoolExecutor

from end_to_end.hosts.hosts import Hosts
from launching import MPIRUN, reserved_port, run
from python.doctor.patient import command, examine, one_line

HOST = socket.gethostname()
NO_WAIT = "record._LINGER_SECONDS = 0\n"
WITH_TORCH = "del sys.modules['torch'], sys.modules['numpy']\n"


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
assert main(["doctor", "--timeout", "600"]) == 1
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


def test_a_rank_that_alone_lacks_mpi4py_says_so_itself(tmp_path):
    """The others wait in MPI's start, and never learn why."""
    complaint = f"if rank == 2: sys.modules['mpi4py'] = None; {NO_WAIT}"
    output = run(MPIRUN, *command(tmp_path, complaint), succeeds=False, RANKS_PER_NODE=3)
    assert re.search(r"FAILED On rank 2 .* mpi4py is not installed\. remedy", one_line(output))


def test_the_remedy_for_a_shell_inside_a_job_works(tmp_path):
    script = '"$@"; RANK=0 WORLD_SIZE=1 "$@"; exit'
    (output,) = srun("sh", "-c", script, "sh", *command(tmp_path), size=4, ranks=[0])
    assert re.search("FAILED .* RANK=0 WORLD_SIZE=1 rankmeter doctor .* All is well.$", output)


def test_an_mpi4py_of_another_mpi_is_named(tmp_path):
    """MPI does not understand these variables, and so starts alone, as another MPI would."""
    variables = {"MV2_COMM_WORLD_RANK": 0, "MV2_COMM_WORLD_SIZE": 2}
    output = examine(tmp_path, succeeds=False, **variables)
    assert re.search(r"mpi4py sees one rank, so its MPI \(.*MPI.*\) is not the launcher's", output)


def test_srun_without_an_address_is_told_once(tmp_path):
    assert "MASTER_ADDR" not in os.environ
    first, *others = srun(*command(tmp_path, NO_WAIT), size=4, ranks=range(4), succeeds=False)
    assert "needs MASTER_ADDR and MASTER_PORT, and srun serves no MPI. remedy" in first
    assert others == ["", "", ""]


def test_a_host_that_alone_has_no_way_to_meet_says_so_itself(tmp_path):
    with reserved_port() as port:
        store = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
        patient = command(tmp_path, NO_WAIT)
        first, second = srun(*patient, size=4, ranks=[2, 3], succeeds=False, **store)
    assert first.startswith(f"FAILED On rank 2 ({HOST}): The ranks have no way to meet: torch")
    assert second == ""


def test_a_rank_with_a_log_of_its_own_tells_there_that_the_primary_is_out_of_reach(tmp_path):
    patient = *command(tmp_path, WITH_TORCH + NO_WAIT), "--timeout", 0.1
    with reserved_port() as port:
        store = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
        output = one_line(run(*patient, succeeds=False, RANK=2, WORLD_SIZE=4, **store))
    assert output.startswith(f"FAILED On rank 2 ({HOST}): torch.distributed does not start")
    assert output.endswith("raise --timeout.")


def test_a_rank_that_never_comes_is_named(tmp_path):
    doctor = *command(tmp_path, WITH_TORCH), "--timeout", 3
    with reserved_port() as port:
        store = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
        (output,) = srun(*doctor, size=2, ranks=[0], succeeds=False, **store)
    assert "launcher Slurm, with 2 ranks" in output
    assert re.search("FAILED Not all ranks were found: .* rank 1 has not come. remedy", output)
    assert re.search(r"NCCL 2\.\d+\.\d+, \S+/nvidia/nccl/lib/libnccl", output), "it is torch's"
