"""Tiny models and Trainers, and what the Trainer itself has logged."""

import math

import pytest
import rankmeter
import torch
import transformers
from rankmeter.transformers import RankmeterCallback
from transformers.modeling_outputs import SequenceClassifierOutput

transformers.logging.set_verbosity_error()
IS_5 = int(transformers.__version__.split(".")[0]) >= 5


class Regression(torch.nn.Module):
    """Takes no `num_items_in_batch`, so the Trainer scales its loss."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first = torch.nn.Linear(3, 4)
        self.second = torch.nn.Linear(4, 1)

    def forward(self, x, labels=None):
        logits = self.second(self.first(x).tanh())[:, 0]
        return SequenceClassifierOutput(loss=(logits - labels).square().mean(), logits=logits)


def points(count, bad=None):
    random = torch.Generator().manual_seed(count)
    rows = torch.randn(count, 3, generator=random)
    if bad is not None:
        rows[bad] = math.nan
    return [{"x": x, "labels": 3 * x.sum()} for x in rows]


def llama():
    """Takes `num_items_in_batch`, and scales its own loss."""
    torch.manual_seed(0)
    sizes = {"vocab_size": 16, "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, num_attention_heads=2))


def texts(count):
    """They differ in how many of their tokens count."""
    rows = torch.randint(3, 16, (count, 8), generator=torch.Generator().manual_seed(count))
    return [
        {"input_ids": row, "labels": row.masked_fill(torch.arange(8) < index % 6, -100)}
        for index, row in enumerate(rows)
    ]


MODELS = {"regression": (Regression, points), "llama": (llama, texts)}


class Trainer(transformers.Trainer):
    """Takes its samples in order, so that a test knows who gets which."""

    def _get_train_sampler(self, *_):
        return None


def callback(dir, **options):
    return RankmeterCallback(dir, **{"every": 1, "console": False, **options})


def arguments(dir, kind=transformers.TrainingArguments, **given):
    defaults = {
        "output_dir": f"{dir}.out",
        "use_cpu": True,
        "report_to": [],
        "disable_tqdm": True,
        "per_device_train_batch_size": 2,
        "per_device_eval_batch_size": 2,
        "learning_rate": 0.01,
        "max_steps": 6,
        "logging_steps": 1,
        "save_strategy": "no",
    }
    return kind(**defaults | given)


def trainer(dir, *callbacks, kind=Trainer, model="regression", parts=None, **given):
    """With our callback, unless others are given. `parts` go to the Trainer, the rest to `args`."""
    make, data = MODELS[model]
    defaults = {"model": make(), "train_dataset": data(20), "eval_dataset": data(7)}
    made = kind(
        args=arguments(dir, **given),
        callbacks=list(callbacks) or [callback(dir)],
        **defaults | (parts or {}),
    )
    made.remove_callback(transformers.PrinterCallback)
    return made


def on(event, action):
    """A callback that calls `action(state)` at that event."""

    def handle(self, args, state, control, **kwargs):
        action(state)

    return type(event, (transformers.TrainerCallback,), {event: handle})()


def fail_at(event, step, error=MemoryError):
    def fail(state):
        if state.global_step == step:
            raise error("as the test has planned")

    return on(event, fail)


def logged(trainer, key):
    return {entry["step"]: entry[key] for entry in trainer.state.log_history if key in entry}


def series(dir, name):
    return rankmeter.read(dir).series(name)


def alerts(dir):
    return [(a["meter"], a["step"], a["rank"]) for a in rankmeter.read(dir).alerts]


def check_figures(dir, trainer, keys=("loss", "grad_norm", "learning_rate")):
    """transformers 4 rounds the loss to four places."""
    for key in keys:
        expected = pytest.approx(logged(trainer, key), rel=1e-5, abs=1e-12 if IS_5 else 1e-4)
        assert series(dir, f"train/{key}") == expected, key


def wrapped(trainer):
    """The attributes that hold something of ours."""
    owners = trainer, trainer.accelerator, trainer.callback_handler
    members = [member for owner in owners for member in vars(owner).items()]
    return [name for name, value in members if type(value).__module__.startswith("rankmeter")]
