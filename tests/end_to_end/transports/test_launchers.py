"""Which launcher a process believes, and when it starts MPI. A stand-in for mpi4py tells."""

import os
import sys

import pytest
import rankmeter
from launching import run

PROGRAM = """
import rankmeter
try:
    print("size", rankmeter.Logger().world_size)
except RuntimeError as error:
    print(error)
"""
SLURM = {"SLURM_PROCID": 1, "SLURM_STEP_NUM_TASKS": 4}
OPEN_MPI = {"OMPI_COMM_WORLD_RANK": 1, "OMPI_COMM_WORLD_SIZE": 4}
ONE_RANK = {"RANK": 0, "WORLD_SIZE": 1}


@pytest.fixture
def start(tmp_path):
    """Runs the program below one shell for each set of variables, the outermost first."""
    (tmp_path / "mpi4py").mkdir()
    (tmp_path / "mpi4py/__init__.py").write_text("print('MPI_Init'); raise ImportError")

    def start(*layers):
        command = []
        for layer in layers:
            settings = [f"{name}={value}" for name, value in layer.items()]
            command += ["env", *settings, "sh", "-c", '"$@"; exit', "sh"]
        path = f"{tmp_path}:{os.environ['PYTHONPATH']}"
        return run(*command, sys.executable, "-c", PROGRAM, PYTHONPATH=path)

    return start


@pytest.mark.parametrize(
    ("variables", "found"),
    [
        ({"MV2_COMM_WORLD_RANK": 1, "MV2_COMM_WORLD_SIZE": 4}, "MVAPICH started 4"),
        ({"JSM_NAMESPACE_RANK": 1, "JSM_NAMESPACE_SIZE": 4}, "jsrun started 4"),
        ({"FLUX_TASK_RANK": 1, "FLUX_JOB_SIZE": 4}, "Flux started 4"),
        ({"PMI_RANK": 1, "PMI_SIZE": 4}, "PMI started 4"),
        ({"PALS_RANKID": 0, "PALS_LOCAL_SIZE": 4}, "PALS started at least 4"),
        ({"PMI_ID": 5, "MPI_LOCALNRANKS": 4}, "Hydra started at least 6"),
        ({"PMIX_RANK": 2}, "PMIx started at least 3"),
        ({"PMIX_RANK": 0}, "size 1"),
        (SLURM | {"PMIX_RANK": 1}, "Slurm started 4"),
    ],
)
def test_mpi_is_started_under_its_launchers(start, variables, found):
    output = start(variables)
    assert "MPI_Init" in output and found in output


@pytest.mark.parametrize("variables", [SLURM, {"PMI_RANK": 1, "PMI_SIZE": 4, "PMI_FD": 99}])
def test_mpi_is_not_started_where_nothing_serves_it(start, variables):
    output = start(variables)
    assert "MPI_Init" not in output and 'group="self"' in output


@pytest.mark.parametrize(
    ("layers", "found"),
    [
        ([ONE_RANK, OPEN_MPI], "Open MPI started 4"),
        ([ONE_RANK | OPEN_MPI], "Open MPI started 4"),
        ([{"RANK": 1, "WORLD_SIZE": 2}, OPEN_MPI], "Open MPI started 4"),
        ([SLURM, {"RANK": 1, "WORLD_SIZE": 8}], "torchrun started 8"),
        ([OPEN_MPI, ONE_RANK], "size 1"),
        ([SLURM | ONE_RANK | {"TORCHELASTIC_RUN_ID": "a"}], "size 1"),
    ],
)
def test_the_innermost_launcher_counts(start, layers, found):
    assert found in start(*layers)


def test_an_mpi_that_starts_alone_does_not_make_each_rank_the_primary():
    program = f"from mpi4py import MPI\n{PROGRAM}"
    assert "torchrun started 4" in run(sys.executable, "-c", program, RANK=1, WORLD_SIZE=4)


def test_any_other_string_than_self_is_refused():
    with pytest.raises(TypeError, match="\"self\", not 'world'"):
        rankmeter.Logger(group="world")
