"""Uses each library that the wheel holds, and prints the files that the process has mapped."""

import importlib
import os
import sys
from pathlib import Path

import rankmeter

assert rankmeter.__file__.startswith(os.environ["PYTHONPATH"])
assert not {"torch", "numpy"} & set(sys.modules)
numpy = importlib.import_module("numpy")

with rankmeter.Logger("run") as log:
    values = numpy.arange(1000) % 250
    log.write("x", values)
    log.histogram("h", values, 1)
    log.image("picture", values.reshape(25, 40), 1)
    try:
        log.meter("x", kind="no such kind")
    except ValueError:
        log.text("refused", "yes", 1)
    assert log.flush(1).result()["x"].value == 124.5

assert rankmeter.read("run").series("x") == {1: 124.5}
print(os.confstr("CS_GNU_LIBC_VERSION"))
print(Path("/proc/self/maps").read_text())
