"""The Python blocks. Each test supplies the names that its page takes for granted."""

import itertools
import json
import math
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import rankmeter
import readers
import torch
from end_to_end.manual.pages import runs
from launching import MPIRUN, ROOT, run

from python import wandb_files

METERS = "docs/guides/meters.md"
FRAMEWORKS = "docs/guides/frameworks.md"


def execute(code, **names):
    """Runs the block in this process, and returns its variables."""
    exec(code, names)
    return names


def execute_with_logger(code, every=1, **names):
    """The same, with a logger that is called `log`. It flushes what is left at the end."""
    with rankmeter.Logger("runs/a", every=every) as log:
        return execute(code, log=log, **names)


def script(*parts, launcher=(), **variables):
    """Runs the parts as a program of their own, and returns its output."""
    Path("train.py").write_text("\n".join(parts))
    return run(*launcher, sys.executable, "train.py", **variables)


def curves():
    return readers.scalars("runs/a")


def steps_of(curve):
    return [step for step, _ in curve]


TRAINER = """
import os
rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
def train_step(): return float(rank), 1 + 2 * rank
def validate(): return 10.0 * rank
"""


@runs("README.md", code="rankmeter.Logger(")
def test_the_plain_loop_logs_the_weighted_mean_of_two_ranks(code):
    script(TRAINER, code, "assert val_loss == 5", launcher=[MPIRUN], RANKS_PER_NODE=2)
    assert curves()["train/loss"] == [(step, 0.75) for step in range(50, 1001, 50)]
    assert curves()["val/loss"] == [(1000, 5)]


@runs(METERS, code='kind="rate"')
def test_a_mask_weighs_the_losses_and_counts_the_tokens(code):
    losses, mask = torch.tensor([1, 3, math.nan]), torch.tensor([True, True, False])
    execute_with_logger(code, losses=losses, mask=mask, lr=0.25, step=1)
    assert (curves()["train/loss"], curves()["lr"]) == ([(1, 2)], [(1, 0.25)])
    rate = readers.reports("runs/a")[0]["meters"]["tokens_per_second"]
    assert rate["value"] * rate["span"] == pytest.approx(2)


@runs(METERS, code="validate()")
def test_a_validation_is_drawn_at_the_step_before_it(code):
    assert execute_with_logger(code, step=7, validate=lambda: 1.5)["val_loss"] == 1.5
    assert curves() == {"val/loss": [(7, 1.5)]}


@runs(METERS, code="write_each")
def test_vectors_derived_values_and_histograms_are_drawn(code):
    values = {"tokens_by_expert": torch.tensor([5, 6]), "chosen": torch.tensor([0, 63, 63])}
    execute_with_logger(code + "log.write('train/loss', 2)\nlog.step(1)", step=1, **values)
    assert curves() == {
        "moe/load/0": [(1, 5)],
        "moe/load/1": [(1, 6)],
        "train/loss": [(1, 2)],
        "train/perplexity": [(1, pytest.approx(math.exp(2)))],
    }
    ((step, histogram),) = readers.histograms("runs/a")["router/expert"]
    counts = dict(zip(histogram.bucket_limit, histogram.bucket, strict=True))
    assert (step, histogram.num, counts[1], counts[64]) == (1, 3, 1, 2)


@runs(METERS, code="spike=6")
def test_each_step_is_drawn_and_a_spike_is_reported(code):
    with rankmeter.Logger("runs/a") as log:
        execute(code, log=log)
        for step in range(1, 51):
            log.write({"train/accuracy": step, "train/loss": 90 if step == 40 else 2 + step % 3})
            log.step(step)
    assert curves()["train/accuracy"] == [(step, step) for step in range(1, 51)]
    assert steps_of(curves()["train/loss"]) == list(range(1, 51))
    incidents = rankmeter.read("runs/a").incidents
    assert [(one["kind"], one["step"]) for one in incidents] == [("spike", 40)]


