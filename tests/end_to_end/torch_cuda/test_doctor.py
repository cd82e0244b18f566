"""`rankmeter doctor` on the emulator. But for the first test, torch is left out."""

import os
import re
import sys

import pytest
from launching import TORCHRUN, run
from python.doctor.patient import examine, one_line

pytestmark = pytest.mark.emulator

EMULATOR = "import ctypes; emulator = ctypes.CDLL(None)\n"
NO_KERNEL_IMAGE, LAUNCH_FAILURE = 209, 719
NCCL_MISSING, NCCL_WRONG = 1, 4
RIGHT = "values right, from host memory on 2 ranks and from device memory on 2 ranks"


def test_under_torchrun_each_rank_takes_its_card_and_nccl_is_chosen():
    doctor = sys.executable, "-m", "rankmeter", "doctor", "--timeout", 600
    output = one_line(run(TORCHRUN, *doctor, RANKS_PER_NODE=2))
    assert "cards 4 x Emulated GPU (sm_80) NCCL 2." in output
    assert "launcher torchrun, with 2 ranks" in output
    assert "found 2 ranks, through torch.distributed" in output
    assert "transport nccl, because each rank has a card of its own" in output
    assert RIGHT in output
    assert output.count("All is well.") == 1


def test_a_driver_without_cards_is_no_failure(tmp_path):
    assert "cards none visible" in examine(tmp_path, RANKMETER_EMULATOR_DEVICES=0)


def test_ranks_that_share_a_card_are_named(tmp_path):
    output = examine(tmp_path, ranks=2, RANKMETER_EMULATOR_DEVICES=1)
    assert f"transport host, because ranks 0 and 1 share a GPU {RIGHT}" in output
    assert "WARNING Ranks share 1 card: ranks 0-1" in output


def test_nccl_that_one_rank_lacks_is_the_reason_for_the_host(tmp_path):
    complaint = f"if rank: emulator.emulator_set_nccl_fault({NCCL_MISSING})"
    output = examine(tmp_path, EMULATOR + complaint, ranks=2)
    assert "transport host, because on rank 1, NCCL (libnccl.so.2) could not be loaded" in output
    assert RIGHT in output
    assert output.endswith("2 warnings.")


def test_the_values_that_are_checked_have_gone_through_nccl(tmp_path):
    """It passes the logger's start-up check, and goes wrong in the last flush."""
    complaint = f"""
from rankmeter import Logger
from rankmeter._cli.doctor.flush import STEPS
def flush(log, step, flush=Logger.flush):
    emulator.emulator_set_nccl_fault({NCCL_WRONG} * (step == STEPS[-1]))
    return flush(log, step)
Logger.flush = flush
"""
    output = examine(tmp_path, EMULATOR + complaint, ranks=2, succeeds=False)
    assert "transport nccl" in output and "values FAILED" in output


def test_a_driver_that_is_too_old_fails_with_a_remedy(tmp_path):
    """This is the package as it ships, with NVIDIA's runtime. Only the driver is emulated."""
    complaint = EMULATOR + "emulator.emulator_set_driver_version(11080)"
    package = f"{os.environ['RANKMETER_BUILD']}/python"
    output = examine(tmp_path, complaint, succeeds=False, PYTHONPATH=package)
    assert "driver for CUDA 11.8" in output
    assert "values right, from host memory on 1 rank files" in output
    assert re.search("FAILED rankmeter cannot use CUDA .* too old.* Update the driver", output)


@pytest.mark.parametrize(
    ("error", "text"),
    [(NO_KERNEL_IMAGE, "CUDAARCHS=80"), (LAUNCH_FAILURE, "remedy See with nvidia-smi")],
)
def test_a_rank_whose_card_is_of_no_use_is_named(tmp_path, error, text):
    complaint = f"if rank: emulator.emulator_set_launch_error({error})"
    output = examine(tmp_path, EMULATOR + complaint, ranks=2, succeeds=False)
    assert "transport host, because rank 1 has no usable card" in output
    assert "from device memory on 1 rank" in output
    assert re.search(f"FAILED On rank 1 .*CUDA device 1.*{text}", output)
