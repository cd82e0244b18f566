"""What a run's files hold, according to both of TensorBoard's readers and a strict JSON parser."""

import html
import io
import itertools
import math
import re
import subprocess

import numpy as np
import pytest
import readers
from PIL import Image
from sinks.trainer import HOSTILE_NAMES, Trainer
from tensorboard import context, plugin_util
from tensorboard.plugins import base_plugin
from tensorboard.plugins.hparams import api_pb2, backend_context, list_session_groups

both_readers = pytest.mark.parametrize("reader", readers.READERS)


@both_readers
def test_small_values_and_zero_are_stored_as_they_are(tmp_path, reader):
    with Trainer(tmp_path, console=True) as trainer:
        trainer.report(1, {"lr": 4e-6, "zero": 0})
        trainer("scalar", "fid", 7, 0.1)
    assert readers.scalars(tmp_path, reader) == {
        "lr": [(1, np.float32(4e-6))],
        "zero": [(1, 0)],
        "fid": [(7, np.float32(0.1))],
    }
    assert readers.reports(tmp_path)[0]["meters"]["lr"]["value"] == 4e-6
    assert "| lr 4e-06 | zero 0" in trainer.console[0]


def test_json_keeps_every_bit_of_a_double(tmp_path):
    values = np.random.default_rng(0).integers(0, 2**64, 300, np.uint64).view(np.float64)
    values = [*values[np.isfinite(values)].tolist(), 5e-324, 1.7976931348623157e308, 3221225472.0]
    with Trainer(tmp_path) as trainer:
        trainer.report(1, {str(i): value for i, value in enumerate(values)})
    meters = readers.reports(tmp_path)[0]["meters"]
    assert [float(meters[str(i)]["value"]) for i in range(len(values))] == values


def test_a_report_and_the_close_have_the_documented_shape(tmp_path):
    with Trainer(tmp_path, every=2, total_steps=10) as trainer:
        trainer.train(1, 2)
    report, close = readers.json_lines(tmp_path / "metrics.jsonl")
    assert list(report) == ["v", "step", "time", "job", "meters", "partial", "progress"]
    assert (report["v"], report["step"], report["partial"]) == (1, 2, False)
    assert report["meters"]["loss"] == {
        **{"value": 1.5, "count": 2, "min": 1, "max": 2, "nan_count": 0, "inf_count": 0},
        **{"min_rank": 0, "max_rank": 0, "weight": 2, "kind": "mean"},
    }
    assert report["progress"]["total_steps"] == 10
    assert report["progress"]["eta_seconds"] > 0
    assert "epoch" not in report["progress"]
    assert list(close) == ["v", "time", "job", "closed", "progress"]
    assert readers.json_lines(tmp_path / "alerts.jsonl") == []


@both_readers
def test_an_infinity_gives_an_alert_a_null_and_no_point(tmp_path, reader):
    with Trainer(tmp_path) as trainer:
        trainer.report(1, {"loss": math.inf})
        trainer.report(2, {"loss": 2})
    (alert,) = readers.json_lines(tmp_path / "alerts.jsonl")
    assert (alert["meter"], alert["step"], alert["inf_count"]) == ("loss", 1, 1)
    reading = readers.reports(tmp_path)[0]["meters"]["loss"]
    assert reading["value"] is reading["min"] is reading["max_rank"] is None
    assert readers.scalars(tmp_path, reader) == {"loss": [(2, 2)]}
    ((step, text),) = readers.text(tmp_path, reader)["rankmeter/alerts"]
    assert step == 1
    assert "meter loss contained a nan or inf: first at step 1 on rank 0" in text


@both_readers
def test_alerts_at_one_step_do_not_replace_each_other(tmp_path, reader):
    with Trainer(tmp_path) as trainer:
        trainer.report(1, {"train": math.nan})
        trainer("write", "val", math.nan)
        trainer("flush", 1)
    _, text = readers.text(tmp_path, reader)["rankmeter/alerts"][-1]
    assert re.findall(r"meter (\w+)", text) == ["train", "val"]


def test_a_thousand_alerts_are_all_in_the_files_and_few_on_the_console(tmp_path):
    with Trainer(tmp_path, every=2, console=True) as trainer:
        trainer.report(1, {"zcause": math.nan})
        trainer.report(2, {f"effect{i}": math.nan for i in range(999)})
    assert len(readers.json_lines(tmp_path / "alerts.jsonl")) == 1000
    assert readers.text(tmp_path)["rankmeter/alerts"][0][1].count("\n") == 1000
    # A window that takes long to write is also told of before it ends.
    alerts = [line for line in trainer.warnings if "so far in this window" not in line]
    assert len(alerts) == 6
    assert "meter zcause" in alerts[0]


