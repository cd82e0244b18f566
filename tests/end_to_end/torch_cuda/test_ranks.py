"""Jobs under torchrun. The checks of each rank are in jobs.py."""

import pytest
import rankmeter
from end_to_end.torch_cuda.gpu import run_module


def test_a_ddp_loop_on_four_ranks_logs_their_weighted_mean(tmp_path):
    assert "lost contact" not in run_module("jobs", "ddp", tmp_path, ranks=4)
    assert [alert["step"] for alert in rankmeter.read(tmp_path).alerts] == [13]


def test_the_address_of_an_nccl_communicator_is_enough(tmp_path):
    assert "rankmeter warning" not in run_module("jobs", "nccl_alone", tmp_path, ranks=2)
    assert rankmeter.read(tmp_path).closed


def test_set_device_is_enough_for_nccl(tmp_path):
    assert "rankmeter warning" not in run_module("jobs", "set_device_alone", tmp_path, ranks=2)


@pytest.mark.emulator
def test_a_device_without_a_context_is_taken_only_if_each_rank_then_has_its_own(tmp_path):
    assert "rankmeter warning" not in run_module("jobs", "without_contexts", tmp_path, ranks=2)


@pytest.mark.parametrize(
    "case",
    ["stalled_rank", pytest.param("stalled_rank_and_a_held_gil", marks=pytest.mark.emulator)],
)
def test_a_stalled_rank_ends_in_an_abort_that_frees_a_full_queue(case, tmp_path):
    output = run_module("jobs", case, tmp_path, ranks=2)
    assert "lost contact" in output
    assert "did not answer within the timeout" in output
