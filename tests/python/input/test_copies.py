"""Models that hold a logger and its handles, and cells that run again."""

import copy
import gc
import io
import multiprocessing
import pickle
import subprocess
import sys
import weakref

import pytest
import rankmeter
import torch
from jupyter_client.manager import KernelManager
from python.recording import PATIENCE, quiet_logger
from python.versions import WRITES_IN_GRAPHS
from rankmeter.compat.tensorboard import SummaryWriter
from rankmeter.torch import watch

ONES = torch.ones(1, 2)


class Holder(torch.nn.Sequential):
    def __init__(self, log):
        super().__init__(torch.nn.Linear(2, 2))
        self.log, self.meter, self.timer = log, log.meter("calls", "sum"), log.timer("life")
        self.write, self.watch, self.flush = self.meter.write, watch(log, self), log.flush(0)
        self.flush.result()

    def forward(self, x):
        self.meter.write(1)
        self.write(10)
        self.log.write("calls", 100)
        return super().forward(x)


def through_torch_save(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def write_and_return(meter):
    meter.write(1)
    return meter


def test_a_deep_copy_shares_them_all_even_after_the_close(tmp_path):
    with quiet_logger() as log, SummaryWriter(tmp_path) as writer:
        model = Holder(log)
        model.writer = writer
    twin = copy.deepcopy(model)
    for name in "log", "meter", "timer", "watch", "flush", "writer":
        assert getattr(twin, name) is getattr(model, name)
    assert twin[0].weight is not model[0].weight


def test_a_shallow_copy_has_attributes_of_its_own_and_logs():
    with quiet_logger() as log:
        twin = copy.copy(log)
        twin.prefix = "val/"
        twin.write("x", 2)
        assert (hasattr(log, "prefix"), log.flush(1).result()["x"].value) == (False, 2)


def test_a_pickle_needs_one_name_that_lasts():
    with quiet_logger() as log:
        model = Holder(log)
        saved = pickle.dumps((log, model.meter, model.timer, model.flush), protocol=0)
    assert b"rankmeter\n_load\n" in saved
    assert b"rankmeter._" not in saved


@pytest.mark.parametrize("duplicate", [copy.deepcopy, through_torch_save])
def test_a_copy_in_this_process_writes_to_the_open_logger(duplicate):
    with quiet_logger() as other, quiet_logger() as log:
        other.meter("calls", "sum")
        twin = duplicate(Holder(log))
        twin(ONES)
        assert (twin.log, log.flush(1).result()["calls"].value) == (log, 111)


def test_a_model_that_is_loaded_after_the_close_runs_and_logs_nothing(tmp_path):
    with quiet_logger(tmp_path) as log:
        saved = pickle.dumps(Holder(log))
    with quiet_logger(tmp_path) as later:
        with pytest.warns(RuntimeWarning, match="put a new one in its place"):
            model = through_torch_save(pickle.loads(saved))
        with model.timer, model.log.timer("t"):
            model(ONES).sum().backward()
        torch.compile(model, backend="eager", fullgraph=WRITES_IN_GRAPHS)(ONES)
        model.watch.gradients()
        model.log.step(50)
        model.log.flush(50).result()
        model.log.close()
        model(ONES)
        assert (model.meter.name, model.meter.kind, model.flush.result().step) == (
            "calls",
            "sum",
            0,
        )
        assert list(later.flush(1).result()) == []


def test_another_process_is_warned_once_and_leaves_the_folder_alone(tmp_path):
    script = (
        "import pickle, sys; log, meter = pickle.load(sys.stdin.buffer); "
        "meter.write(5); log.write('x', 5); log.step(50); print(meter.name)"
    )
    with quiet_logger(tmp_path) as log:
        saved = pickle.dumps((log, log.meter("x")))
        done = subprocess.run([sys.executable, "-c", script], input=saved, capture_output=True)
    assert (done.stdout, done.stderr.count(b"of another process")) == (b"x\n", 1)
    assert rankmeter.read(tmp_path).points == []


def test_a_forked_worker_drops_its_writes_and_hands_the_meter_back(capfd):
    with quiet_logger() as log:
        meter = log.meter("x")
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply(write_and_return, (meter,)) is meter
        assert list(log.flush(1).result()) == []
    assert "does nothing in a forked child" in capfd.readouterr().err


def test_a_second_watch_of_a_model_takes_the_first_ones_place():
    model = torch.nn.Sequential(torch.nn.Linear(2, 2))
    with quiet_logger() as ended:
        watch(ended, model)
    with quiet_logger() as log:
        first = watch(log, model)
        with pytest.warns(RuntimeWarning, match="takes the place") as caught:
            second = watch(log, model)
        first.remove()
        model(ONES).sum().backward()
        assert (log.flush(1).result()["output/0"].count, len(caught)) == (2, 1)
        assert len(model[0]._forward_hooks) == 1
        alive = weakref.ref(model)
        del model, second
        gc.collect()
        assert alive() is None


def test_a_script_must_still_close_its_logger_first(tmp_path):
    with quiet_logger(tmp_path), pytest.raises(RuntimeError, match="close it first"):
        quiet_logger(tmp_path)


CELL = """
import rankmeter
runs = globals().get("runs", 0) + 1
log = rankmeter.Logger("{}", every=2, console=False)
for step in 1, 2, 3:
    log.write("x", runs)
    log.step(step)
"""


def test_a_cell_that_runs_again_takes_the_folder_over(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    manager = KernelManager(ip="127.0.0.1", connection_file=str(tmp_path / "kernel.json"))
    manager.start_kernel(cwd=tmp_path)
    client = manager.client()
    client.start_channels()

    def run(cell):
        messages = []
        reply = client.execute_interactive(cell, output_hook=messages.append, timeout=PATIENCE)
        printed = "".join(message["content"].get("text", "") for message in messages)
        return reply["content"].get("ename"), printed.count("takes over")

    try:
        client.wait_for_ready(PATIENCE)
        assert run(CELL.format("run")) == (None, 0)
        assert run("rankmeter.Logger('run', every=-1)") == ("ValueError", 0)
        assert run("old = log; assert 'x' in log.flush(3).result()") == (None, 0)
        assert run(CELL.format(tmp_path / "run")) == (None, 1)
        assert run(CELL.format(tmp_path / "run")) == (None, 1)
        assert run("old.write('x', 9); old.close(); log.close()") == (None, 0)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert rankmeter.read(tmp_path / "run").series("x") == {2: 3, 3: 3}
