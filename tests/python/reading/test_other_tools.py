"""Files that other tools have written back, and programs that do more than read."""

import dataclasses
import json
import re
import subprocess
import sys

import pandas as pd
import rankmeter
from python.reading.lines import CLOSE, alert, append, incident, marker, nonfinite, report
from python.recording import PATIENCE


def as_text(value):
    """2.0 then differs from 2, except in a time."""
    return re.sub(r'("time": \d+)\.0', r"\1", json.dumps(value, sort_keys=True))


def test_a_run_that_went_through_pandas_reads_the_same(tmp_path):
    origin = {"module": "a", "phase": "forward", "followed": 2, "rank_uncertain": False}
    append(
        tmp_path,
        {"v": 1, "time": 1.0, "hparams": {"step": 2.0, "closed": 1, "none": None}},
        *(report(step, {"loss": step / 4}, partial=step == 3) for step in (1, 2, 3)),
        marker(2),
        {"v": 1, "step": 9, "time": 1.0, "after_step": 2, "scalars": {"fid": 3}},
        {"v": 1, "time": 1.0, "alive": True},
        report(2, {"val": 1}, partial=True, progress={"steps": 0}),
        incident("stall", 2),
        nonfinite(3),
        CLOSE,
    )
    append(tmp_path, alert(1), alert(2) | origin, alert(3), marker(2), file="alerts.jsonl")
    expected = dataclasses.asdict(rankmeter.read(tmp_path))
    for path in tmp_path.iterdir():
        pd.read_json(path, lines=True).to_json(path, orient="records", lines=True)
        assert '"step":2.0' in path.read_text()
    run = dataclasses.asdict(rankmeter.read(tmp_path))
    assert repr(run["hparams"]) == "{'step': 2.0, 'closed': 1, 'none': None}"
    assert as_text(run) == as_text(expected)


def test_any_integer_may_be_spelt_as_a_float(tmp_path):
    line = report(2.0, {"loss": 1}, progress={"epoch": 1.0, "gpu_max": [1e9, 3.0]})
    line["meters"]["loss"]["points"] = {"step": [1.0, 2], "value": 1, "count": [3.0, 4.0]}
    append(tmp_path, line | {"v": 1.0}, incident("stall", 2.0, [1.0]))
    run = rankmeter.read(tmp_path)
    assert [(row["step"], row["count"]) for row in run.points] == [(1, 3), (2, 4)]
    assert repr([run.step, *run.progress.values(), run.incidents[0]["ranks"]]) == repr(
        [2, 1, 10**9, 3, [1]]
    )


def test_a_large_float_may_be_spelt_with_all_its_digits_as_jq_does(tmp_path):
    name = 'a"' + "1" * 30
    append(tmp_path, report(1, {name: 12345678901234568 * 10**9, "b": -(10**19), "c": 0.1}))
    values = {row["name"]: row["value"] for row in rankmeter.read(tmp_path).points}
    assert values == {name: 1.2345678901234568e25, "b": -1e19, "c": 0.1}


def test_a_program_may_end_while_its_daemon_threads_read(tmp_path):
    append(tmp_path, *(line for i in range(300) for line in (report(i, {"a": i}), nonfinite(i))))
    program = """
import sys, threading, rankmeter
begun = threading.Semaphore(0)
def watch():
    while rankmeter.read(sys.argv[1]).alerts:
        begun.release()
for _ in range(4):
    threading.Thread(target=watch, daemon=True).start()
for _ in range(8):
    begun.acquire()
"""
    command = [sys.executable, "-c", program, tmp_path]
    done = subprocess.run(command, capture_output=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, b"")
