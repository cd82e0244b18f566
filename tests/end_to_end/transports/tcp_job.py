"""The contract on sockets and the store. It forks its ranks, so that torch is imported once."""

import multiprocessing
import os
import signal
import sys
import time

import pytest
import torch.distributed as dist
from link_contract import abandon, check_mailbox, check_restart, doubles, expect_sum, until
from rankmeter import _core
from rankmeter._transport import tcp
from torch.testing._internal.distributed import fake_pg  # noqa: F401  Registers the back end.

SIZE = 6  # A tree of two levels.
PORT = int(sys.argv[1])
barrier = multiprocessing.Barrier(SIZE, timeout=120).wait


def new_link(timeout=120):
    return tcp.TcpLink(tuple(range(SIZE)), rank, timeout)


def held():
    return len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd")), store.num_keys()


def check_outages_leave_no_thread_socket_or_key():
    link = new_link()
    expect_sum(link, 1)
    barrier()
    before = held()
    barrier()
    check_restart(link, barrier)
    until(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))
    barrier()
    link.close()


def check_an_all_reduce_outlasts_the_timeout():
    link = new_link(timeout=1)
    link.restart(1)  # Only the first epoch's meeting has a deadline.
    expect_sum(link, 1)
    time.sleep(2.5 * (rank == 1))
    expect_sum(link, 2)
    barrier()
    link.close()


def check_a_missing_rank_is_named():
    link = new_link(timeout=2)
    if rank == 0:
        link.start(doubles(1), doubles(1))
        assert not link.poll()
        # On a busy machine its thread may need longer than the timeout to get this far.
        until(lambda: link._connection.obstacle == "rank 1 has not come")
        with pytest.raises(RuntimeError, match="rank 1 has not come"):
            until(link.poll)
    link.abandon()


def check_ranks_meet_whatever_an_earlier_start_left():
    for present in range(SIZE), [0, 2], [1, 2], range(SIZE):
        tcp._links_made.clear()  # As in a new process.
        link = new_link()
        if len(present) == SIZE:
            expect_sum(link, 1)
        elif rank in present:
            abandon(link)
        barrier()
        link.abandon()
        for connection in link._given_up:  # As when its process has ended.
            until(connection.ended.is_set)
        barrier()


def check_no_call_blocks_while_the_store_is_stopped():
    link = new_link()
    expect_sum(link, 1)
    barrier()
    if rank == 0:
        os.kill(server, signal.SIGSTOP)
    barrier()
    link.restart(1)
    abandon(link)
    time.sleep(0.1)
    link.restart(2)
    barrier()
    if rank == 0:
        os.kill(server, signal.SIGCONT)
    expect_sum(link, 2)
    barrier()
    link.close()


def call_the_store_for_ever():
    while True:
        store.check(["absent"])


def fork_ranks():
    """Returns the rank in each child. The parent serves the store, and exits as they do."""
    children = []
    for rank in range(SIZE):
        children.append(os.fork())
        if children[-1] == 0:
            return rank
    _serving = dist.TCPStore("127.0.0.1", PORT, is_master=True, wait_for_workers=False)
    while children:
        child, status = os.wait()
        children.remove(child)
        if status != 0:
            for other in children:
                os.kill(other, signal.SIGKILL)
            sys.exit(f"a rank ended with status {status}")
    sys.exit()


server = os.getpid()
rank = fork_ranks()
store = dist.TCPStore("127.0.0.1", PORT)
dist.init_process_group("fake", store=store, rank=rank, world_size=SIZE)
check_outages_leave_no_thread_socket_or_key()
check_mailbox(new_link(), barrier)
check_an_all_reduce_outlasts_the_timeout()
check_a_missing_rank_is_named()
check_no_call_blocks_while_the_store_is_stopped()
check_ranks_meet_whatever_an_earlier_start_left()

# The process must end although an all-reduce, a meeting and a call to the store are unfinished.
_core._start_thread(call_the_store_for_ever)
reducing, meeting = new_link(), new_link()
expect_sum(reducing, 1)
barrier()
if rank > 0:
    abandon(reducing)
    abandon(meeting)
barrier()
