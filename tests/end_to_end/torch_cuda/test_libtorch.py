"""Starts libtorch_test.cpp."""

import pytest
import readers
import trainers
from launching import BIN, TORCHRUN, run

PROGRAM = BIN / "libtorch_cuda_test", "--gtest_color=no"


@pytest.mark.parametrize("order", ["lazy", "others_first"])
def test_cuda_tensors_in_one_process(order):
    output = run(*PROGRAM, "--gtest_filter=Tensors.*", RANKMETER_EMULATOR_ORDER=order)
    assert "PASSED  ] 11 tests" in output


def test_four_ranks_under_torchrun_reduce_through_nccl(tmp_path):
    run(TORCHRUN, *PROGRAM, "--gtest_filter=Launched.*", cwd=tmp_path)
    # Rank r writes step × r with the weight r + 1.
    assert readers.scalars(tmp_path / "run")["x"] == [(step, 2 * step) for step in range(1, 9)]
    assert trainers.alerts(tmp_path / "run") == [("bad", 7, 2)]