ON_A_GPU = """
import rankmeter, torch
from end_to_end.torch_cuda.gpu import on_gpu
log = rankmeter.Logger("runs/a", device=0)
batches, model = iter([on_gpu([1.0, 2.0])]), torch.sum
"""


@runs(METERS, code="log.timer(")
def test_timers_on_the_host_and_on_an_emulated_gpu_write_their_seconds(code):
    script(
        *(ON_A_GPU, code, "torch.cuda.synchronize()\nlog.flush(1)\nlog.close()"),
        PYTHONPATH=f"{os.environ['RANKMETER_EMULATED_PYTHON']}:{ROOT / 'tests'}",
        LD_PRELOAD=os.environ["RANKMETER_EMULATOR"],
    )
    meters = readers.reports("runs/a")[0]["meters"]
    assert {name: meter["count"] for name, meter in meters.items()} == {
        "time/data": 1,
        "time/forward": 1,
    }


@runs("docs/guides/progress.md", code="log.progress(")
def test_samples_give_a_throughput_and_the_total_an_eta(code):
    saved = []
    execute(code, train_step=lambda: None, save_checkpoint=lambda: saved.append(True))
    progress = [report["progress"] for report in readers.reports("runs/a")]
    assert (len(saved), len(progress)) == (2, 20)
    assert progress[0]["eta_seconds"] > 0
    figures = readers.scalars_by_run("runs/a")["."]
    seconds, samples = figures["rankmeter/step_seconds"], figures["rankmeter/samples_per_second"]
    assert seconds[-1][1] * samples[-1][1] == pytest.approx(512, rel=1e-3)


@runs("docs/guides/troubleshooting.md", code="on_alert=page_me")
def test_the_callback_hears_which_batch_held_a_nan(code):
    def batches():
        for number in itertools.count(1):
            if number == 60:
                names["log"].write("train/loss", math.nan)
            yield SimpleNamespace(source=f"shard-{number}")

    pages = []
    names = {"page_me": pages.append, "batches": batches()}
    exec(code, names)
    (alert,) = (page for page in pages if isinstance(page, rankmeter.Alert))
    assert (alert.step, alert.note) == (60, "shard-60")
    assert steps_of(curves()["time/data"]) == [50, 100]


class Doubler(torch.nn.Module):
    """Its loss is the sum of twice the batch."""

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.constant_(self.layer.weight, 2)

    def forward(self, batch):
        return self.layer(batch).sum()


@runs("docs/guides/watching.md", code="rankmeter.torch.watch")
def test_a_watch_draws_each_layers_output_gradient_and_weight(code):
    model = Doubler()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    execute_with_logger(code, model=model, optimizer=optimizer, loader=[torch.ones(1)] * 2)
    assert curves()["output/layer"] == curves()["weight/layer.weight"] == [(1, 2), (2, 1.5)]
    for name in "output_grad/layer", "grad/layer.weight", "grad/total":
        assert curves()[name] == [(1, 1), (2, 1)]


@runs("docs/reference/python.md", code="@torch.compile")
def test_a_write_stays_inside_a_compiled_graph(code):
    model = Doubler().layer.requires_grad_(False)
    execute_with_logger(code + "log.step(1)", model=model, batch=torch.tensor([[1.0], [7.0]]))
    assert curves() == {"output": [(1, 10)]}


@runs("docs/reference/python.md", code="class Best(")
def test_a_sink_of_your_own_gets_every_report(code):
    best = execute(code)["Best"]()
    with rankmeter.Logger(sinks=[best], every=1) as log:
        for step, loss in enumerate([3, None, 1, 2], 1):
            log.write({"train/loss": 0, "val/loss": loss})
            log.step(step)
    assert (best.loss, log.health().sink_errors) == (1, 0)


