"""The contract on mpi4py, under mpiexec."""

import os

import rankmeter
from link_contract import abandon, check_mailbox, check_restart, expect_sum
from mpi4py import MPI
from rankmeter._transport.mpi import MpiLink

world = MPI.COMM_WORLD
check_restart(MpiLink(world), world.Barrier)
check_mailbox(MpiLink(world), world.Barrier)

# A communicator that runs is trusted before any variable.
os.environ.update(RANK="0", WORLD_SIZE="1")
with rankmeter.Logger(console=False) as log:
    assert log.world_size == world.size

# MPI must end although mail and an all-reduce are on their way.
link = MpiLink(world)
expect_sum(link, 1)
mailbox = link.open_mailbox()
if link.rank == 0:
    mailbox.announce(b"unread")
else:
    mailbox.post(bytes(1 << 20))
    link.restart(1)
    abandon(link, 50_000)
link.abandon()
mailbox.close()
