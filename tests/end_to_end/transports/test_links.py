"""The Python links, in real processes."""

import sys
from pathlib import Path

from launching import MPIRUN, reserved_port, run

HERE = Path(__file__).parent


def test_mpi4py_restarts_and_has_a_mailbox():
    run(MPIRUN, sys.executable, HERE / "mpi_job.py", RANKS_PER_NODE=10)  # A tree of two levels.


def test_ranks_from_torch_restart_and_have_a_mailbox():
    with reserved_port() as port:
        run(sys.executable, HERE / "tcp_job.py", port)
