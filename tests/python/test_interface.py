"""The interface in one process, without torch."""

import ast
import copy
import datetime
import fractions
import math
import pickle
import signal
import subprocess
import sys
import threading
import typing
from pathlib import Path

import numpy as np
import pytest
import rankmeter
import readers
from python.recording import PATIENCE, Recording, quiet_logger, reading


@pytest.fixture
def log():
    with quiet_logger() as log:
        yield log


def test_a_run_reaches_tensorboard_and_the_json_file(tmp_path):
    with rankmeter.Logger(tmp_path, every=2, total_steps=5) as log:
        assert (log.rank, log.world_size, log.is_primary) == (0, 1, True)
        log.meter("lr", kind="last", reduce=False)
        for step in range(1, 6):
            log.write({"train/loss": step, "lr": 4e-6 * step})
            assert (log.step(step) is not None) == (step % 2 == 0)
    assert readers.scalars(tmp_path)["train/loss"] == [(2, 1.5), (4, 3.5), (5, 5)]
    assert rankmeter.read(tmp_path).series("lr") == {step: 4e-6 * step for step in (2, 4, 5)}


@pytest.mark.parametrize(
    ("kind", "value"), [("mean", 3), ("sum", 9), ("min", 1), ("max", 6), ("last", 2)]
)
def test_each_kind_gives_its_value(log, kind, value):
    meter = log.meter("x", kind=kind)
    meter.write(100)
    meter.reset()
    for number in 1, 6, 2:
        meter.write(number)
    assert repr(log.meter("x")) == f"Meter('x', kind='{kind}', reduce=True)"
    result = log.flush(1).result()["x"]
    assert (result.kind, result.value) == (kind, value)


def test_a_report_is_read_by_name(log):
    meter = log.meter("é/损失")
    meter.write(0.25, 12)
    meter.write(value=0.75, weight=4)
    meter.write([math.nan, math.inf, math.inf])
    flush = log.flush(7)
    report = flush.result(datetime.timedelta(seconds=PATIENCE))
    assert flush.done()
    assert (report.step, report.partial, list(report)) == (7, False, ["é/损失"])
    x = report["é/损失"]
    assert (x.value, x.count, x.weight, x.min, x.max) == (0.375, 2, 16, 0.25, 0.75)
    assert (x.nan_count, x.inf_count, x.min_rank, x.max_rank) == (1, 2, 0, 0)
    assert "other" not in report
    with pytest.raises(KeyError, match="other"):
        report["other"]


@pytest.mark.parametrize(
    "number",
    [3, 3.0, np.float64(3), np.float16(3), np.uint8(3), np.array(3), fractions.Fraction(3)],
)
def test_a_number_of_any_type_is_a_value_and_a_weight(number):
    assert reading(number, number, "sum").value == 9


@pytest.mark.parametrize(
    ("value", "weight"), [(None, 1), (np.empty((2, 0)), 1), ([], 1), (math.nan, 0)]
)
def test_nothing_and_a_weight_of_zero_are_ignored(value, weight):
    assert reading(value, weight) is None


@pytest.mark.parametrize("dtype", [*"?bBhHiIqQefd", ">f4", ">i2"])
def test_arrays_of_every_type_and_layout_equal_numpy(dtype):
    whole = np.random.default_rng(0).uniform(0, 100, (4, 6, 5)).astype(dtype)
    packed = np.zeros(whole.size, [("pad", "u1"), ("x", dtype)])
    packed["x"] = whole.ravel()
    layouts = [whole, whole.T, whole[::-1, 1::2], np.broadcast_to(whole[0, 0], (3, 5)), packed["x"]]
    for array in [*layouts, whole.reshape(2, 2, 1, 1, 2, 3, 1, 1, 5).T]:
        x, exact = reading(array), array.astype(np.float64)
        assert (x.count, x.min, x.max) == (exact.size, exact.min(), exact.max())
        assert x.value == pytest.approx(exact.mean(), rel=1e-14)


def test_any_host_array_that_speaks_dlpack_is_read():
    class Foreign:
        array = np.arange(4.0)
        __dlpack__ = array.__dlpack__
        __dlpack_device__ = array.__dlpack_device__

    assert reading(Foreign()).value == 1.5


