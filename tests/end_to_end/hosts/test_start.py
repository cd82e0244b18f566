"""Jobs start on hosts whose names resolve to 127.0.1.1, with no interface named."""

import re
import signal
import sys
from pathlib import Path

import pytest
import rankmeter
from end_to_end.hosts.hosts import Hosts
from launching import BIN

HERE = Path(__file__).parent
INHERITED = {"RANK": 0, "WORLD_SIZE": 1}


def value(dir):
    """Of a run that one primary has written."""
    assert len(list(dir.glob("*tfevents*"))) == 1
    return rankmeter.read(dir).series("x")[1]


@pytest.fixture(scope="module")
def under_torchrun(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torchrun")
    with Hosts(folder) as hosts:
        return folder, hosts.torchrun(HERE / "torch_start.py").wait()


@pytest.fixture(scope="module")
def under_mpirun(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mpirun")
    # The shell stays between the launcher and the rank.
    line = '"$@" "$OMPI_COMM_WORLD_RANK" && true'
    with Hosts(folder) as hosts:
        command = "sh", "-c", line, "sh", sys.executable, HERE / "mpi_start.py"
        hosts.mpirun(*command, **INHERITED).wait()
    return folder


@pytest.mark.parametrize("run", ["by-default", "on-eth0", "without-a-name", "over-a-file"])
def test_ranks_connect_wherever_they_reach_the_store(under_torchrun, run):
    assert value(under_torchrun[0] / run) == 0.5


def test_a_failure_to_connect_names_the_rank_and_the_address(under_torchrun):
    _, output = under_torchrun
    door = r"rank 0 \(node0\) at 127.0.0.1 port \d+"
    assert re.search(rf"rank 1 \(node1\) cannot connect to {door}: .*refused", output), output
    assert re.search(f"rank 1 has not connected to {door}", output), output


def test_a_logger_that_only_rank_0_makes_names_who_is_missing(under_torchrun):
    assert "rank 1 has not come" in under_torchrun[1]


def test_inherited_variables_of_one_rank_do_not_split_an_mpi_job(under_mpirun):
    assert value(under_mpirun / "run") == 0.5


def test_a_ranks_subprocess_is_told_of_group_self_which_works(under_torchrun, under_mpirun):
    assert value(under_torchrun[0] / "child") == 7
    for child in "early-child-0", "child", "fork":
        assert value(under_mpirun / child) == 7


def test_a_cpp_job_finds_its_ranks_over_the_store_despite_inherited_variables(tmp_path):
    case = "--gtest_filter=Launched.TwoLoggersInTurnFindFourRanks"
    with Hosts(tmp_path) as hosts:
        job = hosts.mpirun(BIN / "torch_test", case, ranks_per_host=2, **INHERITED)
        assert job.wait().count("1 test.") == 4


def test_hosts_can_be_cut_off_and_restored_and_leave_no_process(tmp_path):
    def answers(host):
        knock = f"timeout 2 bash -c ': </dev/tcp/{host}/9' 2>&1 | grep -q refused && echo answers"
        return "answers" in hosts.start(1, "sh", "-c", knock).wait(succeeds=None)

    with Hosts(tmp_path, count=3) as hosts:
        hosts.cut(2)
        assert (answers("node0"), answers("node2")) == (True, False)
        hosts.restore(2)
        while not answers("node2"):
            pass
        stopped = hosts.start(2, "sh", "-c", "echo $$; exec sleep infinity")
        while not stopped.output():
            pass
        hosts.signal(stopped.output(), signal.SIGSTOP)
        assert stopped.running()
    assert not stopped.running()
