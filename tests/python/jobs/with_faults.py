"""Under torchrun with one restart. The first start ends by a kill, the second by an exception."""

import os
import signal
import time
from pathlib import Path

import rankmeter
import scenarios
import torch.distributed as dist
from scenarios import DIR, announce, await_ranks, logger, until
from torch.testing._internal.distributed import fake_pg  # noqa: F401  Registers the back end.

SHORT = 10  # Seconds: a timeout that is meant to pass, yet lets a busy machine connect.
NEVER = 3600
rank = int(os.environ["RANK"])
restarted = os.environ["TORCHELASTIC_RESTART_COUNT"] != "0"
errors = DIR / f"errors.{rank}"


def train(log, steps):
    for step in steps:
        log.write("x", rank)
        flush = log.flush(step)
    return flush


def points(dir):
    return [(p["step"], p["value"], p["partial"]) for p in rankmeter.read(dir).points]


def check_a_slow_rank_holds_up_nobody_and_loses_nothing(rank, dir):
    with logger(dir) as log:
        if rank == 3:
            await_ranks(f"{dir.name}.trained", range(3))
        train(log, range(1, 31))
        announce(f"{dir.name}.trained", rank)
    assert points(dir) == [(step, 1.5, False) for step in range(1, 31)]


def check_a_rank_that_is_stopped_and_continued_loses_nothing(rank, dir):
    with logger(dir) as log:
        log.write("process", os.getpid() if rank == 2 else None)
        process = int(log.flush(1).result()["process"].value)
        if rank == 2:
            await_ranks(f"{dir.name}.ready", [0, 1, 3])
            os.kill(process, signal.SIGSTOP)
        announce(f"{dir.name}.ready", rank)
        flush = train(log, [2, 3])
        if rank == 0:
            until(lambda: "(stopped)" in Path(f"/proc/{process}/status").read_text())
            assert not flush.done()
            os.kill(process, signal.SIGCONT)
    assert points(dir)[1:] == [(2, 1.5, False), (3, 1.5, False)]


def check_a_rank_that_runs_out_of_data_waits_in_close(rank, dir):
    with logger(dir) as log:
        train(log, range(1, 3 if rank == 0 else 5))
    assert points(dir) == [(1, 1.5, False), (2, 1.5, False), (3, 2, False), (4, 2, False)]


def check_a_closed_rank_waits_for_a_window_that_is_longer_than_the_timeout(rank, dir):
    with logger(dir, timeout=SHORT) as log:
        for step in range(1, 2 if rank == 0 else 3):
            time.sleep(SHORT + 3)
            train(log, [step])
    assert points(dir) == [(1, 1.5, False), (2, 2, False)]


def check_flushes_at_other_steps_are_partial_and_the_cause_is_named(rank, dir):
    with logger(dir) as log:
        assert train(log, [2 if rank == 1 else 1]).result().partial
        assert not train(log, [3]).result().partial
    assert rank != 0 or "different steps" in errors.read_text()


def check_a_rank_that_never_flushes_and_one_that_is_killed_leave_partial_logs(rank, dir):
    logs = logger(DIR / "idle", timeout=SHORT), logger(DIR / "killed", timeout=SHORT)
    for log in logs:
        assert not train(log, [1]).result().partial
    announce(f"{dir.name}.ready", rank)
    await_ranks(f"{dir.name}.ready")
    if rank == 2:
        await_ranks("idle.gave-up", [0, 1, 3])
        announce(dir.name, rank)
        os.kill(os.getpid(), signal.SIGKILL)
    assert train(logs[0], [2]).result().partial
    announce("idle.gave-up", rank)
    assert "if rank == 0: flush" in errors.read_text()
    assert train(logs[1], [2]).result().partial
    for log in logs:
        assert not log.health().connected
        train(log, [3])
        log.close()
    if rank == 0:
        expected = [(1, 1.5, False), (2, 0, True), (3, 0, True)]
        assert points(DIR / "idle") == points(DIR / "killed") == expected


def check_a_restarted_job_meets_again_and_draws_one_curve(rank, dir):
    with logger(DIR / "killed", resume_step=1) as log:
        train(log, [2, 3])
    assert points(DIR / "killed") == [(step, 1.5, False) for step in (1, 2, 3)]


def check_a_rank_that_leaves_by_an_exception_is_free_to_die_and_is_named(rank, dir):
    with logger(dir, timeout=NEVER) as log:
        train(log, [1]).result()
        if rank == 1:
            announce(dir.name, rank)
            raise MemoryError("rank 1 fails alone")
        step = 2
        while not train(log, [step]).result().partial:
            step += 1
            time.sleep(0.1)  # A step's work.
    assert "Rank 1 (" in errors.read_text()
    if rank == 0:
        assert (points(dir)[0], points(dir)[-1]) == ((1, 1.5, False), (step, 0, True))


os.dup2(os.open(errors, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
signal.signal(signal.SIGTERM, signal.SIG_IGN)  # The survivors use the launcher's 30 s of grace.
# The trainer's group only lends its store, whose keys survive the restart.
serves = rank == 0 and os.environ["TORCHELASTIC_USE_AGENT_STORE"] != "True"  # An older torchrun.
store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]), is_master=serves)
dist.init_process_group("fake", store=store, rank=rank, world_size=4)
if restarted:
    scenarios.run(
        rank,
        check_a_restarted_job_meets_again_and_draws_one_curve,
        check_a_rank_that_leaves_by_an_exception_is_free_to_die_and_is_named,
    )
else:
    scenarios.run(
        rank,
        check_a_slow_rank_holds_up_nobody_and_loses_nothing,
        check_a_rank_that_is_stopped_and_continued_loses_nothing,
        check_a_rank_that_runs_out_of_data_waits_in_close,
        check_a_closed_rank_waits_for_a_window_that_is_longer_than_the_timeout,
        check_flushes_at_other_steps_are_partial_and_the_cause_is_named,
        check_a_rank_that_never_flushes_and_one_that_is_killed_leave_partial_logs,
    )
