"""What a step is, and where a logged value lands."""

import math
import time

import pytest
import rankmeter
import readers
import torch
from python.frameworks.accelerate_glue.scripts import (
    alerts,
    attach,
    loss_of,
    network,
    prepare,
    samples,
    series,
    train_step,
    validate,
)
from python.frameworks.stalls import Stalls
from python.versions import has
from torch.utils.data import DataLoader


@pytest.mark.parametrize("with_loader", [True, False])
@pytest.mark.parametrize("attach_first", [True, False])
def test_a_value_lands_on_its_step_wherever_the_iteration_logs_it(
    accelerator, tmp_path, attach_first, with_loader
):
    if attach_first:
        attach(accelerator, tmp_path)
    model, optimizer, loader = prepare(accelerator)
    if not attach_first:
        attach(accelerator, tmp_path)
    for step, batch in enumerate(loader if with_loader else samples(6), 1):
        if with_loader:
            accelerator.log({"fetched": step})
        loss = loss_of(model, batch)
        accelerator.log({"forward": torch.tensor(step)}, step=step - 1)
        accelerator.backward(loss)
        accelerator.log({"backward": step}, 0)
        optimizer.step()
        accelerator.log(values={"stepped": step}, step=step)
    accelerator.end_training()
    drawn = readers.scalars(tmp_path)
    for name in ["forward", "backward", "stepped"] + ["fetched"] * with_loader:
        assert drawn[name] == [(step, step) for step in range(1, 7)], name


@pytest.mark.parametrize("by_hand", [False, True])
def test_accumulated_batches_are_one_step(new_accelerator, tmp_path, by_hand):
    accelerator = new_accelerator(gradient_accumulation_steps=1 if by_hand else 3)
    attach(accelerator, tmp_path, every=1)
    model, optimizer, loader = prepare(accelerator, batches=7)
    for index, batch in enumerate(loader, 1):
        if by_hand:
            accelerator.backward(loss_of(model, batch))
            if index % 3 == 0 or index == 7:
                optimizer.step()
        else:
            with accelerator.accumulate(model):
                train_step(accelerator, model, optimizer, batch)
        accelerator.log({"batch": index})
    accelerator.end_training()
    assert series(tmp_path, "batch") == {1: 2, 2: 5, 3: 7}
    second = readers.reports(tmp_path)[1]["progress"]
    assert second["samples_per_second"] * second["step_seconds"] == pytest.approx(6)


@pytest.mark.parametrize("with_loader", [True, False])
@pytest.mark.parametrize("period", [1, 3])
def test_an_iteration_with_several_optimizers_is_one_step(
    accelerator, tmp_path, with_loader, period
):
    attach(accelerator, tmp_path, every=1)
    critic, critics_optimizer, loader = prepare(accelerator)
    generator = network(1)
    generator, optimizer = accelerator.prepare(generator, torch.optim.Adam(generator.parameters()))
    for step, batch in enumerate(loader if with_loader else samples(6), 1):
        if step % period == 0:
            train_step(accelerator, generator, optimizer, batch)
        train_step(accelerator, critic, critics_optimizer, batch)
        accelerator.log({"step": step})
    accelerator.end_training()
    assert series(tmp_path, "step") == {step: step for step in range(1, 7)}
    assert list(series(tmp_path, "grad/total/0")) == list(range(1, 7))
    assert list(series(tmp_path, "grad/total/1")) == list(range(period, 7, period))


def test_a_closure_that_runs_several_times_is_one_step(accelerator, tmp_path):
    attach(accelerator, tmp_path, every=1)
    model, optimizer, loader = prepare(accelerator, 3, torch.optim.LBFGS)
    for step, batch in enumerate(loader, 1):

        def closure(batch=batch):
            optimizer.zero_grad()
            accelerator.backward(loss := loss_of(model, batch))
            return loss

        optimizer.step(closure)
        accelerator.log({"step": step})
    accelerator.end_training()
    assert series(tmp_path, "step") == {1: 1, 2: 2, 3: 3}


