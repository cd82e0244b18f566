"""Each meeting has a thread, so one that was given up may still run beside the next."""

import contextlib

import pytest
import torch.distributed as dist
from rankmeter._transport.meeting import GivenUp, Meeting, Session
from rankmeter._transport.store import peek


def interrupted(call, by):
    """`call`, after whose first use `by` runs, as if on another thread."""
    pending = [by]

    def wrapper(*arguments):
        result = call(*arguments)
        if pending:
            pending.pop()()
        return result

    return wrapper


class Store:
    """A real store whose methods can be replaced."""

    def __init__(self):
        self.real = dist.HashStore()

    def __getattr__(self, name):
        return getattr(self.real, name)


@pytest.mark.parametrize("overtaken_in", ["its look at given_up", "its tidying"])
def test_a_meeting_that_is_overtaken_neither_deletes_nor_strands_the_next_ones_keys(overtaken_in):
    session, store = Session(rank=0, size=1), Store()

    def epochs_with_keys():
        return [epoch for epoch in range(4) if peek(store, f"{session.name}/{epoch}/plan")]

    def overtake():
        slow.given_up.set()
        Meeting(session, 2).attend(store.real, None)

    Meeting(session, 0).attend(store, None)
    slow = Meeting(session, 1)
    if overtaken_in == "its tidying":
        store.delete_key = interrupted(store.delete_key, by=overtake)
    else:
        slow.given_up.is_set = interrupted(slow.given_up.is_set, by=overtake)
    with contextlib.suppress(GivenUp):
        slow.attend(store, None)
    assert epochs_with_keys() == [2]

    Meeting(session, 3).attend(store, None)
    assert epochs_with_keys() == [3]


def test_a_first_meeting_that_is_overtaken_leaves_the_name_that_the_next_has_offered():
    session, store = Session(rank=0, size=1), dist.HashStore()

    def overtake():
        slow.given_up.set()
        Meeting(session, 1).attend(store, None)

    slow = Meeting(session, 0)
    slow.given_up.is_set = interrupted(slow.given_up.is_set, by=overtake)
    with pytest.raises(GivenUp):
        slow.attend(store, None)
    assert session.name.encode() == store.get("offer").split()[0]
