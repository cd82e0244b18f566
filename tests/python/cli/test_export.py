"""`rankmeter export`, as Python's csv and pandas read it."""

import csv
import io
import math
import random
import struct
import sys

import pandas as pd
import pytest
import rankmeter
from python.reading.lines import append, marker, report

PLAIN = [
    "loss",
    "f1",
    "load/3",
    "march_loss",
    "_x",
    "a,b",
    "a;=1+1",
    'a"b',
    "a\r\n=1",
    "損失",
    "a ",
]
TAKEN_FOR_VALUES = ["=1+1", "+a", "-a", "@a", "\t=1", "\r=1", " =1", "\uff1d1", "'a", '"a"', "#N/A"]
TAKEN_FOR_VALUES += ["007", "1e5", "1/2", "2026-01-02", "5%", "$5", "dec/3", "SEPT2", "Jan 1, 2026"]
TAKEN_FOR_VALUES += ["TRUE", "nan", "NA", "n/a", "null", "inf"]


def test_names_stay_text_and_one_apostrophe_is_all_that_is_added(tmp_path, command):
    append(tmp_path, report(1, dict.fromkeys(PLAIN + TAKEN_FOR_VALUES, 1)))
    assert command("export", ".", "-o", "~/out.csv") == (0, "", "")
    expected = sorted(PLAIN + [f"'{name}" for name in TAKEN_FOR_VALUES])
    assert sorted(pd.read_csv("out.csv")["name"]) == expected
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        assert sorted(row["name"] for row in csv.DictReader(file)) == expected
    assert (tmp_path / "out.csv").read_text("utf-8").startswith("\ufeff")


def test_a_reader_that_splits_at_semicolons_finds_no_formula(tmp_path, command):
    append(tmp_path, report(1, {"a;=1+1;": 1}))
    _, row = csv.reader(io.StringIO(command("export", ".").out), delimiter=";")
    assert len(row) == 1


def test_it_holds_the_points_of_read_to_the_last_bit(tmp_path, command):
    rng = random.Random(0)
    values = [5e-324, 0.1 + 0.2, -1e22, math.nan, *struct.unpack("200d", rng.randbytes(1600))]
    with rankmeter.Logger(tmp_path, every=7, console=False, tensorboard=False) as log:
        for step, value in enumerate(values, 1):
            log.scalar("any", value, step)
            log.meter("each", each_step=True).write(rng.random())
            log.meter("spread", kind="std").write(rng.random())
            log.step(step)
    append(tmp_path, marker(150))
    out = command("export", ".").out
    assert out.startswith("name,step,value,") and "nan," not in out and "None" not in out
    exported = pd.read_csv(io.StringIO(out), float_precision="round_trip")
    points = pd.DataFrame(rankmeter.read(tmp_path).points)
    assert exported["step"].max() == 150
    pd.testing.assert_frame_equal(exported[points.columns], points, check_exact=True)


def test_a_terminal_gets_escapes(tmp_path, command, monkeypatch):
    append(tmp_path, report(1, {"a\x1b[2J\n": 1}))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert command("export", ".").lines[1].startswith('"a\\x1b[2J\\n",1,')


def test_meters_filters(tmp_path, command):
    append(tmp_path, report(1, {"val/a": 1, "val/b": 2, "loss": 3}))
    rows = csv.DictReader(command("export", ".", "--meters", "val/*").lines)
    assert [(row["name"], row["value"]) for row in rows] == [("val/a", "1.0"), ("val/b", "2.0")]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["elsewhere", "-o", "old.csv"], "holds no metrics.jsonl"),
        ([".", "-o", "old.csv", "--meters", "lss"], "no meter matches lss"),
        ([".", "-o", "metrics.jsonl"], "the run's own files"),
        ([".", "-o", "/dev/full"], "No space left"),
        ([".", "-o", "gs://bucket/a.csv"], "URL"),
    ],
)
def test_a_failure_is_one_line_and_overwrites_nothing(tmp_path, command, arguments, problem):
    append(tmp_path, report(1, {"loss": 1}))
    (tmp_path / "old.csv").write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, _, err = command("export", *arguments)
    assert (status, err.count("\n")) == (1, 1)
    assert problem in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
