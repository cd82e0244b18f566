"""What each outlet draws of steps, repeats, derived values, speed, vectors and given bins."""

import math
import subprocess
import sys
import threading

import numpy as np
import pytest
import rankmeter
import readers
from python.recording import PATIENCE, Recording, quiet_logger
from python.wandb_files import Offline, environment

both_readers = pytest.mark.parametrize("reader", readers.READERS)
PRESETS = ["vissl", "core-pytorch-utils", "mmf", "imaginaire"]


def train(dir, steps, offset=0, **options):
    with quiet_logger(dir, every=4, **options) as log:
        loss = log.meter("loss", each_step=True)
        for step in steps:
            loss.write(np.array([step - 1, step + 1]) + offset)
            log.write("window", step)
            log.step(step)


def curve(steps, offset=0):
    return [(step, step + offset) for step in steps]


@both_readers
def test_each_step_has_a_point_in_place_of_the_windows(tmp_path, reader):
    steps, sink = [1, 2, 4, 7, 8, 9], Recording()
    train(tmp_path, steps, spread=True, sinks=[sink])
    drawn, run = readers.scalars(tmp_path, reader), rankmeter.read(tmp_path)
    assert drawn["loss"] == list(run.series("loss").items()) == curve(steps)
    assert (drawn["loss/min"], drawn["loss/max"]) == (curve(steps, -1), curve(steps, 1))
    assert [step for step, _ in drawn["window"]] == [4, 8, 9]
    assert {"step": 1, "count": 2, "min": 0, "max": 2}.items() <= run.points[0].items()
    told = [
        (p.step, p.value) for points in sink.calls["points"] for p in points if p.name == "loss"
    ]
    assert told == curve(steps)
    windows = [report["loss"].value for report in sink.calls["report"]]
    assert windows == [line["meters"]["loss"]["value"] for line in readers.reports(tmp_path)]
    assert windows == [7 / 3, 7.5, 9]


@both_readers
def test_a_resume_in_the_middle_of_a_window_draws_one_curve(tmp_path, reader):
    train(tmp_path, range(1, 13))
    train(tmp_path, range(7, 11), 100, resume_step=6)
    expected = curve(range(1, 7)) + curve(range(7, 11), 100)
    assert readers.scalars(tmp_path, reader)["loss"] == expected
    assert list(rankmeter.read(tmp_path).series("loss").items()) == expected


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_draws_each_step_under_its_own_tag(tmp_path, preset):
    train(tmp_path, range(1, 13), preset=preset)
    (drawn,) = readers.scalars_by_run(tmp_path).values()
    assert drawn["Training/Loss" if preset == "vissl" else "loss"] == curve(range(1, 13))
    assert not [tag for tag in drawn if tag.startswith("rankmeter/")]


def test_mmf_draws_each_step_on_its_axis_of_batches(tmp_path):
    with quiet_logger(tmp_path, every=4, preset="mmf") as log:
        for step in range(1, 9):
            log.progress(batches=3 * step)
            log.meter("train/a", each_step=True).write(step)
            log.step(step)
    (drawn,) = readers.scalars_by_run(tmp_path).values()
    assert drawn["train/a"] == [(3 * step, step) for step in range(1, 9)]


@both_readers
@pytest.mark.parametrize("preset", [None, "imaginaire"])
def test_writes_after_the_last_step_add_to_its_report(tmp_path, capfd, reader, preset):
    sink = Recording()
    with rankmeter.Logger(tmp_path, every=50, preset=preset, sinks=[sink]) as log:
        for step in range(1, 51):
            log.step(step)
            log.meter("tokens", kind="sum").write(100)
    (drawn,) = readers.scalars_by_run(tmp_path, reader).values()
    assert drawn["tokens"][-1] == (50, 5000)
    assert rankmeter.read(tmp_path).series("tokens") == {50: 5000}
    assert [report["tokens"].value for report in sink.calls["report"]] == [4900, 100]
    assert [point.value for (point,) in sink.calls["points"]] == [4900, 5000]
    assert preset or "tokens 5000\n" in capfd.readouterr().out


