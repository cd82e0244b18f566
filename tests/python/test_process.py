"""Imports, forks and the ways in which a process ends."""

import subprocess
import sys
import textwrap

import pytest
import rankmeter
from python.recording import PATIENCE
from python.scripts import run


def test_it_needs_neither_torch_nor_numpy_nor_mpi4py(tmp_path):
    script = """
        with rankmeter.Logger(DIR) as log:
            log.write("x", [1, 2])
            log.step(1)
        assert not {"torch", "numpy", "mpi4py"} & set(sys.modules)
    """
    assert run(tmp_path, script) == ""
    assert rankmeter.read(tmp_path).series("x") == {1: 1.5}


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_it_works_while_another_thread_imports_a_library(tmp_path, library):
    (tmp_path / f"{library}.py").write_text("import sys; sys.begun.set(); sys.never.wait()")
    script = f"""
        sys.begun, sys.never = threading.Event(), threading.Event()
        sys.path.insert(0, DIR)
        with rankmeter.Logger(DIR) as log:
            threading.Thread(target=__import__, args=[{library!r}], daemon=True).start()
            sys.begun.wait()
            log.write("x", [1, 2])
            log.step(1)
    """
    assert run(tmp_path, script) == ""
    assert rankmeter.read(tmp_path).series("x") == {1: 1.5}


def test_a_second_watch_may_begin_while_another_thread_imports_the_compiler(tmp_path):
    script = """
        import torch, rankmeter.torch

        with rankmeter.Logger(DIR) as log:
            rankmeter.torch.watch(log, torch.nn.Sequential(torch.nn.ReLU())).remove()
            assert "torch._dynamo" not in sys.modules
            threading.Thread(target=__import__, args=["torch._dynamo"]).start()
            while "torch._dynamo" not in sys.modules:
                time.sleep(0.001)
            watch = rankmeter.torch.watch(log, torch.nn.Sequential(torch.nn.ReLU()))
            assert not torch._dynamo.config.skip_nnmodule_hook_guards
    """
    run(tmp_path, script)


@pytest.mark.parametrize(
    ("ending", "status"), [("pass", 0), ("sys.exit(3)", 3), ("raise KeyError", 1)]
)
def test_a_logger_that_nobody_holds_or_closes_works_and_ends_with_the_process(
    tmp_path, ending, status
):
    script = f"""
        import gc

        class Last(rankmeter.Sink):
            def on_close(self, progress):
                open(DIR + "/sink-closed", "w").close()

        log = rankmeter.Logger(DIR, sinks=[Last()])
        meter = log.meter("x")
        log.step(1)
        del log
        gc.collect()
        meter.write(2)
        {ending}
    """
    run(tmp_path, script, status)
    result = rankmeter.read(tmp_path)
    assert (result.series("x"), result.closed) == ({1: 2}, True)
    assert (tmp_path / "sink-closed").exists()


def test_a_closed_logger_lets_go_of_its_sinks(tmp_path):
    script = """
        import weakref

        class Holder(rankmeter.Sink):
            def on_report(self, report):
                pass

        sink = Holder()
        sink.log = rankmeter.Logger(DIR, sinks=[sink])
        sink.log.close()
        gone = weakref.ref(sink)
        del sink
        assert gone() is None
    """
    assert run(tmp_path, script) == ""


@pytest.mark.parametrize("hang", ["time.sleep(0.001)", "pass", "threading.Event().wait()"])
def test_a_hung_sink_and_callback_do_not_spoil_the_exit(tmp_path, hang):
    script = f"""
        hung = threading.Semaphore(0)

        def hang(*_):
            hung.release()
            while True:
                {hang}

        class Hung(rankmeter.Sink):
            on_report = hang

        class SlowToDie:  # Lets the threads ask a finalising interpreter for the GIL.
            def __del__(self, sleep=time.sleep):
                sleep(0.1)

        sys.slow = SlowToDie()
        log = rankmeter.Logger(DIR, timeout=0.5, sinks=[Hung()], on_alert=hang)
        log.write("x", [1, float("nan")])
        log.flush(1)
        hung.acquire()
        hung.acquire()
        while not rankmeter.read(DIR).points:
            time.sleep(0.01)
    """
    assert "stuck" in run(tmp_path, script)
    assert rankmeter.read(tmp_path).series("x") == {1: 1}


def test_a_daemon_thread_inside_the_logger_does_not_spoil_the_exit(tmp_path):
    script = """
        log = rankmeter.Logger(DIR)
        flush = log.flush(1)
        started = threading.Event()

        def ask():
            while True:
                flush.result()
                started.set()

        threading.Thread(target=ask, daemon=True).start()
        started.wait()
    """
    assert run(tmp_path, script) == ""


