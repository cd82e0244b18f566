"""What comes by itself in training, against the Trainer's own logs and TensorBoard callback."""

import collections
import dataclasses
import json
import math
import os
import subprocess
import sys

import numpy as np
import pytest
import rankmeter
import readers
import torch
import transformers
from python.frameworks.transformers_trainer import rig
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.tensorboard import SummaryWriter
from transformers.integrations import TensorBoardCallback


def test_the_tags_and_points_are_those_of_transformers_own_callback(dir, tmp_path):
    theirs = TensorBoardCallback(SummaryWriter(tmp_path / "theirs"))
    parts = {
        "eval_dataset": {"a": rig.texts(3), "b": rig.texts(5)},
        "compute_metrics": lambda prediction: {"size": len(prediction.label_ids)},
    }
    options = {"eval_strategy": "steps", "eval_steps": 3, "include_num_input_tokens_seen": True}
    rig.trainer(dir, theirs, rig.callback(dir), model="llama", parts=parts, **options).train()

    ours, expected = readers.scalars(dir, "rust"), readers.scalars(tmp_path / "theirs", "rust")
    assert ours.keys() - {"time/data"} == expected.keys() >= {"train/loss", "eval/b_size"}
    for tag, points in expected.items():
        assert dict(ours[tag]) == pytest.approx(dict(points), rel=1e-4), tag


@pytest.mark.parametrize("model", rig.MODELS)
@pytest.mark.parametrize("accumulation", [1, 4])  # An epoch has 10 batches.
def test_each_steps_figures_agree_with_the_trainers(dir, model, accumulation):
    options = {"gradient_accumulation_steps": accumulation, "max_grad_norm": 0.1}
    trainer = rig.trainer(dir, model=model, **options)
    trainer.train()
    rig.check_figures(dir, trainer, ["loss", "grad_norm", "learning_rate", "epoch"])
    assert max(rig.series(dir, "train/grad_norm").values()) > trainer.args.max_grad_norm
    assert rig.wrapped(trainer) == []


def test_a_window_covers_every_step_although_the_trainer_never_logs(dir, tmp_path):
    reference = rig.trainer(tmp_path / "reference", gradient_accumulation_steps=2)
    reference.train()
    options = {"logging_strategy": "no", "gradient_accumulation_steps": 2}
    rig.trainer(dir, rig.callback(dir, every=4), **options).train()
    for key, join in ("loss", np.mean), ("grad_norm", np.mean), ("learning_rate", min):
        values = list(rig.logged(reference, key).values())
        expected = {4: join(values[:4]), 6: join(values[4:])}
        assert rig.series(dir, f"train/{key}") == pytest.approx(expected, rel=1e-4)


def test_the_norm_is_there_without_clipping(dir):
    norms = {}

    def measure(state):
        gradients = np.concatenate([p.grad.ravel() for p in trainer.model.parameters()])
        norms[state.global_step + 1] = np.linalg.norm(gradients)

    measuring = rig.on("on_pre_optimizer_step", measure)
    trainer = rig.trainer(dir, measuring, rig.callback(dir), max_grad_norm=0)
    trainer.train()
    assert rig.series(dir, "train/grad_norm") == pytest.approx(norms, rel=1e-5)


@pytest.mark.parametrize("watch", [False, True])
def test_an_overflow_under_a_loss_scaler_is_counted_and_no_alert(dir, watch, monkeypatch):
    trainer = rig.trainer(dir, rig.callback(dir, watch=watch), max_steps=10)
    # Accelerate makes no scaler for a CPU.
    monkeypatch.setattr(type(trainer.accelerator), "mixed_precision", "fp16")
    trainer.accelerator.scaler = torch.amp.GradScaler("cpu", 2.0**127, backoff_factor=2.0**-40)
    trainer.accelerator.native_amp = True
    trainer.train()

    norms = rig.logged(trainer, "grad_norm")
    finite = {step: norm for step, norm in norms.items() if math.isfinite(norm)}
    assert 0 < len(finite) < len(norms)
    assert rig.series(dir, "train/grad_norm") == pytest.approx(finite)
    assert sum(rig.series(dir, "grad/overflows").values()) == len(norms) - len(finite)
    assert rig.alerts(dir) == []


@pytest.mark.parametrize("hidden", [False, True])
def test_a_nan_loss_has_one_alert_with_its_step_whatever_the_trainers_filter(dir, hidden):
    parts = {"train_dataset": rig.points(20, bad=9)}
    options = {"logging_nan_inf_filter": hidden, "gradient_accumulation_steps": 2}
    rig.trainer(dir, rig.callback(dir, every=50), parts=parts, **options).train()
    assert rig.alerts(dir) == [("train/loss", 3, 0), ("train/grad_norm", 3, 0)]


def test_a_nan_can_end_the_training(dir):
    parts = {"train_dataset": rig.points(20, bad=2)}
    trainer = rig.trainer(dir, rig.callback(dir, on_nonfinite="raise"), parts=parts)
    with pytest.raises(rankmeter.NonFiniteError, match="step 2"):
        trainer.train()
    assert rankmeter.read(dir).closed and rig.wrapped(trainer) == []


