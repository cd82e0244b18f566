"""Two real processes."""

from pathlib import Path

from launching import TORCHRUN, run


def test_a_parallel_job_passes_its_checks():
    output = run(TORCHRUN, Path(__file__).with_name("parallel_job.py"), RANKS_PER_NODE=2)
    assert "rank 0 passed" in output and "rank 1 passed" in output
