"""Four real processes. Each job makes many checks, since starting one takes far longer."""

import re
import sys
from pathlib import Path

import pytest
import rankmeter
from launching import MPIRUN, ROOT, TORCHRUN, run

JOBS = Path(__file__).with_name("jobs")


def unfinished(dir, *scripts):
    """The checks in those scripts that some rank has not passed."""
    sources = "".join((JOBS / script).read_text() for script in scripts)
    checks = re.findall(r"^def (check_\w+)", sources, re.MULTILINE)
    assert checks
    return [c for c in checks if not all((dir / f"{c}.{rank}").exists() for rank in range(4))]


def check_whole(dir):
    result = rankmeter.read(dir)
    assert (result.series("x"), result.closed) == ({1: 1.5, 2: 7}, True)


def test_a_job_under_torchrun_passes_its_checks_and_ends_cleanly_in_every_order(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=":")
    run(TORCHRUN, JOBS / "with_torch.py", tmp_path)
    assert unfinished(tmp_path, "scenarios.py", "with_torch.py") == []
    check_whole(tmp_path / "closed-late")
    check_whole(tmp_path / "never-closed")


@pytest.mark.parametrize(
    ("level", "finalised_by"),
    [("multiple", "exit"), ("multiple", "trainer"), ("single", "trainer")],
)
def test_a_job_under_mpiexec_passes_its_checks_and_ends_cleanly(tmp_path, level, finalised_by):
    run(MPIRUN, sys.executable, JOBS / "with_mpi4py.py", tmp_path, level, finalised_by)
    common = ["scenarios.py"] if level == "multiple" else []
    assert unfinished(tmp_path, *common, "with_mpi4py.py") == []
    check_whole(tmp_path / "never-closed")


@pytest.mark.parametrize(
    "launcher", [[TORCHRUN], [MPIRUN, sys.executable]], ids=["torchrun", "mpi"]
)
def test_a_job_logs_through_trouble_and_leaves_the_nan_that_ends_it(tmp_path, launcher):
    output = run(*launcher, JOBS / "with_trouble.py", tmp_path, succeeds=False)
    assert unfinished(tmp_path, "with_trouble.py") == [], output
    assert "rank 1 fails on its NaN" in output
    (alert,) = rankmeter.read(tmp_path / "last-words").alerts
    assert [alert[key] for key in ("meter", "step", "rank", "note")] == ["loss", 99, 1, "batch 99"]


def test_a_job_under_torchrun_survives_its_ranks_faults(tmp_path):
    output = run(TORCHRUN, JOBS / "with_faults.py", tmp_path, succeeds=False, RESTARTS=1)
    errors = [(tmp_path / f"errors.{rank}").read_text() for rank in range(4)]
    assert unfinished(tmp_path, "with_faults.py") == [], "\n".join([output, *errors])
    assert "MemoryError: rank 1 fails alone" in errors[1]
    assert "SIGABRT" not in output and "SIGSEGV" not in output, output
