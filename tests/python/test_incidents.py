"""Notes, stalls and last words in one process."""

import math
import os
import queue
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import rankmeter
from python.recording import PATIENCE
from rankmeter._frames import frames_of


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"stall_after": 0}, ValueError),
        ({"stall_after": math.nan}, ValueError),
        ({"stall_after": "5"}, TypeError),
        ({"slow_ratio": 0.2}, ValueError),
        ({"on_incident": 1}, TypeError),
    ],
)
def test_options_that_make_no_sense_are_refused_by_name(options, error):
    with pytest.raises(error, match=next(iter(options))):
        rankmeter.Logger(**options)


def test_a_note_may_be_the_name_of_any_file(tmp_path):
    with rankmeter.Logger(tmp_path, console=False) as log:
        log.note(Path(os.fsdecode(b"shard-\xff\n.tar")))
        log.write("loss", math.nan)
        assert log.flush(1).result().alerts[0].note == "shard-\\udcff\n.tar"
        with pytest.raises(TypeError, match="a note must be a str"):
            log.note(7)
    assert rankmeter.read(tmp_path).alerts[0]["note"] == "shard-\\udcff\n.tar"


def test_a_stall_names_the_trainers_own_line_and_the_librarys():
    heard = queue.Queue()
    with rankmeter.Logger(console=False, stall_after=0.5, on_incident=heard.put) as log:
        log.step(1)
        line, stall = sys._getframe().f_lineno, heard.get(timeout=PATIENCE)
    assert (stall.kind, stall.step, stall.ranks) == ("stall", 2, [0])
    assert f"test_incidents.py:{line} in test_a_stall" in stall.message()
    assert ", inside threading.py:" in stall.message()


def test_a_trainer_that_keeps_the_gil_is_reported_all_the_same(tmp_path):
    script = f"""if True:
        import ctypes, rankmeter
        log = rankmeter.Logger({str(tmp_path)!r}, stall_after=0.5)
        log.step(1)
        ctypes.PyDLL(None).system(b"until grep -q stall metrics.jsonl; do sleep 0.1; done")
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=PATIENCE)
    assert "holding the GIL" in rankmeter.read(tmp_path).incidents[0]["message"]


@pytest.mark.parametrize("prompt", [["-i"], ["-c", "import code; code.interact()"]])
def test_a_prompt_is_no_stall_but_a_line_that_hangs_is(tmp_path, prompt):
    with subprocess.Popen(
        [sys.executable, *prompt], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as shell:
        # The watch has looked at the idle prompt once this is printed.
        print(
            "import queue, rankmeter, rankmeter._frames as frames",
            "heard, read = queue.Queue(), frames.frames_of",
            "frames.frames_of = lambda t: [found := read(t), print(found[2], flush=True)][0]",
            f"log = rankmeter.Logger({str(tmp_path)!r}, stall_after=1, on_incident=heard.put)",
            sep="\n",
            file=shell.stdin,
            flush=True,
        )
        assert shell.stdout.readline().endswith("True\n")
        shell.communicate("log.step(1); heard.get()\n", timeout=PATIENCE)
    assert [
        one["step"] for one in rankmeter.read(tmp_path).incidents if one["kind"] == "stall"
    ] == [2]


def test_a_thread_that_has_ended_has_no_frames():
    thread = threading.Thread()
    thread.start()
    thread.join()
    assert frames_of(thread.ident) == ("", "", False)
