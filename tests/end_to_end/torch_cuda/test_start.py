import os
import re

import pytest
from end_to_end.torch_cuda.gpu import run_module


@pytest.mark.parametrize("when", ["at_the_first_cuda_write", "inside_a_capture", "at_a_timer"])
def test_a_logger_that_is_older_than_the_context_attaches(when):
    assert "rankmeter warning" not in run_module("starts", f"attaches_{when}")


@pytest.mark.emulator
def test_nvidias_own_runtime_on_a_driver_that_is_too_old_gives_one_warning():
    """This is the package as it ships. Only torch and the driver are on the emulator."""
    output = run_module(
        "starts", "old_driver", PYTHONPATH=f"{os.environ['RANKMETER_BUILD']}/python"
    )
    (warning,) = re.findall("rankmeter warning.*", output)
    assert re.search(
        r"Emulated GPU \(sm_80\).* for CUDA 11\.8.* runtime is CUDA 1.* Update", warning
    )


@pytest.mark.emulator
def test_a_card_without_code_gives_one_warning():
    (warning,) = re.findall("rankmeter warning.*", run_module("starts", "no_code"))
    assert "CUDAARCHS=80" in warning