@pytest.mark.parametrize(
    ("value", "remedy"),
    [
        ("1.5", "pass a number"),
        (1j, "abs"),
        (np.ones(2, complex), "abs"),
        (np.array(["a"]), "only numbers"),
        (np.ones(2, "datetime64[s]"), "only numbers"),
    ],
)
def test_what_cannot_be_read_is_a_type_error_with_the_name_and_the_remedy(log, value, remedy):
    for write in log.meter("loss").write, lambda value: log.write({"good": 1, "loss": value}):
        with pytest.raises(TypeError, match=f"^loss: cannot read .*{remedy}"):
            write(value)
    assert log.flush(1).result().meters == {}


MISUSES = [
    (ValueError, "loss", lambda log: log.write("loss", 1, weight=-1)),
    (ValueError, "loss", lambda log: log.meter("loss").write(1, math.nan)),
    (ValueError, "loss", lambda log: log.write("loss", 1, np.ones(2))),
    (ValueError, "loss", lambda log: log.write("loss", 10**400)),
    (ValueError, "loss", lambda log: log.meter("loss", kind="sum")),
    (ValueError, "'mean', 'sum'", lambda log: log.meter("x", kind="median")),
    (ValueError, "name", lambda log: log.write("", 1)),
    (ValueError, "surrogate", lambda log: log.write("\udc80", 1)),
    (ValueError, "step 4", lambda log: log.step(4)),
    (ValueError, "64 bits", lambda log: log.step(2**64)),
    (ValueError, "picture", lambda log: log.image("picture", np.zeros(5), 1)),
    (TypeError, "step must be a whole number", lambda log: log.step(6.5)),
    (TypeError, "stream must be", lambda log: log.flush(6, stream="default")),
    (TypeError, "name must be a str", lambda log: log.write({1: 1})),
    (TypeError, "needs a value", lambda log: log.write("loss")),
    (TypeError, "write", lambda log: log.meter("loss").write()),
    (TypeError, "write", lambda log: log.meter("loss").write(1, wieght=2)),
    (TypeError, "mapping", lambda log: log.hparams([1])),
    (TypeError, "no step", lambda log: log.write({"x": 1}, 100)),
]


@pytest.mark.parametrize(("error", "message", "misuse"), MISUSES)
def test_misuse_raises_and_changes_nothing(log, error, message, misuse):
    log.write("loss", 2)
    log.step(5)
    with pytest.raises(error, match=message):
        misuse(log)
    report = log.flush(6).result()
    assert (list(report), report["loss"].value, report["loss"].count) == (["loss"], 2, 1)


@pytest.mark.parametrize(
    ("error", "option", "value"),
    [
        (ValueError, "every", -1),
        (ValueError, "timeout", -1),
        (ValueError, "transport", "tcp"),
        (ValueError, "on_nonfinite", "ignore"),
        (ValueError, "device", "tpu"),
        (ValueError, "preset", "other"),
        (TypeError, "every", 2.5),
        (TypeError, "timeout", "long"),
        (TypeError, "dir", 3),
        (TypeError, "on_alert", "print"),
        (TypeError, "group", "world"),
    ],
)
def test_a_bad_option_is_named(error, option, value):
    with pytest.raises(error, match=option):
        rankmeter.Logger(**{option: value})


def test_a_sink_must_be_an_instance_and_be_given_once():
    with pytest.raises(TypeError, match=r"instance of rankmeter\.Sink"):
        quiet_logger(sinks=[Recording])
    with pytest.raises(ValueError, match="twice"):
        quiet_logger(sinks=[Recording()] * 2)


def test_a_closed_logger_refuses_writes_and_closes_again():
    log = quiet_logger(device="cpu")
    meter = log.meter("x")
    log.close()
    log.close()
    with pytest.raises(RuntimeError, match="closed"):
        meter.write(1)