def test_a_forked_child_warns_once_and_leaves_the_parents_run_alone(tmp_path):
    script = """
        import warnings

        warnings.simplefilter("ignore", DeprecationWarning)

        class Busy(rankmeter.Sink):
            def on_report(self, report):
                pass

        with rankmeter.Logger(DIR, sinks=[Busy()]) as log:
            log.write("x", 1)
            log.flush(1)
            if not (child := os.fork()):
                log.write({"x": 100, "new": 1})
                assert log.flush(2).result().partial
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
            log.write("x", 2)
            log.step(2)
    """
    assert run(tmp_path, script).count("forked child") == 1
    points = rankmeter.read(tmp_path).points
    assert [(point["name"], point["value"]) for point in points] == [("x", 1), ("x", 2)]


@pytest.mark.parametrize("error", ["MemoryError()", "KeyboardInterrupt()", "SystemExit(1)"])
@pytest.mark.parametrize("scope", ["log", "contextlib.nullcontext()"])
def test_a_step_that_was_cut_short_does_not_replace_the_last_report(tmp_path, error, scope):
    script = f"""
        import contextlib, multiprocessing

        def work():
            log = rankmeter.Logger(DIR, every=1)
            with {scope}:
                log.write("x", 1)
                log.step(1)
                log.write("x", 99)
                raise {error}

        worker = multiprocessing.get_context("fork").Process(target=work)
        worker.start()
        worker.join()
    """
    run(tmp_path, script)
    assert rankmeter.read(tmp_path).series("x") == {1: 1, 2: 99}


WORK = """
import rankmeter
log = rankmeter.Logger(DIR, every=2, console=False)
log.write("x", 1)
log.step(1)
log.step(2)
log.write("x", 3)
"""


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
@pytest.mark.parametrize(("ending", "series"), [("", {2: 2}), ("1 / 0", {2: 1, 3: 3})])
def test_a_logger_of_a_multiprocessing_worker_ends_as_it_does(tmp_path, method, ending, series):
    script = f"""
        import multiprocessing

        arguments = {WORK + ending!r}, {{"DIR": DIR}}
        worker = multiprocessing.get_context({method!r}).Process(target=exec, args=arguments)
        worker.start()
        worker.join()
    """
    assert bool(run(tmp_path, script)) == bool(ending)
    assert rankmeter.read(tmp_path).series("x") == series


@pytest.mark.parametrize(
    ("variables", "remedy"),
    [
        ({"RANK": "1", "WORLD_SIZE": "4", "LOCAL_RANK": "1"}, "init_process_group"),
        ({"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "4"}, "install an mpi4py"),
    ],
)
def test_ranks_that_cannot_be_reached_are_an_error(tmp_path, variables, remedy):
    errors = run(tmp_path, "sys.modules['mpi4py'] = None; rankmeter.Logger(DIR)", 1, **variables)
    assert "4 ranks, but there is no way to reach them" in errors
    assert remedy in errors
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("call", ["constructor", "flush", "close"])
@pytest.mark.parametrize("raised", ["KeyboardInterrupt", "SystemExit"])
def test_a_signal_that_ends_a_wait_for_other_ranks_raises_its_own_exception(tmp_path, call, raised):
    script = f"""
        import signal

        class Lonely(rankmeter._transport.link.Link):  # As MPI below MPI_THREAD_MULTIPLE.
            rank, size, allows_threads = 0, 2, False
            answers = {call != "constructor"}

            def connect(self):
                yield

            def all_reduce(self, sums, maxima):
                while not self.answers:
                    signal.raise_signal(signal.SIGTERM)
                    yield
                half = len(sums) // 2
                sums[half:] = sums[:half]  # Asked where it is, the other rank says the same.

            def close(self):
                pass

        def handler(*_):
            raise {raised}

        signal.signal(signal.SIGTERM, handler)
        rankmeter._logger.find_link = lambda *_: Lonely()
        try:
            log = rankmeter.Logger(DIR)
            Lonely.answers = False
            log.{"flush(1)" if call == "flush" else "close()"}
        except {raised}:
            sys.exit(7)
    """
    run(tmp_path, script, 7)


@pytest.mark.parametrize("first", [True, False], ids=["before", "after"])
def test_it_shares_a_process_with_torch_and_tensorboard_in_either_order(tmp_path, first):
    imports = ["import rankmeter", "import torch, torch.utils.tensorboard"]
    script = f"""
        {"; ".join(imports if first else imports[::-1])}
        with rankmeter.Logger("ours") as log, torch.utils.tensorboard.SummaryWriter("its") as its:
            log.write("x", torch.tensor(2.0))
            log.step(1)
            its.add_scalar("x", 2, 1)
        from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
        for dir in "ours", "its":
            assert [point.value for point in EventAccumulator(dir).Reload().Scalars("x")] == [2]
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=PATIENCE)