def test_a_step_that_the_scaler_skips_counts_and_is_no_alert(new_accelerator, tmp_path):
    accelerator = new_accelerator()
    accelerator.scaler = torch.amp.GradScaler("cpu")  # Accelerate makes one only for a GPU.
    attach(accelerator, tmp_path, every=1)
    model, optimizer, loader = prepare(accelerator, batches=3)
    skipped = []
    for step, batch in enumerate(loader, 1):
        accelerator.backward(loss_of(model, batch) * (1e37 if step == 2 else 1))
        optimizer.step()
        optimizer.zero_grad()
        skipped.append(optimizer.step_was_skipped)
        accelerator.log({"step": step})
    accelerator.end_training()
    assert skipped == [False, True, False]
    assert series(tmp_path, "step") == {1: 1, 2: 2, 3: 3}
    assert series(tmp_path, "grad/overflows")[2] == 1
    assert all(0 < series(tmp_path, "grad/total")[step] < 100 for step in (1, 3))
    assert alerts(tmp_path) == []


@pytest.mark.parametrize("form", ["prepared", "plain", "training set", "no eval()", "at the top"])
def test_validation_lands_on_the_step_before_it_and_is_a_pause(accelerator, tmp_path, form):
    attach(accelerator, tmp_path, every=4)
    model, optimizer, loader = prepare(accelerator, batches=8)
    held_out = accelerator.prepare(DataLoader(samples(4), batch_size=2))

    def run_validation(step):
        if form == "no eval()":
            for batch in held_out:
                with torch.no_grad():
                    model(batch)
        else:
            validate(model, {"plain": samples(2), "training set": loader}.get(form, held_out))
        time.sleep(0.02)
        accelerator.log({"val": step}, step=step // 3)

    run_validation(0)
    for step, batch in enumerate(loader, 1):
        if form == "at the top" and step in (4, 7):
            run_validation(step - 1)
        train_step(accelerator, model, optimizer, batch)
        accelerator.log({"train": step})
        if form != "at the top" and step in (3, 6):
            run_validation(step)
    accelerator.end_training()
    for reader in readers.READERS if form == "prepared" else ["python"]:
        drawn = readers.scalars(tmp_path, reader)
        assert drawn["val"] == [(0, 0), (3, 3), (6, 6)]
        assert drawn["train"] == [(step, step) for step in range(1, 9)]
    reports = [report for report in readers.reports(tmp_path) if report["step"]]
    assert reports[-1]["progress"]["paused_seconds"] >= 2 * 0.02
    timed = sum(report["meters"]["time/data"]["count"] for report in reports)
    assert timed == 8 + (form == "training set")  # There Accelerate loses track of the last batch.


def test_what_is_logged_after_an_epoch_lands_on_its_last_step(accelerator, tmp_path):
    attach(accelerator, tmp_path, every=50)
    model, optimizer, loader = prepare(accelerator, batches=3)
    for epoch in range(3):
        for batch in loader:
            train_step(accelerator, model, optimizer, batch)
        accelerator.log({"epoch": epoch, "remark": f"epoch {epoch}"}, step=epoch)
    accelerator.end_training()
    assert readers.scalars(tmp_path)["epoch"] == [(3, 0), (6, 1), (9, 2)]
    assert [step for step, _ in readers.text(tmp_path)["remark"]] == [3, 6, 9]


def test_a_rare_value_has_its_own_step_unless_its_meter_was_declared(accelerator, tmp_path):
    """Such as the score of an average of the weights, whose validation no hook sees."""
    attach(accelerator, tmp_path, every=5).logger.meter("declared")
    model, optimizer, loader = prepare(accelerator)
    for step, batch in enumerate(loader, 1):
        train_step(accelerator, model, optimizer, batch)
        if step % 2 == 0:
            accelerator.log({"rare": step, "declared": step})
    accelerator.end_training()
    drawn = readers.scalars(tmp_path)
    assert (drawn["rare"], drawn["declared"]) == ([(2, 2), (4, 4), (6, 6)], [(5, 3), (6, 6)])


def test_training_in_eval_mode_or_with_a_frozen_pass_is_no_validation(
    accelerator, tmp_path, monkeypatch
):
    attach(accelerator, tmp_path)
    pauses = []
    monkeypatch.setattr(
        rankmeter.Logger, "progress", lambda _, **told: pauses.append(told.get("paused"))
    )
    model, optimizer, loader = prepare(accelerator)
    model.eval()
    for step, batch in enumerate(loader, 1):
        if step > 2:
            with torch.no_grad():
                model(batch)
        train_step(accelerator, model, optimizer, batch)
        accelerator.log({"step": step})
    accelerator.end_training()
    assert series(tmp_path, "step") == {step: step for step in range(1, 7)}
    assert pauses.count(True) == 1  # The epoch's end.


def test_a_nan_loss_is_found_at_its_step_though_it_is_never_logged(accelerator, tmp_path):
    log = attach(accelerator, tmp_path, every=100).logger
    model, optimizer, loader = prepare(accelerator)
    for step, batch in enumerate(loader, 1):
        log.note(f"batch {step}")
        train_step(accelerator, model, optimizer, batch * (math.nan if step == 4 else 1))
    accelerator.end_training()
    assert ("backward/loss", 4, 0) in alerts(tmp_path)
    assert {alert["note"] for alert in rankmeter.read(tmp_path).alerts} == {"batch 4"}


@pytest.mark.parametrize("with_loader", [True, False])
def test_watch_traces_a_nan_to_its_step_and_place(accelerator, tmp_path, with_loader):
    attach(accelerator, tmp_path, watch=True, every=1)
    model, optimizer, loader = prepare(accelerator, batches=3)
    for step, batch in enumerate(loader if with_loader else samples(3), 1):
        train_step(accelerator, model, optimizer, batch * (math.nan if step == 3 else 1))
    accelerator.end_training()
    first = readers.json_lines(tmp_path / "alerts.jsonl")[0]
    assert (first["step"], first["phase"]) == (3, "input")
    for name in "output/0", "output_grad/2", "grad/0.weight", "weight/2.bias":
        assert [step for step, _ in readers.scalars(tmp_path)[name]][:2] == [1, 2]


def test_a_model_compiles_as_one_graph_and_its_steps_are_counted(accelerator, tmp_path):
    attach(accelerator, tmp_path)
    model, optimizer, loader = prepare(accelerator)
    model = torch.compile(model, fullgraph=True, backend="eager")
    clip = torch.compile(
        torch.nn.utils.clip_grad_norm_, fullgraph=has(torch="2.6"), backend="eager"
    )
    for step, batch in enumerate(loader, 1):
        loss = loss_of(model, batch)
        accelerator.log({"step": step})
        accelerator.backward(loss)
        clip(list(model.parameters()), 1)
        optimizer.step()
    accelerator.end_training()
    assert series(tmp_path, "step") == {step: step for step in range(1, 7)}


def test_without_an_optimizer_the_given_step_is_the_axis(accelerator, tmp_path):
    attach(accelerator, tmp_path)
    value = torch.zeros(())
    for step in 0, 7, 7, 1000:
        accelerator.log({"x": value.add_(1)}, step=step)
    with pytest.warns(RuntimeWarning, match="goes back"):
        accelerator.log({"y": 9}, step=3)
        accelerator.end_training()
    drawn = readers.scalars(tmp_path)
    assert (drawn["x"], drawn["y"]) == ([(0, 1), (7, 2.5), (1000, 4)], [(3, 9)])


def test_without_an_optimizer_or_a_step_the_calls_are_counted(accelerator, tmp_path):
    attach(accelerator, tmp_path)
    for value in 5, 6, 7:
        accelerator.log({"x": value})
        accelerator.log({"y": -value})
    accelerator.end_training()
    assert series(tmp_path, "x") == {1: 5, 2: 6, 3: 7}
    assert series(tmp_path, "y") == {1: -5, 2: -6, 3: -7}


def test_a_hang_in_a_validation_is_a_stall_only_while_a_prepared_loader_is_in_use(
    accelerator, tmp_path
):
    def draw_samples():
        time.sleep(1)

    stalls = Stalls()
    attach(accelerator, tmp_path, stall_after=0.3, sinks=[stalls])
    model, optimizer, loader = prepare(accelerator, batches=2)
    for batch in loader:
        train_step(accelerator, model, optimizer, batch)
    model.eval()
    for _ in loader:
        break
    draw_samples()
    for _ in loader:
        stalls.hang_until_named()
    accelerator.end_training()
    assert not stalls.name("draw_samples")
