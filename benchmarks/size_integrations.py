"""The runs of sizes.py that go through torch.compile, a framework or a tracker.

Each imports its own package, so that no process holds the others. Its work is in the figures.
"""

import atexit
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import rankmeter
from size_cases import Run, open_logger

STEPS, EVERY = 1_000, 50


def compiled_writes(writes: int) -> Run:
    """One graph writes by name to that many meters. Compiling it is in the time."""
    import torch

    values = torch.rand(writes)
    torch.compile(torch.sin, backend="aot_eager")(values)  # Loads the compiler.

    def run(folder: Path) -> tuple[str, int]:
        with open_logger(folder, EVERY) as log:

            @torch.compile(backend="aot_eager", fullgraph=True)
            def write_all(values: torch.Tensor) -> None:
                for index, value in enumerate(values.unbind()):
                    log.write(f"loss_{index}", value)

            for step in range(1, STEPS + 1):
                write_all(values)
                log.step(step)
        return f"loss_{writes - 1}", STEPS // EVERY

    return run


def lightning_names(names: int) -> Run:
    """100 steps, each with one `log_dict`."""
    import lightning
    import torch
    from rankmeter.lightning import RankmeterCallback

    values = {f"loss_{index}": value for index, value in enumerate(torch.rand(names))}

    class Model(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.layer = torch.nn.Linear(4, 1)

        def training_step(self, batch: torch.Tensor) -> Any:
            self.log_dict(values)
            return self.layer(batch).square().mean()

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return torch.optim.SGD(self.parameters(), lr=0.01)

    def run(folder: Path) -> tuple[str, int]:
        lightning.Trainer(
            accelerator="cpu",
            max_epochs=1,
            logger=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
            callbacks=[RankmeterCallback(folder, every=EVERY, console=False)],
        ).fit(Model(), torch.utils.data.DataLoader(list(torch.rand(800, 4)), batch_size=8))
        return f"loss_{names - 1}", 100 // EVERY

    return run


def trainer_steps(steps: int) -> Run:
    """The model is one linear layer."""
    import torch
    from rankmeter.transformers import RankmeterCallback
    from transformers import Trainer, TrainingArguments

    class Model(torch.nn.Linear):
        def forward(self, input: torch.Tensor) -> Any:
            return {"loss": super().forward(input).square().mean()}

    samples = [{"input": row} for row in torch.rand(800, 4)]

    def run(folder: Path) -> tuple[str, int]:
        arguments = TrainingArguments(
            output_dir=str(folder / "checkpoints"),
            max_steps=steps,
            use_cpu=True,
            report_to="none",
            disable_tqdm=True,
            logging_strategy="no",
            save_strategy="no",
        )
        callback = RankmeterCallback(folder, every=EVERY, console=False)
        Trainer(Model(4, 1), arguments, train_dataset=samples, callbacks=[callback]).train()
        return "train/loss", steps // EVERY

    return run


def accelerate_names(names: int) -> Run:
    """100 steps, each with one `accelerator.log`, whose values all get a point."""
    import torch
    from accelerate import Accelerator
    from rankmeter.accelerate import attach

    values = {f"loss_{index}": value for index, value in enumerate(torch.rand(names))}
    layer = torch.nn.Linear(4, 1)
    descent = torch.optim.SGD(layer.parameters(), lr=0.01)

    def run(folder: Path) -> tuple[str, int]:
        accelerator = Accelerator(cpu=True)
        attach(accelerator, folder, every=EVERY, console=False)
        model, optimizer = accelerator.prepare(layer, descent)
        for batch in torch.rand(100, 8, 4):
            accelerator.backward(model(batch).square().mean())
            optimizer.step()
            optimizer.zero_grad()
            accelerator.log(values)
        accelerator.end_training()
        return f"loss_{names - 1}", 100

    return run


def scratch_folder() -> Path:
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    return Path(folder)


def send_reports(folder: Path, meters: int, sink: rankmeter.Sink) -> tuple[str, int]:
    """Ten reports of that many meters."""
    values = {f"loss_{index}": x for index, x in enumerate(np.random.default_rng(0).random(meters))}
    with open_logger(folder, 1, sink) as log:
        for step in range(1, 11):
            log.write(values)
            log.step(step)
    np.testing.assert_equal(log.health().sink_errors, 0)
    return f"loss_{meters - 1}", 10


def wandb_meters(meters: int) -> Run:
    """Offline. W&B's own process is not counted."""
    import wandb
    from rankmeter.wandb import WandbSink

    tracked = wandb.init(dir=scratch_folder())

    def run(folder: Path) -> tuple[str, int]:
        with tracked:
            name, points = send_reports(folder, meters, WandbSink(tracked))
            last_value = rankmeter.read(folder).series(name)[points]
            np.testing.assert_equal(tracked.summary[name], last_value)
        return name, points

    return run


def mlflow_meters(meters: int) -> Run:
    """Into an SQLite file."""
    import mlflow
    from rankmeter.mlflow import MlflowSink

    store = scratch_folder()
    mlflow.set_tracking_uri(f"sqlite:///{store}/mlflow.db")
    experiment = mlflow.create_experiment("sizes", artifact_location=str(store))
    tracked = mlflow.start_run(experiment_id=experiment)

    def run(folder: Path) -> tuple[str, int]:
        with tracked:
            name, points = send_reports(folder, meters, MlflowSink(tracked))
        stored = mlflow.MlflowClient().get_metric_history(tracked.info.run_id, name)
        np.testing.assert_equal(len(stored), points)
        return name, points

    return run
