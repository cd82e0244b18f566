"""Under mpiexec. The second argument is MPI's thread level, and the third says who finalises it."""

import sys

import mpi4py
import scenarios
from scenarios import DIR, logger

mpi4py.rc.thread_level = sys.argv[2]


def check_a_sub_communicator_has_its_own_primary(rank, dir):
    half = MPI.COMM_WORLD.Split(rank % 2, -rank)
    with logger(dir / str(rank % 2), group=half) as log:
        half.Free()
        assert (log.world_size, log.is_primary) == (2, rank >= 2)
        log.write("x", rank)
        assert log.flush(1).result()["x"].value == 1 + rank % 2
        log.write("x", float("nan") if rank < 2 else 0)
        (alert,) = log.flush(2).result().alerts
        assert (alert.rank, alert.global_rank) == (1, rank % 2)
    with logger(group=MPI.COMM_SELF) as log:
        log.write("x", rank)
        assert log.flush(1).result()["x"].value == rank


def check_the_trainers_traffic_stays_apart(rank, dir):
    stray = MPI.COMM_WORLD.irecv()
    with logger(every=1) as log:
        for step in range(1, 21):
            log.write("x", rank)
            flush = log.step(step)
            assert MPI.COMM_WORLD.allreduce(step) == 4 * step
        assert flush.result()["x"].value == 1.5
    MPI.COMM_WORLD.send("mine", rank)
    assert stray.wait() == "mine"


never_closed = logger(DIR / "never-closed")  # This imports mpi4py.MPI by itself.
from mpi4py import MPI  # noqa: E402

rank = never_closed.rank
checks = check_a_sub_communicator_has_its_own_primary, check_the_trainers_traffic_stays_apart
# Below that level a flush waits for the other ranks, which the last common check forbids.
common = scenarios.COMMON if sys.argv[2] == "multiple" else scenarios.COMMON[:-1]
scenarios.run(rank, *common, *checks)

scenarios.leave_a_window_open(never_closed)
if sys.argv[3] == "trainer":
    MPI.Finalize()
    never_closed.close()
