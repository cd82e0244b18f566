"""`Logger.write` takes a shortcut for numbers, and is in all else the Python method that it was."""

import copy
import inspect
import pickle
import subprocess
import sys
import weakref
from unittest import mock

import pytest
import torch
from python.recording import quiet_logger
from python.versions import WRITES_IN_GRAPHS
from rankmeter import Logger
from rankmeter._logger import QUICK_WRITE
from rankmeter._values import tensors


@pytest.fixture
def log():
    with quiet_logger() as logger:
        logger.meter("x", "sum")
        yield logger


def total(log):
    return log.flush(1).result()["x"].value


class Doubling(Logger):
    def write(self, name, value, weight=1):
        super().write(name, 2 * value, weight)


# A process has the shortcut until its first compile, so this one needs a new process.
UNTIL_A_COMPILE = """
import sys, torch, rankmeter

log = rankmeter.Logger(console=False)
log.meter("x", "sum")
torch.compiler.reset()
tensor, called = torch.tensor(4.0), []
log.write("x", tensor)  # The first tensor introduces torch.
sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_name))
log.write("x", 1)
log.write("x", 2.0, 10)
log.write("x", tensor, weight=100)
sys.setprofile(None)

@torch.compile(backend="eager")
def forward(x):
    log.write("x", (torch._dynamo.graph_break(), 1000 * x)[1])

forward(tensor)
print(len(called), log.flush(1).result()["x"].value)
log.close()
"""


def test_a_number_enters_no_python_function_and_a_later_compile_sees_a_plain_method():
    output = subprocess.check_output([sys.executable, "-c", UNTIL_A_COMPILE], timeout=300)
    calls, value = map(float, output.split())
    assert (calls == 0, value) == (WRITES_IN_GRAPHS, 4425)


@pytest.mark.parametrize("transform", [torch.func.grad, torch.func.functionalize])
def test_a_first_write_inside_a_transform_still_learns_what_plain_tensors_look_like(transform):
    with mock.patch.object(tensors._core, "trust_torch") as trust:
        transform(lambda x: tensors._introduce() or x.sum())(torch.ones(1))
    for probe in trust.call_args.args[2:]:
        assert not torch._C._functorch.is_functorch_wrapped_tensor(probe)


@pytest.fixture(autouse=True)
def with_the_shortcut(monkeypatch):
    quiet_logger().close()  # The first logger may take it away.
    monkeypatch.setattr(Logger, "write", QUICK_WRITE)


def test_every_other_form_of_call_still_counts_once(log):
    class Name(str):
        pass

    bound = log.write
    bound("x", 1)
    Logger.write(log, "x", 2)
    log.write(name="x", value=4)
    log.write("x", value=8, weight=1)
    log.write(Name("x"), 16)
    log.write({"x": 32})
    log.write("x", torch.tensor([32.0, 32.0]))
    log.write("x", None)
    assert total(log) == 127


def test_each_logger_and_copy_keeps_its_own_writes():
    with quiet_logger() as first, quiet_logger() as second:
        for logger in (first, second):
            logger.meter("x", "sum")
        for _ in range(10):  # A copy mostly takes the address of the one before it.
            copy.copy(first).write("x", 1)
            copy.copy(second).write("x", 100)
            first.write("x", 2)
        assert (total(first), total(second)) == (30, 1000)


def test_names_that_take_each_others_addresses_keep_their_own_meters(log):
    for _ in range(3):
        for i in range(3000):
            log.write(f"meter_{i}", i)
    report = log.flush(1).result()
    assert all(report[f"meter_{i}"].min == report[f"meter_{i}"].max == i for i in range(3000))


def test_misuse_raises_and_writes_nothing(log):
    log.write("x", 1)
    with pytest.raises(ValueError, match="weight"):
        log.write("x", 1, -1)
    with pytest.raises(TypeError, match="step"):
        log.write("x", 1, step=3)
    with pytest.raises(TypeError):
        log.write("x", 1, 1, 1)
    with pytest.raises(AttributeError, match="_native"):
        object.__new__(Logger).write("x", 1)
    assert total(log) == 1


def test_it_looks_like_a_method(log):
    assert inspect.isfunction(Logger.write) and inspect.ismethod(log.write)
    assert list(inspect.signature(log.write).parameters) == ["name", "value", "weight"]
    assert inspect.getattr_static(Logger, "write").__doc__ == Logger.write.__doc__ != ""
    assert pickle.loads(pickle.dumps(Logger.write)) is Logger.write
    weakref.WeakMethod(log.write)()("x", 3)
    assert total(log) == 3


def test_it_can_be_mocked_and_overridden(log):
    double = mock.create_autospec(Logger, instance=True)
    double.write({"x": 1})
    double.write.assert_called_once_with({"x": 1})
    for target, options in (Logger, {}), (Logger, {"autospec": True}), (log, {}):
        with mock.patch.object(target, "write", **options) as patched:
            log.write("x", 100)
        patched.assert_called_once()
    log.write("x", 1)
    assert total(log) == 1
    with Doubling(console=False) as doubling:
        for _ in range(2):
            doubling.write("x", 3)
        assert total(doubling) == 6


def test_torch_compile_traces_it_however_it_is_reached(log):
    if not WRITES_IN_GRAPHS:  # There the shortcut goes as soon as Dynamo is imported.
        Logger.write = QUICK_WRITE.__get__(None, Logger)
    bound = log.write
    with Doubling(console=False) as doubling:

        @torch.compile(backend="aot_eager", fullgraph=WRITES_IN_GRAPHS)
        def forward(x):
            log.write("x", x)
            bound("x", 10 * x)
            Logger.write(log, "x", 100 * x)
            doubling.write("x", x)
            return x + 1

        for _ in range(2):
            forward(torch.ones(()))
        assert (total(log), total(doubling)) == (222, 2)


@pytest.mark.needs(torch="2.16")
def test_a_program_that_has_kept_the_shortcut_compiles(log):
    kept = vars(Logger)["write"]  # From Python 3.12 on, `Logger.write` in a loop gives this too.

    @torch.compile(backend="aot_eager", fullgraph=True)
    def forward(x):
        kept(log, "x", x)
        kept(log, {"x": x}, weight=10)
        return x + 1

    for _ in range(2):
        forward(torch.ones(()))
    assert total(log) == 22


@pytest.mark.needs(torch="2.16")
def test_a_compile_ahead_of_time_traces_it_too(log):
    def forward(x):
        log.write("x", x)
        return x + 1

    x = torch.tensor(3.0)
    torch.compile(forward, fullgraph=True, backend="eager").aot_compile(((x,), {}))(x)
    assert total(log) == 3
