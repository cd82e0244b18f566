"""Under torchrun or mpiexec: ranks that are late, stuck or slow. It ends by an exception."""

import itertools
import math
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import rankmeter
import scenarios
from scenarios import DIR, RANKS, announce, await_ranks, logger, until

SHORT = 8  # Seconds: a timeout that is meant to pass, yet lets a busy machine connect.


def told(dir, kind):
    started = (dir / "metrics.jsonl").exists()
    return [one for one in rankmeter.read(dir).incidents if one["kind"] == kind] if started else []


def together(rank, dir, step):
    """Stands for the trainer's own all-reduce."""
    announce(f"{dir.name}.{step}", rank)
    await_ranks(f"{dir.name}.{step}")


def check_a_late_primary_is_counted_again_and_all_ranks_see_the_same(rank, dir, log):
    tokens = log.meter("tokens", kind="sum")
    for step in itertools.count(1):
        log.write("rank", rank)
        tokens.write(100)
        if (rank, step) == (0, 20):
            until(lambda: told(dir, "lost"))
        if flush := log.step(step):
            report = flush.result()
            together(rank, dir, step)
            if step > 20 and told(dir, "rejoined") and not report.partial:
                announce(f"{dir.name}.{step}.whole", rank)
                assert (report["rank"].value, report["tokens"].value) == (1.5, 4000)
            together(rank, dir, -step)
            if len(list(DIR.glob(f"{dir.name}.{step}.whole.*"))) == len(RANKS):
                break
    log.close()
    assert [one["ranks"] for one in told(dir, "lost") + told(dir, "rejoined")] == [[0], [0]]


def check_all_raise_at_one_step_for_a_nan_in_a_partial_window(rank, dir, log):
    with pytest.raises(rankmeter.NonFiniteError, match="step 25 on rank 1"), log:
        for step in itertools.count(1):
            log.write("loss", math.nan if (rank, step) == (1, 25) else 1)
            if (rank, step) == (2, 20):
                until(lambda: told(dir, "lost") and told(dir, "nonfinite"))
            log.step(step)
            if step % 10 == 0 and step > 30:
                together(rank, dir, step)
    together(rank, dir, f"raised-at-{step}")
    assert [(alert["step"], alert["rank"]) for alert in rankmeter.read(dir).alerts] == [(25, 1)]


def check_the_last_window_is_kept_while_the_primary_evaluates(rank, dir, log):
    log.write("rank", rank)
    log.step(1)
    if rank == 0:
        await_ranks(f"{dir.name}.closed", RANKS[1:])
    log.close()
    announce(f"{dir.name}.closed", rank)
    await_ranks(f"{dir.name}.closed")
    assert [(p["value"], p["partial"]) for p in rankmeter.read(dir).points] == [(1.5, False)]


def check_a_stall_names_the_rank_its_timer_and_its_line(rank, dir):
    heard = threading.Event()

    def on_incident(incident):
        if incident.kind == "stall" and incident.name == "data":
            heard.set()

    with logger(dir, every=50, stall_after=2, on_incident=on_incident) as log:
        for step in 1, 2, 3:
            log.note(f"shard-{rank}")
            with log.timer("data"):
                while (rank, step) == (1, 3) and not (dir / "heard").exists():
                    time.sleep(0.05)
            with log.timer("backward"):
                if (rank, step) == (0, 3):
                    heard.wait()
                    (dir / "heard").touch()
                together(rank, dir, step)
            log.step(step)
        until(lambda: told(dir, "recovered"))
    stall = told(dir, "stall")[-1]
    assert [stall[key] for key in ("ranks", "step", "note")] == [[1], 3, "shard-1"]
    assert "is in data at step 3, with_trouble.py:" in stall["message"]
    assert "_and_its_line; the other 3 are in backward" in stall["message"]


def check_a_slow_rank_is_named(rank, dir):
    with logger(dir, every=1) as log:
        for step in itertools.count(1):
            with log.timer("data"):
                time.sleep(0.12 if rank == 3 else 0.1)
            log.write("named", any(one["ranks"] == [3] for one in told(dir, "slow_rank")))
            if log.step(step).result()["named"].value:
                break
    assert 3 in [slow["rank"] for slow in rankmeter.read(dir).slow_ranks]


def check_ctrl_c_ends_a_close_that_waits(rank, dir):
    log = logger(timeout=3600)
    if rank == 2:
        threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            log.close()
        announce(f"{dir.name}.interrupted", rank)
    await_ranks(f"{dir.name}.interrupted", [2])
    log.close()


if "TORCHELASTIC_RUN_ID" in os.environ:
    import torch.distributed as dist

    dist.init_process_group("gloo")
signal.signal(signal.SIGINT, signal.default_int_handler)
last = logger(DIR / "last-words", every=50, stall_after=math.inf)
rank = last.rank

# These wait for a timeout, so they do that side by side.
late = {
    check_a_late_primary_is_counted_again_and_all_ranks_see_the_same: {},
    check_all_raise_at_one_step_for_a_nan_in_a_partial_window: {"on_nonfinite": "raise"},
    check_the_last_window_is_kept_while_the_primary_evaluates: {},
}
logs = [logger(DIR / c.__name__, every=10, timeout=SHORT, **more) for c, more in late.items()]
with ThreadPoolExecutor(len(late)) as pool:
    runs = [pool.submit(c, rank, DIR / c.__name__, log) for c, log in zip(late, logs, strict=True)]
    for check, run in zip(late, runs, strict=True):
        if error := run.exception():
            sys.excepthook(type(error), error, error.__traceback__)
            os._exit(1)  # The other threads may wait for ever.
        announce(check.__name__, rank)
scenarios.run(
    rank,
    check_a_stall_names_the_rank_its_timer_and_its_line,
    check_a_slow_rank_is_named,
    check_ctrl_c_ends_a_close_that_waits,
)

for step in range(1, 100):
    last.note(f"batch {step}")
    last.write("loss", math.nan if (rank, step) == (1, 99) else 1)
    if (rank, step) == (1, 99):
        if "mpi4py" in sys.modules:  # Or else it would wait for the others in MPI_Finalize.
            sys.modules["mpi4py.MPI"]._set_abort_status(1)
        raise FloatingPointError("rank 1 fails on its NaN")
    last.step(step)
threading.Event().wait()