def test_values_outside_float32_get_no_point_but_stay_in_json(tmp_path):
    with Trainer(tmp_path) as trainer:
        trainer.report(1, {"huge": -1e39, "tiny": 1e-60, "fine": 3e38})
    assert readers.scalars(tmp_path) == {"fine": [(1, np.float32(3e38))]}
    assert readers.reports(tmp_path)[0]["meters"]["huge"]["value"] == -1e39
    assert trainer.health["dropped"] == 2
    assert ["float32" in warning for warning in trainer.warnings] == [True]


@both_readers
def test_spread_draws_the_bounds_and_gives_way_to_a_meter_of_that_name(tmp_path, reader):
    with Trainer(tmp_path, every=2, spread=True) as trainer:
        trainer.report(1, {"a": 1, "b": 1})
        trainer.report(2, {"a": 3, "b/max": 9})
    points = readers.scalars(tmp_path, reader)
    assert [points[tag] for tag in ("a/min", "a", "a/max")] == [[(2, 1)], [(2, 2)], [(2, 3)]]
    assert points["b/max"] == [(2, 9)]


@both_readers
def test_each_value_of_a_histogram_is_drawn_in_a_bucket_that_holds_it(tmp_path, reader):
    values = np.random.default_rng(1).normal(size=1000)
    with Trainer(tmp_path) as trainer:
        trainer.array("histogram", "weights", 3, values)
        trainer.array("histogram", "beyond", 3, np.array([-1e30, 1, 1e30]))
    drawn = readers.buckets(tmp_path, reader)
    ((step, rows),) = drawn["weights"]
    edges = [
        -np.inf,
        *rows[:-1, 1],
        np.inf,
    ]  # The readers put the extremes in the outer edges' place.
    assert (step, rows[:, 2].tolist()) == (3, np.histogram(values, edges)[0].tolist())
    assert drawn["beyond"][0][1][:, 2].sum() == 3
    stored = readers.histograms(tmp_path)["weights"][0][1]
    assert (stored.min, stored.max, stored.num) == (values.min(), values.max(), 1000)
    assert (stored.sum, stored.sum_squares) == pytest.approx((values.sum(), values @ values))


@both_readers
def test_one_name_for_two_sorts_of_data_loses_neither(tmp_path, reader):
    with Trainer(tmp_path) as trainer:
        trainer("write", "grad", 1.0)
        trainer("flush", 1)
        trainer.array("histogram", "grad", 2, np.ones(3))
        trainer("flush", 2)
        trainer.report(3, {"grad": 3})
    assert readers.scalars(tmp_path, reader) == {"grad": [(1, 1), (3, 3)]}
    assert list(readers.buckets(tmp_path, reader)) == ["grad/histogram"]


def as_dtype(pixels, dtype):
    if dtype == "uint8":
        return pixels
    if dtype == "bfloat16":  # Its 8 bits, rounded, are just enough to tell 256 levels apart.
        return (((pixels / 255).astype(np.float32).view(np.uint32) + 0x8000) >> 16).astype(
            np.uint16
        )
    return (pixels / 255).astype(dtype)


