"""Which step a value lands on, and the figures that come by themselves."""

import math

import lightning
import numpy as np
import pytest
import rankmeter
import readers
import torch
import torchmetrics
from lightning.pytorch.plugins import MixedPrecision
from pytest import approx
from python.frameworks.lightning_callback import rig
from python.frameworks.lightning_callback.rig import Model, blamed, fit, loader, names, norm
from python.recording import Recording
from torch.utils.data import DataLoader, IterableDataset


class Norms(lightning.Callback):
    """The gradient norm at the first closure of each step, before clipping."""

    def __init__(self):
        self.by_step = {}

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.by_step.setdefault(trainer.global_step + 1, norm(optimizer.param_groups[0]["params"]))


class Manual(Model):
    """Updates after every other batch."""

    def __init__(self, wrapped):
        super().__init__()
        self.automatic_optimization = False
        self.wrapped = wrapped
        self.norms = []

    def training_step(self, batch, batch_idx):
        self.manual_backward(super().training_step(batch, batch_idx))
        if batch_idx % 2:
            self.norms.append(norm(self.parameters()))
            self.optimizers(use_pl_optimizer=self.wrapped).step()
            self.zero_grad()


def in_pairs(losses):
    return dict(enumerate(np.reshape(losses, (-1, 2)).mean(1), 1))


def test_accumulated_batches_make_one_step_and_the_norm_is_before_clipping(tmp_path):
    model, norms = Model(), Norms()
    options = {"accumulate_grad_batches": 2, "gradient_clip_val": 1e-3, "max_epochs": 2}
    run = fit(tmp_path, model, callbacks=[norms], **options)
    assert run.series("loss") == approx(in_pairs(model.losses))
    assert run.series("grad/total") == approx(norms.by_step)
    assert run.series("epoch") == {3: 0, 6: 1}


@pytest.mark.parametrize("manual", [False, True])
def test_a_validation_between_the_batches_of_a_step_lands_on_the_step_before(tmp_path, manual):
    model = Manual(wrapped=True) if manual else Model()
    model.in_training = lambda batch: model.log("x", math.nan if batch[0, 0] == 4 else 1.0)
    accumulation = 1 if manual else 2
    run = fit(
        tmp_path, model, val=loader(3), val_check_interval=3, accumulate_grad_batches=accumulation
    )
    assert run.series("val") == {1: 101, 3: 301}
    assert run.series("loss") == approx(in_pairs(model.losses))
    assert blamed(run) == [("x", 2, 0)]


def test_the_sanity_check_is_left_out(tmp_path):
    run = fit(tmp_path, Model(), val=loader(3), every=4, num_sanity_val_steps=2)
    assert run.series("val") == {6: 601}
    assert [report["step"] for report in readers.reports(tmp_path)] == [4, 6, 6]


@pytest.mark.parametrize(
    "options, steps, validations",
    [
        ({"limit_train_batches": 2, "limit_val_batches": 1, "max_epochs": 2}, 4, [2, 4]),
        ({"overfit_batches": 2, "max_epochs": 2}, 4, [2, 4]),
        ({"max_steps": 8, "max_epochs": -1, "val_check_interval": 0.5}, 8, [3, 6]),
        ({"max_epochs": 2, "check_val_every_n_epoch": 2, "accumulate_grad_batches": 4}, 4, [4]),
    ],
)
def test_the_trainers_limits_give_the_steps_and_their_total(tmp_path, options, steps, validations):
    run = fit(tmp_path, Model(), val=loader(), **options)
    assert list(run.series("loss")) == list(range(1, steps + 1))
    assert list(run.series("val")) == validations
    assert run.progress["total_steps"] == steps


def test_the_learning_rate_is_the_one_that_the_step_used(tmp_path):
    class Scheduled(Model):
        def configure_optimizers(self):
            groups = [{"params": layer.parameters()} for layer in self.net]
            optimizer = torch.optim.SGD(groups, lr=0.5)
            halving = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
            return [optimizer], [{"scheduler": halving, "interval": "step"}]

    run = fit(tmp_path, Scheduled())
    assert run.series("lr/0") == run.series("lr/1") == {step: 0.5**step for step in range(1, 7)}


