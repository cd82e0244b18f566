"""Exits that pass through a C++ runtime. Each wheel runs these again: it has two runtimes, and
Pythons differ in what they forgive."""

import signal
import subprocess
import sys

import pytest
import rankmeter
from python.recording import PATIENCE
from python.scripts import run

# A thread in `stay` never returns, and asks for the GIL while Python finalises.
STAYING = """
import os, sys, threading, time

inside = threading.Event()

def stay(*_, sleep=time.sleep, **__):
    inside.set()
    while True:
        sleep(0.001)

def stuck(method, base=object):
    return type("Stuck", (base,), {method: stay})()

class SlowToDie:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)

sys.slow = SlowToDie()
threading.excepthook = lambda _: os._exit(1)
"""


def with_daemon(call):
    return f"""{STAYING}
log = rankmeter.Logger(DIR, console=False)
log.write("x", 1)
flush = log.flush(1)
threading.Thread(target=lambda: {call}, daemon=True).start()
inside.wait()
"""


@pytest.mark.parametrize(
    "call",
    [
        "rankmeter._core.History(stuck('__fspath__'))",
        "log.write('x', stuck('__float__'))",
        "log.write('x', stuck('__array__'))",
        "log.write('x', [1, 2], stuck('__array__'))",
        "log.write({'x': [1, 2], 'y': stuck('__array__')})",
        "log.write({'x': stuck('items', dict)})",
        "log.write('x', [1, 2], stuck('__getattr__'))",
        "log.write({'x': [1, 2]}, weight=stuck('__getattr__'))",
        "log.meter('x').write(stuck('__array__'))",
        "log.write_each('y', stuck('__array__'))",
        "log.histogram('h', stuck('__array__'), 1)",
        "rankmeter.Logger(histograms_every=stuck('__index__'))",
        "log.step(stuck('__index__'))",
        "log.step(stuck('item'))",
        "flush.result(stuck('__float__'))",
        "flush.result(stuck('total_seconds'))",
    ],
)
def test_a_daemon_thread_inside_a_call_does_not_spoil_the_exit(tmp_path, call):
    assert run(tmp_path, with_daemon(call) + "sys.exit(3)", 3) == ""
    assert rankmeter.read(tmp_path).series("x") == {1: 1}


def test_a_thread_may_first_use_rankmeter_while_the_exit_handlers_run(tmp_path):
    script = f"""{STAYING}
import atexit

def late():
    exiting.wait()
    import rankmeter
    rankmeter.Logger({str(tmp_path)!r}).step(stuck("__index__"))

exiting = threading.Event()
threading.Thread(target=late, daemon=True).start()
atexit.register(lambda: (exiting.set(), inside.wait()))
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=PATIENCE)


def test_a_daemon_thread_inside_torch_does_not_spoil_the_exit(tmp_path):
    """It takes the GIL back in a destructor of torch's, a few milliseconds after `inside`."""
    call = "[(inside.set(), torch.ones(1 << 22).sum()) for _ in iter(int, 1)]"
    assert run(tmp_path, "import torch" + with_daemon(call)) == ""


def test_a_watchdog_that_python_does_not_know_can_still_abort_a_hung_exit(tmp_path):
    script = """
import ctypes, signal

runtime = ctypes.CDLL("libstdc++.so.6")
watchdog = ctypes.c_ulong()
runtime.pthread_create(ctypes.byref(watchdog), None, runtime.pause, None)
runtime.signal(signal.SIGUSR1, runtime._ZSt9terminatev)

def hang(_, tell=runtime.pthread_kill, arguments=(watchdog, int(signal.SIGUSR1)), sleep=time.sleep):
    tell(*arguments)
    sleep(60)

SlowToDie.__del__ = hang
"""
    errors = run(tmp_path, with_daemon("stay()") + script, -signal.SIGABRT)
    assert "terminate called" in errors


def test_a_nan_is_on_disk_when_another_library_terminates_the_process(tmp_path):
    script = """
        import ctypes

        terminate = ctypes.CDLL("libstdc++.so.6")._ZSt9terminatev
        log = rankmeter.Logger(DIR, console=False)
        log.write("loss", float("nan"))
        terminate()
    """
    assert "terminate called" in run(tmp_path, script, -signal.SIGABRT)
    (incident,) = rankmeter.read(tmp_path).incidents
    assert (incident["kind"], incident["name"]) == ("nonfinite", "loss")