def grid_by_pillow(batch, mode):
    count, height, width, _ = batch.shape
    grid = Image.new(mode, (width * min(count, 8), height * math.ceil(count / 8)))
    for i, tile in enumerate(batch):
        grid.paste(Image.frombytes(mode, (width, height), tile), (i % 8 * width, i // 8 * height))
    return grid


@both_readers
def test_images_of_every_layout_decode_to_their_pixels(tmp_path, reader):
    random, expected = np.random.default_rng(2), {}
    layouts = ["HW", "CHW", "HWC", "NCHW", "NHWC"]
    dtypes = ["uint8", "float64", "float32", "float16", "bfloat16"]
    with Trainer(tmp_path) as trainer:
        for layout, mode, dtype in itertools.product(layouts, ["L", "RGB", "RGBA"], dtypes):
            if "C" not in layout and mode != "L":
                continue
            count = {"NCHW": 11, "NHWC": 3}.get(layout, 1)
            batch = random.integers(0, 256, (count, 5, 7, len(mode)), np.uint8)
            name = f"{layout}/{mode}/{dtype}"
            pixels = as_dtype(np.einsum(f"NHWC->{layout}", batch), dtype)
            trainer.array("image", name, 4, pixels, dtype)
            expected[name] = grid_by_pillow(batch, mode)
    stored = readers.images(tmp_path, reader)
    assert stored.keys() == expected.keys()
    for name, [(step, png)] in stored.items():
        image, wanted = Image.open(io.BytesIO(png)), expected[name]
        assert (step, image.format, image.mode, image.size) == (4, "PNG", wanted.mode, wanted.size)
        assert image.tobytes() == wanted.tobytes(), name


@both_readers
def test_text_keeps_its_markdown(tmp_path, reader):
    with Trainer(tmp_path) as trainer:
        trainer("text", "sample", 5, "# Title\n*é*")
    assert readers.text(tmp_path, reader) == {"sample": [(5, "# Title\n*é*")]}


@both_readers
def test_hparams_and_the_loss_are_one_run_in_the_dashboard(tmp_path, reader):
    with Trainer(tmp_path / "a") as trainer:
        trainer.hparams({"lr": 4e-6, "layers": 12, "amp": False})
        trainer.hparams({"optimizer": "adamw", "seed": 2**62 + 1, "clip": math.inf})
        trainer.train(1, 3)
    with readers.provider(tmp_path, reader) as source:
        request = context.RequestContext()
        assert [run.run_name for run in source.list_runs(request, experiment_id="")] == ["a"]
        backend = backend_context.Context(base_plugin.TBContext(data_provider=source))
        query = api_pb2.ListSessionGroupsRequest(
            slice_size=9, allowed_statuses=api_pb2.Status.values()
        )
        (group,) = list_session_groups.Handler(request, backend, "", query).run().session_groups
    shown = {name: getattr(v, v.WhichOneof("kind")) for name, v in group.hparams.items()}
    assert shown == {
        **{"lr": 4e-6, "layers": 12, "amp": False},
        **{"optimizer": "adamw", "seed": str(2**62 + 1), "clip": "inf"},
    }
    assert ("loss", 3) in [(metric.name.tag, metric.value) for metric in group.metric_values]


@both_readers
def test_hostile_names_stay_unchanged_and_stay_text(tmp_path, reader):
    host = "<b>*node*</b>"
    with Trainer(tmp_path, env={"SLOW_HOST": host}, console=True) as trainer:
        trainer.report(1, dict.fromkeys(HOSTILE_NAMES, 1))
        trainer.report(2, dict.fromkeys(HOSTILE_NAMES, math.nan))
    assert readers.scalars(tmp_path, reader) == {name: [(1, 1)] for name in HOSTILE_NAMES}
    assert readers.reports(tmp_path)[0]["meters"].keys() == set(HOSTILE_NAMES)
    alerts = readers.json_lines(tmp_path / "alerts.jsonl")
    assert {alert["meter"] for alert in alerts} == set(HOSTILE_NAMES)
    assert len(trainer.console) == 3
    assert all(line.isprintable() for line in trainer.console + trainer.warnings)

    texts = readers.text(tmp_path, reader)
    page = plugin_util.markdown_to_safe_html(texts["rankmeter/alerts"][0][1])
    assert re.findall("<(.*?)>", page) == ["pre", "code", "/code", "/pre"]
    for name in filter(str.isprintable, HOSTILE_NAMES):
        assert f"meter {name} contained" in html.unescape(page)
    page = plugin_util.markdown_to_safe_html(texts["rankmeter/slow_ranks"][0][1])
    assert html.escape(host) in page


def test_numbers_are_written_the_same_under_a_german_locale(tmp_path):
    # Few machines have the locales' sources. localedef warns of the parts that this one leaves out.
    numbers = 'decimal_point ","\nthousands_sep "."\ngrouping 3'
    (tmp_path / "source").write_text(f"LC_NUMERIC\n{numbers}\nEND LC_NUMERIC\n")
    (tmp_path / "ascii").write_text("CHARMAP\n<U0000>..<U007F> \\x00\nEND CHARMAP\n")
    subprocess.run(["localedef", "-i", "./source", "-f", "./ascii", "./de"], cwd=tmp_path)
    env = {"LOCPATH": str(tmp_path), "TRAINER_LOCALE": "de"}
    printf = ["printf", "%'.1f", "1234.5"]
    assert subprocess.check_output(printf, env=env | {"LC_ALL": "de"}) == b"1.234,5"

    with Trainer(tmp_path / "run", env=env, console=True, total_steps=20000) as trainer:
        trainer.report(12345, {"a": 1234.5, "b": math.nan})
    (report,) = readers.reports(tmp_path / "run")
    assert (report["step"], report["meters"]["a"]["value"]) == (12345, 1234.5)
    assert re.search(r"step 12345/20000 .* a 1234\.5", trainer.console[0])
    assert any("step 12345 " in line for line in trainer.warnings)
    assert readers.scalars(tmp_path / "run") == {"a": [(12345, 1234.5)]}