@pytest.mark.parametrize("wrapped", [True, False], ids=["lightning's", "bare"])
def test_manual_optimization_steps_with_its_optimizer(tmp_path, wrapped):
    model = Manual(wrapped)
    run = fit(tmp_path, model, max_epochs=2)
    assert run.series("loss") == approx(in_pairs(model.losses))
    assert run.series("grad/total") == approx(dict(enumerate(model.norms, 1)))
    assert not model.trainer.optimizers[0]._optimizer_step_pre_hooks


def test_steps_that_lightning_does_not_count_survive_a_resume(tmp_path):
    first = Manual(wrapped=False)
    fit(tmp_path, first)
    first.trainer.save_checkpoint("a.ckpt")
    trainer = rig.trainer(rig.callback(tmp_path), max_epochs=2)
    trainer.fit(Manual(wrapped=False), loader(), ckpt_path="a.ckpt")
    assert list(rankmeter.read(tmp_path).series("loss")) == [1, 2, 3, 4, 5, 6]


def test_each_of_two_optimizers_counts_only_its_own_gradients(tmp_path):
    class Rivals(Model):
        """Each backward pass leaves gradients in both layers."""

        def __init__(self):
            super().__init__()
            self.automatic_optimization = False
            self.norms = {}

        def training_step(self, batch, batch_idx):
            own = []
            for layer, optimizer in zip(self.net, self.optimizers(), strict=True):
                optimizer.zero_grad()
                self.manual_backward(self.loss(batch))
                own.append(norm(layer.parameters()))
                optimizer.step()
                assert all(parameter.grad is not None for parameter in self.parameters())
            self.norms[self.global_step] = math.hypot(*own)
            self.log("x", batch[0, 0])

        def configure_optimizers(self):
            return [torch.optim.SGD(layer.parameters(), lr=0.01) for layer in self.net]

    model = Rivals()
    run = fit(tmp_path / "each", model)
    assert run.series("grad/total") == approx(model.norms)
    assert run.progress["total_steps"] == 12
    run = fit(tmp_path / "odd", Rivals(), every=5, watch=True)
    assert run.series("x") == {6: 2, 10: 7, 12: 10}
    assert list(run.series("grad/net.0.bias")) == list(run.series("grad/net.1.bias")) == [6, 10, 12]


def test_a_line_search_counts_its_first_gradients(tmp_path):
    class Searching(Model):
        def configure_optimizers(self):
            return torch.optim.LBFGS(self.parameters(), lr=0.1, max_iter=3)

    model, norms = Searching(), Norms()
    run = fit(tmp_path, model, callbacks=[norms])
    assert len(model.losses) > 6
    assert run.series("grad/total") == approx(norms.by_step)


def test_under_a_scaler_the_norm_is_unscaled_and_an_overflow_is_no_alert(tmp_path):
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**19, backoff_factor=2.0**-10)
    norms, precision = Norms(), MixedPrecision("16-mixed", "cpu", scaler)
    run = fit(tmp_path, Model(), callbacks=[norms], plugins=[precision])
    assert not math.isfinite(norms.by_step.pop(1))
    assert dict(readers.scalars(tmp_path)["grad/total"]) == approx(norms.by_step)
    assert sum(run.series("grad/overflows").values()) == 1
    assert run.alerts == []


def test_watch_names_the_layer_of_a_nan_and_leaves_torchmetrics_alone(tmp_path):
    class Spoilt(Model):
        def __init__(self):
            super().__init__()
            self.mean = torchmetrics.MeanMetric()

        def in_training(self, batch):
            self.mean(batch)

        def on_train_batch_start(self, batch, batch_idx):
            if batch_idx == 3:
                self.net[1].bias.data.fill_(math.nan)

    model = Spoilt()
    run = fit(tmp_path, model, every=50, watch=True)
    assert (run.alerts[0]["module"], run.alerts[0]["step"]) == ("net.1", 4)
    assert {n for n in names(run) if n.startswith("output/")} == {"output/net.0", "output/net.1"}
    assert not any(module._forward_hooks for module in model.modules())