@pytest.mark.parametrize(
    "options",
    [{}, {"gradient_checkpointing": True}, {"torch_compile_backend": "aot_eager"}],
    ids=["plain", "checkpointed", "compiled"],
)
def test_a_watch_draws_the_layers_and_changes_nothing(dir, options, monkeypatch):
    monkeypatch.setattr("os.environ", os.environ.copy())  # The arguments set variables.
    model = "regression" if "torch_compile_backend" in options else "llama"
    options = {"model": model, "max_steps": 2, "gradient_accumulation_steps": 2, **options}
    unwatched = rig.trainer(dir, transformers.TrainerCallback(), **options)
    unwatched.train()
    trainer = rig.trainer(dir, rig.callback(dir, watch=True), eval_strategy="steps", **options)
    trainer.train()

    rig.check_figures(dir, unwatched)
    assert rig.series(dir, "grad/total") == pytest.approx(rig.logged(trainer, "grad_norm"))
    layer, elements = ("first", 2 * 4) if model == "regression" else ("model.layers.1", 2 * 8 * 8)
    outputs = [row for row in rankmeter.read(dir).points if row["name"] == f"output/{layer}"]
    assert [(row["step"], row["count"]) for row in outputs] == [(s, 2 * elements) for s in (1, 2)]
    assert not trainer.model.get_submodule(layer)._forward_hooks


@pytest.mark.needs(torch="2.10")  # Before, `item` is how a scalar on the CPU is read.
def test_we_read_no_tensor_back(dir, monkeypatch):
    counts = collections.Counter()

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            counts["item"] += operator is torch.ops.aten._local_scalar_dense.default
            return operator(*args, **kwargs or {})

    for name in "cpu", "tolist", "numpy":

        def counted(*args, name=name, method=getattr(torch.Tensor, name), **kwargs):  # noqa: B008
            counts[name] += 1
            return method(*args, **kwargs)

        monkeypatch.setattr(torch.Tensor, name, counted)

    def reads(callback, **options):
        trainer = rig.trainer(dir, callback, optim="sgd", gradient_accumulation_steps=2, **options)
        counts.clear()
        with Counting():
            trainer.train()
        return +counts

    usual = {"eval_strategy": "steps", "eval_steps": 3}
    assert reads(rig.callback(dir), **usual) == reads(transformers.TrainerCallback(), **usual)
    quiet = {"logging_strategy": "no", "logging_nan_inf_filter": False}
    assert reads(rig.callback(dir), **quiet, max_steps=5) == reads(
        rig.callback(dir), **quiet, max_steps=1
    )


def test_data_time_throughput_eta_and_epoch_come_by_themselves(dir):
    rig.trainer(dir, gradient_accumulation_steps=4).train()
    reports = readers.reports(dir)
    assert [report["meters"]["time/data"]["count"] for report in reports] == [4, 4, 2] * 2
    progress = [report["progress"] for report in reports]
    places = [(epoch, step) for epoch in (0, 1) for step in (1, 2, 3)]
    assert [(each["epoch"], each["epoch_step"]) for each in progress] == places
    samples = [each["samples_per_second"] * each["step_seconds"] for each in progress[1:]]
    assert samples == pytest.approx([8, 4, 8, 8, 4])
    assert progress[1]["total_steps"] == 6
    assert progress[1]["eta_seconds"] == pytest.approx(4 * progress[1]["step_seconds"])


def test_hyperparameters_come_from_the_arguments_and_the_config_without_secrets(dir):
    @dataclasses.dataclass
    class Arguments(transformers.TrainingArguments):
        max_new_tokens: int = 5
        wandb_api_key: str = "planted"
        data: str = "https://me:planted@example.invalid/data"
        model_init_kwargs: dict = dataclasses.field(
            default_factory=lambda: {"token": "planted", "stores": [{"password": "planted"}]}
        )

    model = rig.llama()
    model.config.remark = "uses hf_" + "planted" * 5
    model.peft_config = {
        "default": dataclasses.make_dataclass("Lora", ["r", "token"])(4, "planted")
    }
    args = rig.arguments(dir, Arguments, hub_token="planted", max_steps=1)
    rig.Trainer(model, args, train_dataset=rig.texts(2), callbacks=[rig.callback(dir)]).train()

    hparams = rankmeter.read(dir).hparams
    expected = {"learning_rate": 0.01, "max_new_tokens": 5, "model.hidden_size": 8}
    assert hparams.items() >= (expected | {"model.bos_token_id": 1, "peft.default.r": 4}).items()
    assert "example.invalid/data" in json.dumps(hparams)
    assert not any(b"planted" in file.read_bytes() for file in dir.iterdir())


def test_an_unsupported_version_is_refused_with_the_range(tmp_path):
    (tmp_path / "transformers.py").write_text("__version__ = '4.40.2'")
    command = [sys.executable, "-c", "import rankmeter.transformers"]
    errors = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "supports transformers>=4.57,<6, but 4.40.2 is installed" in errors
