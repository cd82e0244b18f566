"""Runs a job's checks on each of its four ranks. The folder is the script's first argument."""

import math
import sys
import time
from pathlib import Path

import rankmeter

DIR = Path(sys.argv[1])
RANKS = range(4)
PATIENCE = 300


def logger(dir=None, **options):
    return rankmeter.Logger(dir, **{"every": 0, "console": False, **options})


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def announce(event, rank):
    (DIR / f"{event}.{rank}").touch()


def await_ranks(event, ranks=RANKS):
    until(lambda: all((DIR / f"{event}.{rank}").exists() for rank in ranks))


def run(rank, *checks):
    """Gives each check a folder, and announces under its name that it has passed."""
    for check in checks:
        check(rank, DIR / check.__name__)
        announce(check.__name__, rank)
        await_ranks(check.__name__)


def leave_a_window_open(log):
    """Its value is the same on every rank, since a busy one may miss the 5 s that an exit gives."""
    log.write("x", log.rank)
    log.flush(1).result()
    log.write("x", 7)
    log.step(2)


def check_ranks_are_found_and_meters_match_by_name(rank, dir):
    with logger(dir) as log:
        assert (log.rank, log.world_size, log.is_primary) == (rank, 4, rank == 0)
        for step in 1, 2, 3:  # The first window agrees on the names, and the others use them.
            values = [("loss", step * rank), (f"only/{rank}", rank + 0.5)]
            log.write(dict(values[:: 1 if rank % 2 else -1]), weight=rank + 1)
            log.write("bad", math.nan if (step, rank) == (2, 3) else 1)
            log.histogram("shards", [rank, rank + 0.5], step)
            report = log.flush(step).result()
            assert report["loss"].value == step * 20 / 10
            assert (report["loss"].min_rank, report["loss"].max_rank) == (0, 3)
            assert [report[f"only/{other}"].value for other in RANKS] == [0.5, 1.5, 2.5, 3.5]
            assert [(a.step, a.rank) for a in report.alerts] == ([(2, 3)] if step == 2 else [])
    assert len(list(dir.glob("*tfevents*"))) == 1
    assert rankmeter.read(dir).series("loss") == {1: 2, 2: 4, 3: 6}


def check_a_folder_that_cannot_be_written_is_an_error_on_every_rank(rank, dir):
    try:
        logger(Path(__file__) / "below-a-file")
    except RuntimeError as error:
        assert "below-a-file" in str(error)
    else:
        raise AssertionError("the logger was made")


def check_ranks_that_flush_per_meter_meet_without_holding_up_the_trainer(rank, dir):
    from rankmeter.compat._per_meter import PerMeterLogger

    if rank != 0:
        await_ranks(f"{dir.name}.flushed", [0])
    with PerMeterLogger(dir, console=False) as log:
        meter = log.meter("x")
        meter.write(rank)
        flush = log.flush_only(meter, 1)
        announce(f"{dir.name}.flushed", rank)
        assert flush.result()["x"].value == 1.5


COMMON = (
    check_ranks_are_found_and_meters_match_by_name,
    check_a_folder_that_cannot_be_written_is_an_error_on_every_rank,
    check_ranks_that_flush_per_meter_meet_without_holding_up_the_trainer,
)
