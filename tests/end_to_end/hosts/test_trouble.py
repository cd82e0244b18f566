"""Three hosts. A link is cut and restored, a rank is stopped and continued, and one is killed."""

import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rankmeter
from end_to_end.hosts.hosts import PATIENCE, Hosts

JOB = Path(__file__).with_name("steady_job.py")


def log_through_trouble(folder, start):
    def until(holds):
        deadline = time.monotonic() + PATIENCE
        while not (
            (folder / "run/metrics.jsonl").exists() and holds(rankmeter.read(folder / "run"))
        ):
            assert time.monotonic() < deadline, job.output()
            time.sleep(0.1)

    def until_told(count):
        until(lambda run: len(run.incidents) >= count)

    def send(rank, number):
        hosts.signal((folder / f"process.{rank}").read_text(), number)

    folder.mkdir()
    with Hosts(folder, 3) as hosts:
        job = start(hosts)
        until(lambda run: run.points)
        hosts.cut(1)
        until_told(1)
        hosts.restore(1)
        until_told(2)
        send(2, signal.SIGSTOP)
        until_told(3)
        send(2, signal.SIGCONT)
        until_told(4)
        (folder / "nan.1").touch()
        until_told(5)
        send(1, signal.SIGKILL)
        (folder / "end").touch()
        # mpirun ends the other ranks, and torchrun leaves those of other hosts to close.
        until(lambda run: run.closed or not job.running())
    return rankmeter.read(folder / "run")


def test_the_log_goes_on_and_names_each_rank_and_its_host(tmp_path):
    starts = {
        "torchrun": lambda hosts: hosts.torchrun(JOB),
        "mpirun": lambda hosts: hosts.mpirun(sys.executable, JOB),
    }
    with ThreadPoolExecutor() as pool:  # They mostly wait.
        runs = list(pool.map(log_through_trouble, map(tmp_path.joinpath, starts), starts.values()))
    for run in runs:
        assert [(one["kind"], one["ranks"], one["host"]) for one in run.incidents[:5]] == [
            ("lost", [1], "node1"),
            ("rejoined", [1], "node1"),
            ("lost", [2], "node2"),
            ("rejoined", [2], "node2"),
            ("nonfinite", [1], "node1"),
        ]
        assert [(alert["meter"], alert["host"]) for alert in run.alerts] == [("loss", "node1")]
        points = [point for point in run.points if point["step"] < run.alerts[0]["step"]]
        assert {point["partial"] for point in points} == {False, True}
        for point in points:
            own = sum(range(point["step"] - 4, point["step"] + 1))
            assert point["value"] == own * (1 if point["partial"] else 3)
