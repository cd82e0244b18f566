"""SIGKILL at seeded moments, with a resume after each.

Nothing is judged by the clock. The trainer says when a sink's flush has returned, and whatever that
sink had been given by then must be readable.
"""

import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import rankmeter
import readers
from sinks.trainer import BIN, DEADLINE

RUNS = 10
KILLS_PER_RUN = 6


class Job:
    def __init__(self, root, seed):
        self.dir = root / f"seed{seed}"
        self.random = random.Random(seed)
        self.checkpoint = []  # The curve up to the step that the next start resumes from.
        self.proven = {}  # By sink: the curve that must be readable.

    def command(self, start):
        return [BIN / "killed_trainer", self.dir, str(start), str(len(self.checkpoint))]

    def curve(self, start, last):
        steps = range(len(self.checkpoint) + 1, last + 1)
        return self.checkpoint + [(step, 1000 * start + step) for step in steps]

    def kill(self, start):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(self.command(start), **pipes) as trainer:
            # One kill in six comes at the very start, as the files are opened and mended.
            wanted = len(self.checkpoint) + self.random.choice([0, 1, 3, 6, 10, 15])
            flushed = dict.fromkeys(["events", "json"], len(self.checkpoint))
            while min(flushed.values()) < wanted:
                sink, step = trainer.stdout.readline().split()
                flushed[sink] = int(step)
            time.sleep(self.random.uniform(0, 0.03) * self.random.choice([1, 10]))
            trainer.kill()
            flushed |= {sink: int(step) for sink, step in map(str.split, trainer.stdout)}
            assert trainer.wait() == -signal.SIGKILL
        self.proven = {sink: self.curve(start, step) for sink, step in flushed.items()}
        last = self.random.randint(len(self.checkpoint), min(flushed.values()))
        self.checkpoint = self.curve(start, last)

    def finish(self, start):
        last = len(self.checkpoint) + 5
        command = [*self.command(start), str(last)]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True, timeout=DEADLINE)
        self.proven = dict.fromkeys(["events", "json"], self.curve(start, last))


def curves(root, jobs):
    """Yields what each reader finds of each job, beside what it must find."""
    for reader in readers.READERS:
        runs = readers.scalars_by_run(root, reader)
        for job in jobs:
            yield runs.get(job.dir.name, {}).get("loss", []), job.proven["events"]
    for job in jobs:
        started = (job.dir / "metrics.jsonl").exists()
        points = rankmeter.read(job.dir).points if started else []
        yield [(row["step"], row["value"]) for row in points], job.proven["json"]


def test_every_kill_leaves_readable_files_and_the_next_start_works(tmp_path):
    jobs = [Job(tmp_path, seed) for seed in range(RUNS)]
    with ThreadPoolExecutor(RUNS) as pool:
        for start in range(KILLS_PER_RUN):
            list(pool.map(Job.kill, jobs, [start] * RUNS))
            for found, proven in curves(tmp_path, jobs):
                assert found[: len(proven)] == proven
                assert [step for step, _ in found] == list(range(1, len(found) + 1))
                assert all(value % 1000 == step for step, value in found)
        list(pool.map(Job.finish, jobs, [KILLS_PER_RUN] * RUNS))
    for found, proven in curves(tmp_path, jobs):
        assert found == proven
    for job in jobs:
        assert readers.json_lines(job.dir / "metrics.jsonl")[-1]["closed"]
        assert readers.json_lines(job.dir / "alerts.jsonl")
        alerts = [alert["step"] for alert in rankmeter.read(job.dir).alerts]
        assert alerts == list(range(5, len(job.proven["json"]) + 1, 5))
