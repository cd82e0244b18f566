"""Two real processes."""

import os
import sys
from pathlib import Path

from launching import TORCHRUN, run


def test_a_parallel_job_passes_its_checks():
    job, path = Path(__file__).with_name("parallel_job.py"), os.pathsep.join(sys.path)
    output = run(TORCHRUN, job, RANKS_PER_NODE=2, PYTHONPATH=path)
    assert "rank 0 passed" in output and "rank 1 passed" in output