@runs("docs/reference/reading.md", code="rankmeter.read(")
def test_a_run_is_read_into_a_table(code, capsys):
    with rankmeter.Logger("runs/a", every=1, console=False) as log:
        for step in 1, 2:
            log.write({"train/loss": 10 * step, "lr": 0.5})
            log.step(step)
    table = execute(code)["table"]
    assert capsys.readouterr().out == "2 {1: 10.0, 2: 20.0} []\n"
    assert table.to_dict() == {"train/loss": {1: 10, 2: 20}, "lr": {1: 0.5, 2: 0.5}}


@runs("docs/reference/presets.md", code="rankmeter.Preset(")
def test_a_preset_writes_the_other_loggers_tags_and_files(code):
    execute(code, loss=1.5)
    curve = readers.scalars("runs/vissl/tb_logs")["Training/Loss"]
    assert {value for _, value in curve} == {1.5}
    assert readers.json_lines("runs/vissl/stdout.json")[0]["loss"] == 1.5


IMAGINAIRE = """
set_summary_writer("runs/a")
meter = Meter("loss")
meter.write(1)
meter.write(2)
meter.flush(5)
"""


@runs("docs/reference/presets.md", code="compat.imaginaire")
def test_imaginaires_calls_work_after_the_import_is_replaced(code):
    script(code, IMAGINAIRE)
    assert curves() == {"loss": [(5, 1.5)]}


LIGHTNING = """
import torch
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
    def training_step(self, batch):
        self.log("train/loss", batch.sum())
        self.trainer.should_stop = self.global_step == 99
        return self.weight * batch.sum()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())
trainer.fit(Model(), torch.utils.data.DataLoader(torch.arange(1000.0)))
"""


@runs(FRAMEWORKS, code="lightning.Trainer(")
def test_one_line_logs_lightning(code):
    script(code, LIGHTNING, CUDA_VISIBLE_DEVICES="")
    assert curves()["train/loss"] == [(50, 24.5), (100, 74.5)]


TRANSFORMERS = """
import torch, transformers
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
    def forward(self, x):
        return {"loss": 0 * self.weight + x.mean()}
model, data = Model(), [{"x": torch.tensor(1.5)}] * 8
args = transformers.TrainingArguments("out", max_steps=100, use_cpu=True, report_to="none")
"""


@runs(FRAMEWORKS, code="rankmeter.transformers")
def test_one_line_logs_transformers(code):
    script(TRANSFORMERS, code, "trainer.train()")
    assert curves()["train/loss"] == [(50, 1.5), (100, 1.5)]


@runs(FRAMEWORKS, code="accelerate.attach(")
def test_one_line_logs_accelerate(code):
    script("import torch\nloss = torch.tensor(1.5)", code, CUDA_VISIBLE_DEVICES="")
    assert [value for _, value in curves()["train/loss"]] == [1.5]


@runs(FRAMEWORKS, code="SummaryWriter(")
def test_the_summary_writer_takes_a_tensor(code):
    execute(code, loss=torch.tensor(1.5, requires_grad=True), step=3)
    assert curves() == {"train/loss": [(3, 1.5)]}


@runs("docs/guides/trackers.md", code="WandbSink(")
def test_wandb_gets_the_curve(code, tmp_path):
    script("rank, loss = 0, 1.5", code, **wandb_files.environment(tmp_path))
    assert wandb_files.Offline(tmp_path).series("train/loss") == [(1, 1.5)]


MLFLOW = """
import json, pathlib
history = mlflow.MlflowClient().get_metric_history(run.info.run_id, "train/loss")
pathlib.Path("history.json").write_text(json.dumps([[one.step, one.value] for one in history]))
"""


@runs("docs/guides/trackers.md", code="MlflowSink(")
def test_mlflow_gets_the_curve(code, tmp_path):
    script("rank, loss = 0, 1.5", code, MLFLOW, MLFLOW_TRACKING_URI=f"sqlite:///{tmp_path}/runs.db")
    assert json.loads(Path("history.json").read_text()) == [[1, 1.5]]