@pytest.mark.parametrize("each_step", [False, True])
def test_every_kind_is_stored_as_if_its_step_had_one_report(tmp_path, each_step):
    parts = np.random.default_rng(0).normal(3, 2, (3, 10))
    expected = {"mean": parts.mean(), "sum": parts.sum(), "min": parts.min(), "max": parts.max()}
    expected |= {"rms": np.sqrt(np.mean(parts**2)), "std": parts.std()}
    expected |= {"norm": np.linalg.norm(parts)}
    with quiet_logger(tmp_path) as log:
        for part in parts:
            for kind in expected:
                log.meter(kind, kind, each_step=each_step).write(part)
            log.flush(1)
    rows = {row["name"]: row for row in rankmeter.read(tmp_path).points}
    assert {kind: row["value"] for kind, row in rows.items()} == pytest.approx(expected, rel=1e-12)
    assert (rows["std"]["mean"], rows["norm"]["span"]) == (pytest.approx(parts.mean()), 1)
    assert {"mean", "span"}.isdisjoint(readers.reports(tmp_path)[-1]["meters"]["mean"])


def test_a_derived_value_reaches_the_files_from_another_thread(tmp_path, capfd):
    kept = []

    def perplexity(report):
        kept.append((threading.current_thread(), report))
        return np.exp(np.float32(report["loss"].value))

    with quiet_logger(tmp_path, every=2) as log:
        log.derive("ppl", perplexity)
        log.derive("none", lambda report: None)
        log.derive("broken", lambda report: {}["own key"])
        with pytest.raises(TypeError, match="needs a function"):
            log.derive("x", 3)
        for step in range(1, 6):
            log.write("loss", None if step < 3 else step)
            log.step(step)
    expected = {4: pytest.approx(math.exp(3.5)), 5: pytest.approx(math.exp(5))}
    assert rankmeter.read(tmp_path).series("ppl") == expected
    assert dict(readers.scalars(tmp_path)["ppl"]) == expected
    assert [list(report) for _, report in kept] == [[], ["loss"], ["loss"]]
    assert threading.main_thread() not in {thread for thread, _ in kept}
    (warning,) = capfd.readouterr().err.splitlines()
    assert "broken cannot be derived at step 2: KeyError" in warning


def test_a_presets_extra_flushes_cut_no_derived_value_short(tmp_path, capfd):
    with quiet_logger(tmp_path, preset="mmf", every=4) as log:
        log.derive("mean", lambda report: report["train/x"].value)
        log.derive("typo", lambda report: report["trian/x"].value)
        for step in range(1, 12):
            log.write("train/x", step)
            log.step(step)
    assert rankmeter.read(tmp_path).series("mean") == {4: 2.5, 8: 6.5, 11: 10}
    (warning,) = capfd.readouterr().err.splitlines()
    assert "typo never had all its inputs" in warning
    assert "meter trian/x" in warning


