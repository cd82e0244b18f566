"""Under mpirun, with one rank on each of two hosts. The logger starts MPI."""

import multiprocessing
import subprocess
import sys

import child
import rankmeter

subprocess.run([sys.executable, child.__file__, f"early-child-{sys.argv[1]}"], check=True)

with rankmeter.Logger("run", console=False) as log:
    log.write("x", log.rank)
    assert log.flush(1).result()["x"].value == 0.5
    if log.rank == 1:
        subprocess.run([sys.executable, child.__file__, "child"], check=True)
        forked = multiprocessing.get_context("fork").Process(target=child.log_alone, args=["fork"])
        forked.start()
        forked.join()
        assert forked.exitcode == 0