def test_a_python_sink_receives_everything():
    sink = Recording()
    memory = rankmeter.GpuMemory(peak_allocated_bytes=7)
    with quiet_logger(sinks=[sink], histograms_every=3, gpu_memory=lambda: memory) as log:
        log.hparams({"lr": np.float32(0.5), "n": 2, "on": True, "a": {"b": Path("c"), "d": None}})
        log.scalar("fid", 12.5, 1)
        log.text("note", "*é*", 2)
        log.image("picture", np.array([[0, 1.0, 0.2]]), 3)
        log.histogram("h", [1, 2, 3, math.nan], 3)
        log.progress(epoch=4)
        assert [log.histograms_due(step) for step in (2, 3)] == [False, True]
        with log.timer("time"):
            log.flush(3)
    calls = sink.calls
    assert calls["hparams"] == [{"lr": 0.5, "n": 2, "on": True, "a.b": "c", "a.d": "None"}]
    assert [type(calls["hparams"][0][key]) for key in ("lr", "n", "on")] == [float, int, bool]
    assert [(s.name, s.step, s.value) for s in calls["scalar"]] == [("fid", 1, 12.5)]
    assert [(t.name, t.step, t.text) for t in calls["text"]] == [("note", 2, "*é*")]
    (image,) = calls["image"]
    assert (image.height, image.width, image.channels, image.pixels) == (1, 3, 1, b"\0\xff\x33")
    (h,) = calls["histogram"]
    assert (h.count, h.min, h.max, h.sum, h.sum_squares) == (3, 1, 3, 6, 14)
    assert h.counts == list(np.histogram([1, 2, 3], h.edges)[0])
    assert [[alert.meter for alert in alerts] for alerts in calls["alerts"]] == [["h"]]
    first, last = calls["report"]
    assert (first.progress.epoch, first.progress.gpu_memory.peak_allocated_bytes) == (4, 7)
    assert ("time" in first, last["time"].count, len(calls["close"])) == (False, 1, 1)


def plain(result):
    """A result as plain data."""
    if isinstance(result, list):
        return [plain(item) for item in result]
    if isinstance(result, dict):
        return {name: plain(item) for name, item in result.items()}
    if not type(result).__module__.startswith("rankmeter"):
        return repr(result)
    names = [name for name, member in vars(type(result)).items() if isinstance(member, property)]
    return type(result), {name: plain(getattr(result, name)) for name in names}


def through_pickle(protocol):
    return lambda value: pickle.loads(pickle.dumps(value, protocol))


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, *map(through_pickle, range(pickle.HIGHEST_PROTOCOL + 1))]
)
def test_results_can_be_copied_and_sent_to_other_processes(duplicate):
    sink = Recording()
    memory = rankmeter.GpuMemory(used_bytes=7)
    with quiet_logger(sinks=[sink], total_steps=9, gpu_memory=lambda: memory) as log:
        log.meter("peak", "max").write([1, 3, math.nan])
        log.scalar("fid", 12.5, 1)
        log.text("note", "é", 1)
        log.image("picture", np.array([[0, 1.0, 0.2]]), 1)
        log.histogram("h", [1, 2, 3], 1)
        log.flush(1)
    results = [log.health(), *sink.calls.values()]
    assert len(sink.calls["report"]) == len(sink.calls["image"]) == 1
    assert plain(duplicate(results)) == plain(results)


def test_a_pickle_that_lacks_a_member_gives_its_default():
    reading = rankmeter.Reading.__new__(rankmeter.Reading)
    reading.__setstate__({"kind": "sum", "value": 2.0})
    assert (reading.kind, reading.value, reading.min_rank) == ("sum", 2, -1)


def test_a_sink_that_raises_is_counted_and_named_and_harms_no_other(capfd):
    class Broken(rankmeter.Sink):
        def on_report(self, report):
            raise SystemExit("no room")

    sink = Recording()
    with quiet_logger(every=1, sinks=[Broken(), sink]) as log:
        for step in 1, 2, 3:
            log.write("x", step)
            log.step(step)
    assert [report["x"].value for report in sink.calls["report"]] == [1, 2, 3]
    assert log.health().sink_errors == 3
    assert capfd.readouterr().err.count("SystemExit: no room") == 1


def test_a_sink_keeps_its_thread_and_its_thread_locals():
    local, counts = threading.local(), []

    class Counting(rankmeter.Sink):
        def on_scalar(self, scalar):
            local.count = getattr(local, "count", 0) + 1
            counts.append(local.count)

    with quiet_logger(sinks=[Counting()]) as log:
        for step in range(3):
            log.scalar("x", 1, step)
    assert counts == [1, 2, 3]


def test_raise_gives_the_alerts_and_on_alert_is_called_once():
    notified = []
    with (
        pytest.raises(rankmeter.NonFiniteError, match="first at step 2 on rank 0") as raised,
        quiet_logger(every=1, on_nonfinite="raise", on_alert=notified.append) as log,
    ):
        for step in range(1, 10):
            log.write("loss", math.nan if step >= 2 else 1)
            log.step(step)
    assert step == 3
    (alert,) = pickle.loads(pickle.dumps(raised.value)).alerts
    assert (alert.meter, alert.step, alert.nan_count) == ("loss", 2, 1)
    assert [str(notice) for notice in notified] == [alert.message()]


