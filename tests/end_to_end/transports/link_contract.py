"""What every link must do, as tests/support/communicator_contract.hpp says for C++."""

import array
import contextlib
import time


def until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.001)
    return result


def doubles(*values):
    return bytearray(array.array("d", values))


def expect_sum(link, value, length=1):
    sums, maxima = doubles(value) * length, doubles(link.rank)
    link.start(sums, maxima)
    until(link.poll)
    assert (sums, maxima) == (doubles(value * link.size) * length, doubles(link.size - 1))


def abandon(link, length=1):
    """Starts an all-reduce that some rank never joins, and gives it up."""
    link.start(doubles(-1) * length, doubles(1e9))
    with contextlib.suppress(RuntimeError):  # A peer gave up first.
        for _ in range(5):
            assert not link.poll()
            time.sleep(0.002)


def check_restart(link, barrier, first_epoch=0):
    """Each rank in turn misses an all-reduce, and then a whole epoch. Returns the last epoch."""
    epoch = first_epoch
    expect_sum(link, 1)
    for turn in range(2 * link.size):
        barrier()  # A restart may fail an all-reduce that another rank is about to end.
        length = 50_000 if turn % 3 == 0 else 1
        if link.rank != turn // 2:
            abandon(link, length)
            if turn % 2:
                link.restart(epoch + 1)
                abandon(link, length)
        epoch += 2
        link.restart(epoch)
        expect_sum(link, turn, length)
        expect_sum(link, turn + 0.5)
    barrier()
    return epoch


def check_mailbox(link, barrier):
    """Mail passes while an all-reduce hangs, and after the link has closed."""
    expect_sum(link, 1)
    mailbox = link.open_mailbox()
    assert mailbox.collect() == [] if link.rank == 0 else mailbox.read_bulletin() is None
    barrier()
    if link.rank != link.size - 1:
        abandon(link)
    _exchange(link, mailbox, barrier, 1)
    link.restart(1)
    expect_sum(link, 2)
    barrier()
    link.close()
    _exchange(link, mailbox, barrier, 2)
    mailbox.close()


def _exchange(link, mailbox, barrier, turn):
    def letter(rank):
        return bytes([0, 255, rank, turn]).ljust(4 << 20 if rank == turn else 0, b"x")

    def collect_all(expected):
        letters = []
        until(lambda: letters.extend(mailbox.collect()) or len(letters) >= len(expected))
        assert sorted(letters) == expected

    bulletin = bytes([0, 255, turn])
    if link.rank == 0:
        for _ in range(50):
            mailbox.announce(b"replaced")
        barrier()
        collect_all([letter(rank) for rank in range(1, link.size)])
        mailbox.announce(bulletin)
        collect_all([b"read"] * (link.size - 1))
    else:
        mailbox.post(letter(link.rank))
        assert not mailbox.collected()
        barrier()
        until(mailbox.collected)
        until(lambda: mailbox.read_bulletin() == bulletin)
        mailbox.post(b"read")
        until(mailbox.collected)
    barrier()
