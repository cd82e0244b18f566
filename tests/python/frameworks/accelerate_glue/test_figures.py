"""What comes by itself, and what becomes of the values that a script logs."""

import argparse
import collections
import functools

import numpy as np
import pytest
import rankmeter
import readers
from accelerate import skip_first_batches
from accelerate.utils import DataLoaderConfiguration
from python.frameworks.accelerate_glue.scripts import (
    attach,
    gradient_norm,
    loss_of,
    network,
    prepare,
    series,
    train_step,
)
from python.versions import has
from torch.nn.utils import clip_grad_norm_
from torch.optim.lr_scheduler import CosineAnnealingLR, LambdaLR, OneCycleLR
from torch.overrides import TorchFunctionMode


@pytest.mark.parametrize("clip", ["clip_grad_norm_", "clip_grad_value_", "torch's", None])
def test_the_gradient_norm_is_that_before_clipping_and_the_rate_that_of_the_step(
    accelerator, tmp_path, clip
):
    attach(accelerator, tmp_path, every=1)
    model, optimizer, loader = prepare(accelerator, batches=3)
    scheduler = accelerator.prepare(LambdaLR(optimizer, lambda done: 0.5**done))
    norms = {}
    for step, batch in enumerate(loader, 1):
        clip_grad_norm_(network().parameters(), 1)  # Another model's is none of our business.
        accelerator.backward(loss_of(model, batch))
        norms[step] = gradient_norm(model)
        if clip:
            getattr(accelerator, clip, clip_grad_norm_)(model.parameters(), 1e-4)
            assert gradient_norm(model) < 1e-3 < norms[step]
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
    accelerator.end_training()
    assert series(tmp_path, "grad/total") == pytest.approx(norms)
    assert series(tmp_path, "lr") == pytest.approx({1: 0.1, 2: 0.05, 3: 0.025})


@pytest.mark.parametrize("dispatch", [False, True])
def test_each_batch_for_training_is_timed_also_after_some_were_skipped(
    new_accelerator, tmp_path, dispatch
):
    config = DataLoaderConfiguration(dispatch_batches=dispatch)
    accelerator = new_accelerator(dataloader_config=config)
    attach(accelerator, tmp_path, every=100)
    model, optimizer, loader = prepare(accelerator)
    for batches in skip_first_batches(loader, 4), loader, accelerator.skip_first_batches(loader, 3):
        for batch in batches:
            train_step(accelerator, model, optimizer, batch)
    accelerator.end_training()
    (report,) = readers.reports(tmp_path)
    assert report["step"] == report["meters"]["time/data"]["count"] == 11
    progress = report["progress"]
    assert progress["samples_per_second"] * progress["step_seconds"] == pytest.approx(2)


def as_diffusers(optimizer, num_training_steps=40):
    return LambdaLR(optimizer, lambda done: 1 - done / num_training_steps)


def as_transformers(optimizer):
    from transformers.optimization import get_linear_schedule_with_warmup

    return get_linear_schedule_with_warmup(optimizer, 2, num_training_steps=30)


@pytest.mark.parametrize(
    ("options", "config", "schedule", "total"),
    [
        ({}, argparse.Namespace(max_train_steps=1e4), as_diffusers, 10_000),
        ({"total_steps": 9}, {"max_train_steps": 20}, as_diffusers, 9),
        ({}, {"max_train_steps": 20, "max_steps": -1}, as_diffusers, 20),
        ({}, {"max_train_steps": None}, as_diffusers, 40),
        ({}, {}, as_transformers, 30),
        ({}, {}, functools.partial(OneCycleLR, max_lr=0.1, total_steps=50), 50),
        (
            {},
            {"max_steps": 5, "total_steps": 6},
            functools.partial(CosineAnnealingLR, T_max=7),
            None,
        ),
    ],
)
def test_the_eta_comes_from_what_is_unambiguous(
    accelerator, tmp_path, options, config, schedule, total
):
    attach(accelerator, tmp_path, **options)
    model, optimizer, loader = prepare(accelerator, batches=2)
    accelerator.prepare(schedule(optimizer))
    accelerator.init_trackers("project", config)
    for batch in loader:
        train_step(accelerator, model, optimizer, batch)
    accelerator.end_training()
    progress = readers.reports(tmp_path)[-1]["progress"]
    assert progress.get("total_steps") == total
    assert ("eta_seconds" in progress) == (total is not None)


def test_other_trackers_get_what_they_got_and_we_get_the_same(new_accelerator, tmp_path):
    accelerator = new_accelerator(log_with="tensorboard", project_dir=tmp_path)
    attach(accelerator, tmp_path / "ours", every=1)
    accelerator.init_trackers("theirs", config={"width": 4, "name": "tiny"})
    model, optimizer, loader = prepare(accelerator, batches=1)
    loss = train_step(accelerator, model, optimizer, next(iter(loader)))
    values = {"loss": loss, "text": "hello", "prf": {"p": 0.5}, "n": np.float64(2), "none": None}
    with pytest.warns(RuntimeWarning, match="leaves out picture") as caught:
        for _ in range(2):
            accelerator.log({"picture": object()})
    accelerator.log(values, step=17)
    accelerator.end_training()
    assert len(caught) == 1

    runs = readers.scalars_by_run(tmp_path)
    assert runs["theirs"] == {"loss": [(17, loss.item())], "n": [(17, 2)]}
    assert runs["theirs/prf_p"] == {"prf": [(17, 0.5)]}
    ours = [runs["ours"][name] for name in ("loss", "n", "prf/p")]
    assert ours == [[(1, loss.item())], [(1, 2)], [(1, 0.5)]]
    assert readers.text(tmp_path / "ours")["text"] == [(1, "hello")]
    assert rankmeter.read(tmp_path / "ours").hparams == {"width": 4, "name": "tiny"}


class ReadBacks(TorchFunctionMode):
    """Counts the calls that would wait for a GPU."""

    NAMES = ("item", "tolist", "cpu", "numpy", "__float__", "__int__", "__bool__", "__array__")

    def __init__(self):
        super().__init__()
        self.counts = collections.Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in self.NAMES:
            self.counts[function.__name__] += 1
        return function(*args, **(kwargs or {}))


def test_we_read_no_tensor_back_and_change_no_bit(new_accelerator, tmp_path):
    def run(attached):
        accelerator = new_accelerator()
        if attached:
            attach(accelerator, tmp_path, watch=True)
        model, optimizer, loader = prepare(accelerator)
        with ReadBacks() as read_backs:
            for batch in loader:
                accelerator.backward(loss := loss_of(model, batch))
                norm = accelerator.clip_grad_norm_(model.parameters(), 0.1)
                optimizer.step()
                accelerator.log({"loss": loss, "norm": norm})
            loss.tolist()
        accelerator.end_training()
        if not has(torch="2.10"):  # That is how a scalar on the CPU is read there.
            del read_backs.counts["item"]
        return read_backs.counts, [parameter.tolist() for parameter in model.parameters()]

    plain = run(attached=False)
    assert run(attached=True) == plain
    assert plain[0]["tolist"] == 1
    assert list(series(tmp_path, "loss")) == [1, 2, 3, 4, 5, 6]