@pytest.mark.parametrize(("body", "points"), [("1.5", 1), ("any(n for n in iter(int, 1))", 0)])
def test_a_logger_that_is_left_to_the_exit_derives_or_gives_up(tmp_path, body, points):
    script = f"""
import rankmeter, sys
log = rankmeter.Logger(sys.argv[1], console=False)
log.derive("x", lambda report: {body})
log.write("loss", 1)
log.step(1)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, timeout=PATIENCE)
    run = rankmeter.read(tmp_path)
    assert run.closed
    assert [row["name"] for row in run.points] == ["loss"] + ["x"] * points


def test_speed_and_memory_are_drawn_but_are_no_meters(tmp_path):
    memory = rankmeter.GpuMemory(peak_reserved_bytes=3 << 30)
    with quiet_logger(tmp_path, peak_flops=1e15, gpu_memory=lambda: memory) as log:
        log.progress(samples=32, flops=1e9)
        log.step(1)
        report = log.flush(2).result()
        log.flush(2)
    seconds = report.progress.step_seconds
    assert list(report) == []
    assert readers.scalars_by_run(tmp_path)["."] == {
        "rankmeter/step_seconds": [(2, pytest.approx(seconds))],
        "rankmeter/samples_per_second": [(2, pytest.approx(32 / seconds))],
        "rankmeter/mfu": [(2, pytest.approx(1e-6 / seconds))],
        "rankmeter/max_gpu_memory_gib": [(2, 3)],
        "rankmeter/max_gpu_memory_rank": [(2, 0)],
    }


def test_a_deviation_that_has_lost_its_digits_is_warned_of_once(capfd):
    with quiet_logger(every=1) as log:
        for step in (1, 2):
            log.meter("clock", kind="std").write(np.array([1e9, 1e9 + 1]))
            log.step(step)
    assert capfd.readouterr().err.count("standard deviation of clock") == 1


@pytest.mark.parametrize("preset", [None, *PRESETS])
def test_the_experts_of_60_layers_leave_the_console_readable(tmp_path, capfd, preset):
    with rankmeter.Logger(tmp_path, every=2, preset=preset) as log:
        for step in (1, 2):
            for layer in range(60):
                log.write_each(f"moe/{layer}/load", np.arange(256))
            log.write("loss", 2)
            log.step(step)
    assert max(map(len, capfd.readouterr().out.splitlines())) < 500
    assert rankmeter.read(tmp_path).series("moe/59/load/255")[2] == 255
    assert log.health().dropped == 0


def test_a_presets_line_keeps_all_its_fields_without_write_each(capfd):
    with rankmeter.Logger(preset="mmf", every=1) as log:
        log.write({f"train/accuracy/{i}": 1 for i in range(200)})
        log.step(1)
    assert "train/accuracy/199: 1" in capfd.readouterr().out


@both_readers
@pytest.mark.parametrize("edges", [np.arange(65) - 0.5, np.array([-1, 0.5, 2, 30.5, 100])])
def test_tensorboard_keeps_the_bins_that_were_given(tmp_path, reader, edges):
    experts = np.repeat(np.arange(64), np.arange(1, 65))
    with quiet_logger(tmp_path) as log:
        log.histogram("experts", experts, 1, bins=edges)
    ((_, buckets),) = readers.buckets(tmp_path, reader)["experts"]
    if reader == "rust":  # It keeps the empty bucket that carries the leftmost edge.
        assert list(buckets[0, 1:]) == [edges[0], 0]
        buckets = buckets[1:]
    assert list(buckets[:, 2]) == list(np.histogram(experts, edges)[0])
    assert list(buckets[1:, 0]) == list(edges[1:-1])


def test_a_spike_reaches_every_outlet(tmp_path, capfd):
    sink, told, noise = Recording(), [], np.random.default_rng(0).normal(2.1, 0.02, 101)
    with rankmeter.Logger(tmp_path, sinks=[sink], on_incident=told.append) as log:
        for step in range(1, 101):
            log.meter("loss", spike=6).write(9 if step == 73 else noise[step])
            log.step(step)
    (spike,) = told
    assert (spike.kind, spike.step) == ("spike", 73)
    assert [incident.message() for incident in sink.calls["incident"]] == [spike.message()]
    assert spike.message() in capfd.readouterr().err
    assert spike.message() in dict(readers.text(tmp_path)["rankmeter/incidents"])[73]
    shown = subprocess.check_output(
        [sys.executable, "-m", "rankmeter", "show", tmp_path], text=True
    )
    assert spike.message() in shown


WANDB = """
import numpy, rankmeter, wandb
from rankmeter.wandb import WandbSink

with rankmeter.Logger("run", every=50, console=False, sinks=[WandbSink(wandb.init())]) as log:
    log.derive("twice", lambda report: 2 * report["tokens"].value)
    log.histogram("experts", numpy.arange(64), 1, bins=numpy.arange(65))
    for step in range(1, 101):
        log.meter("loss", spike=6).write(500 if step == 73 else step % 7)
        log.scalar("fid", 1, step + 50)
        log.step(step)
        log.meter("tokens", kind="sum").write(100)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    dir = tmp_path_factory.mktemp("wandb")
    subprocess.run([sys.executable, "-c", WANDB], env=environment(dir), cwd=dir, check=True)
    return dir


def send(run, out):
    command = [sys.executable, "-m", "rankmeter", "wandb", run, "--state", out / "state"]
    subprocess.run(command, env=environment(out), cwd=out, check=True)
    return Offline(out)


@pytest.mark.parametrize("way", ["sink", "command"])
def test_wandb_gets_each_step_in_order_with_repeats_joined(folder, tmp_path, way):
    sent = Offline(folder) if way == "sink" else send(folder / "run", tmp_path)
    assert sent.series("loss") == [(s, 500 if s == 73 else s % 7) for s in range(1, 101)]
    assert dict(sent.series("tokens")) == {50: 4900, 100: 5100}
    assert dict(sent.series("twice")) == {50: 9800, 100: 10200}
    assert [step for step, _ in sent.series("rankmeter/step_seconds")] == [50, 100]
    assert [alert.title for alert in sent.alerts] == ["spike at step 73 on rank 0 in loss"]


def test_wandb_keeps_the_bins_that_were_given(folder):
    sent = Offline(folder)
    assert sent.series("experts.values") == [(1, [1] * 64)]
    assert sent.series("experts.bins") == [(1, list(range(65)))]


def test_the_wandb_command_keeps_the_points_before_a_resume_in_mid_window(tmp_path):
    train(tmp_path / "run", range(1, 13))
    train(tmp_path / "run", range(7, 9), 100, resume_step=6)
    assert send(tmp_path / "run", tmp_path).series("loss") == curve(range(1, 7)) + curve(
        [7, 8], 100
    )