@pytest.mark.parametrize("whole", [True, False], ids=["module", "inner model"])
def test_compiling_changes_no_curve_and_we_add_no_graph(tmp_path, whole):
    class Logging(Model):
        def in_training(self, batch):
            self.log("x", batch.mean(), on_epoch=True)

    def train(*callbacks):
        def backend(graph, inputs):
            graphs.append(graph)
            return graph

        torch.compiler.reset()
        graphs, model = [], Logging()
        if whole:
            model = torch.compile(model, backend=backend)
        else:
            model.net = torch.compile(model.net, backend=backend, fullgraph=True)
        rig.trainer(*callbacks).fit(model, loader())
        return len(graphs)

    assert train(rig.callback(tmp_path / "compiled")) == train() > 0
    compiled, eager = rankmeter.read(tmp_path / "compiled"), fit(tmp_path / "eager", Model())
    for name in "loss", "grad/total":
        assert compiled.series(name) == approx(eager.series(name))
    assert compiled.series("x_epoch") == approx({6: 2.75})


def test_the_data_timer_runs_only_while_the_training_loader_works(tmp_path, monkeypatch):
    events = []

    class Spy:
        def __init__(self, name):
            events.append(f"start {name}")

        def stop(self):
            events.append("stop")

    class Busy(Model):
        def on_before_batch_transfer(self, batch, _):
            events.append("work")
            return batch

    def collate(rows):
        events.append("load")
        return torch.stack(rows)

    monkeypatch.setattr(rankmeter.Logger, "timer", Spy)
    data = DataLoader(rig.rows(4), 2, collate_fn=collate)
    fit(tmp_path, Busy(), train=data, val=loader(2), num_sanity_val_steps=0)
    assert events == ["start time/data", "load", "stop", "work"] * 2 + ["work"]


def test_throughput_eta_and_hyperparameters_come_by_themselves(tmp_path):
    class Tunable(Model):
        def __init__(self, width=4, optimizer=None):
            super().__init__()
            self.save_hyperparameters()

    class Data(lightning.LightningDataModule):
        def __init__(self, source="rows"):
            super().__init__()
            self.save_hyperparameters()

        def train_dataloader(self):
            return loader(23, 3)

    sink = Recording()
    ours = rig.callback(tmp_path, sinks=[sink])
    trainer = rig.trainer(ours, accumulate_grad_batches=2, max_epochs=2)
    trainer.fit(Tunable(optimizer={"lr": 0.5}), datamodule=Data())
    steps = [report.progress for report in sink.calls["report"] if report.progress.steps][1:]
    assert [p.samples_per_second * p.step_seconds for p in steps] == approx([6, 6, 5, 6, 6, 6, 5])
    assert [p.epoch for p in steps] == [0, 0, 0, 1, 1, 1, 1]
    assert all(p.eta_seconds > 0 for p in steps[:-1])
    assert rankmeter.read(tmp_path).hparams == {"width": 4, "optimizer.lr": 0.5, "source": "rows"}


def test_a_stream_without_a_length_has_steps_but_no_total(tmp_path):
    class Stream(IterableDataset):
        def __iter__(self):
            return iter(rig.rows(6))

    run = fit(tmp_path, Model(), train=DataLoader(Stream(), 2), val=loader(2), max_epochs=2)
    assert list(run.series("loss")) == [1, 2, 3, 4, 5, 6]
    assert list(run.series("val")) == [3, 6]
    assert "total_steps" not in run.progress


def test_a_module_may_fetch_its_own_batches(tmp_path):
    class Fetching(Model):
        def training_step(self, dataloader_iter):
            batch = torch.cat([next(dataloader_iter)[0] for _ in range(2)])
            self.log("x", batch[0, 0], batch_size=len(batch))
            return self.loss(batch)

    run = fit(tmp_path, Fetching())
    assert run.series("x") == {1: 0, 2: 4, 3: 8}
    assert list(run.series("time/data")) == [1, 2, 3]