def test_writes_from_many_threads_all_count(log):
    large = np.ones(1 << 17)

    def write():
        for index in range(200):
            log.write(f"x{index % 20}", 1)
        log.write("large", large)

    threads = [threading.Thread(target=write) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    counts = {name: x.count for name, x in log.flush(1).result().meters.items()}
    assert counts == {f"x{index}": 40 for index in range(20)} | {"large": 4 * large.size}


@pytest.mark.parametrize(("result", "name"), [(None, "NoneType"), ({"used_bytes": 1}, "dict")])
def test_gpu_memory_that_returns_another_type_is_told_what_to_return(capfd, result, name):
    with quiet_logger(gpu_memory=lambda: result) as log:
        log.write("x", 1)
        assert log.flush(1).result()["x"].value == 1
    assert f"must return a rankmeter.GpuMemory, not {name}" in capfd.readouterr().err


def test_waiting_for_a_report_times_out_lets_python_run_and_heeds_signals():
    release = threading.Event()

    def slow_memory():  # Holds up the report, and needs the GIL to let it go.
        release.wait(PATIENCE)
        return rankmeter.GpuMemory()

    def interrupt(*_):
        raise InterruptedError

    with quiet_logger(gpu_memory=slow_memory) as log:
        log.write("x", 1)
        flush = log.flush(1)
        for timeout in 0, 0.15:
            with pytest.raises(TimeoutError):
                flush.result(timeout)
        previous = signal.signal(signal.SIGALRM, interrupt)
        with pytest.raises(InterruptedError):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            flush.result()
        signal.signal(signal.SIGALRM, previous)
        assert not flush.done()
        threading.Timer(0.05, release.set).start()
        assert flush.result()["x"].value == 1


def test_writes_keep_no_reference(log):
    array, weight = np.ones(3), np.ones(1)
    before = sys.getrefcount(array), sys.getrefcount(weight)
    log.meter("x").write(array, weight)
    log.write({"x": array}, weight=weight)
    log.histogram("h", array, 1)
    assert (sys.getrefcount(array), sys.getrefcount(weight)) == before


def test_the_extension_exports_its_init_alone_and_links_no_framework():
    def tool(*command):
        return subprocess.check_output([*command, rankmeter._core.__file__], text=True)

    assert tool("nm", "--dynamic", "--defined-only", "-j").split() == ["PyInit__core"]
    needed = [line for line in tool("readelf", "--dynamic").splitlines() if "NEEDED" in line]
    assert not [line for line in needed for x in ("torch", "mpi", "nccl", "cuda") if x in line]


def test_the_stub_names_exactly_what_the_extension_has():
    def public(names):
        return {name for name in names if not name.startswith("_")}

    def members(body):
        return {
            node.target.id if isinstance(node, ast.AnnAssign) else node.name: node
            for node in body
            if not isinstance(node, ast.ImportFrom | ast.Expr)
        }

    stub = members(ast.parse(Path(rankmeter.__file__).with_name("_core.pyi").read_text()).body)
    assert public(stub) == public(vars(rankmeter._core))
    for name, node in stub.items():
        if isinstance(node, ast.ClassDef) and not name.endswith("Error"):
            assert public(members(node.body)) == public(vars(getattr(rankmeter._core, name))), name


def test_the_type_of_a_kind_names_exactly_the_kinds_that_the_runtime_has():
    with rankmeter.Logger(console=False) as log, pytest.raises(ValueError) as refusal:
        log.meter("x", kind="other")
    names = "', '".join(typing.get_args(rankmeter._types.Kind))
    assert f"one of '{names}', not" in str(refusal.value)


def test_a_timer_refuses_a_second_block():
    with rankmeter.Logger(console=False) as log:
        timer = log.timer("time")
        with timer:
            pass
        with pytest.raises(RuntimeError, match="one block"), timer:
            pass
        assert log.flush(1).result()["time"].count == 1


def test_writes_of_a_step_that_raises_do_not_replace_the_last_report(tmp_path):
    with pytest.raises(MemoryError), rankmeter.Logger(tmp_path, every=1, console=False) as log:
        log.write("loss", 1)
        log.step(100)
        log.write("loss", 77)
        raise MemoryError
    assert rankmeter.read(tmp_path).series("loss") == {100: 1, 101: 77}
