"""Each method is called on torch's writer and on ours, and TensorBoard reads both folders."""

import inspect
import math
import re
from pathlib import Path

import matplotlib.figure
import numpy as np
import pytest
import readers
import torch
from python.summary_writer.events import WALLTIME, comparable, events, other_files
from rankmeter.compat.tensorboard import SummaryWriter
from tensorboard.compat.proto.graph_pb2 import GraphDef
from torch.utils import tensorboard
from torch.utils.tensorboard import summary

CALLS = []
METHODS = [name for name in vars(tensorboard.SummaryWriter) if not name.startswith("_")]


def calls(function):
    CALLS.append(function)
    return function


def write_with_both(folder, function, **options):
    for name, make in {"ours": SummaryWriter, "torch": tensorboard.SummaryWriter}.items():
        torch.manual_seed(0)
        with make(folder / name, **options) as writer:
            function(writer)
    return folder / "ours", folder / "torch"


@calls
def scalars_of_every_type(writer):
    grad = torch.tensor([[2.0]], requires_grad=True) * 3
    values = [0.1, 3, True, "0.5", 1e-60, np.float32(0.3), np.int8(-4), np.array([[1.5]]), grad]
    values += [np.longdouble(2), torch.nn.Parameter(torch.tensor(1.0))]
    for dtype in torch.float64, torch.float16, torch.bfloat16, torch.int32, torch.bool:
        values.append(torch.tensor(1.25).to(dtype))
    for step, value in enumerate(values):
        writer.add_scalar("a/b", value, step)
    for tag in "", "späť 損失", 'a"b\n', "x" * 2000:
        writer.add_scalar(tag=tag, scalar_value=1, global_step=1, walltime=WALLTIME)


@calls
def steps_of_every_type_in_any_order(writer):
    for step in 9, None, -3, 9, 2.7, np.int32(5), torch.tensor(7), torch.tensor([8.0]), 2**62, None:
        writer.add_scalar("x", 0.5, step)


@calls
def styles_of_scalar(writer):
    for step, new_style in enumerate([False, True]):
        for double_precision in False, True:
            writer.add_scalar(f"{double_precision}", 0.1, step, None, new_style, double_precision)


@calls
def sub_runs(writer):
    for step in 1, 2:
        writer.add_scalars("loss/all", {"train": step, "val/a": torch.tensor(0.5), "": 1}, step)
    writer.add_scalars(main_tag="acc", tag_scalar_dict={"top": 1}, walltime=WALLTIME)


@calls
def histograms(writer):
    values = torch.randn(40, 50)
    for step, tensor in enumerate([values, values.T[::2], values.half(), values.numpy(), 3.0]):
        writer.add_histogram("default", tensor, step, walltime=WALLTIME)
    writer.add_histogram("integers", torch.arange(-5, 60))
    writer.add_histogram("zeros", torch.zeros(4))
    writer.default_bins = [-1, 0, 1]
    writer.add_histogram("changed default", values)


@calls
def histograms_with_bins(writer):
    values = torch.cat([torch.randn(500), torch.tensor([-1.0, 0, 1, 2])]).view(-1, 2).T
    rules = ["tensorflow", "auto", "fd", "doane", "scott", "rice", "sturges", "sqrt", "stone"]
    edges = [[-1, 0, 1, 2], range(-20, 20), np.linspace(-2, 2, 33), torch.tensor([0, 0.5, 9])]
    odd_edges = [[-math.inf, 0, math.inf], [0, 0, 1], np.linspace(-1, 1, 70_000)]
    for step, bins in enumerate([*rules, 1, 30, np.int64(7), *edges, *odd_edges]):
        for max_bins in None, 1, 4, 100:
            writer.add_histogram(f"{max_bins}", values, step, bins, None, max_bins)
    writer.add_histogram("constant", np.ones(3), bins=5)


@calls
def raw_histograms(writer):
    writer.add_histogram_raw("raw", 0, 2, 3, 4, 6, [1, 2], [1, 2], 5, WALLTIME)


@calls
def images(writer):
    sizes = {"N": 11, "H": 4, "W": 3}
    for dataformats in "CHW", "HWC", "WHC", "hwc", "HW", "WH", "NCHW", "NHWC", "CNWH":
        for step, channels in enumerate([1, 3] if "N" in dataformats else [1, 2, 3, 4]):
            pixels = torch.rand([sizes.get(axis, channels) for axis in dataformats.upper()])
            writer.add_image(dataformats, pixels, step, WALLTIME, dataformats)
    pixels = torch.rand(3, 16, 16) * 1.4 - 0.2
    levels = (torch.arange(256) / 255).view(1, 16, 16)
    forms = [pixels, levels, pixels.double(), pixels.half(), pixels > 0.5, (pixels * 2).long()]
    forms += [(pixels.abs() * 200).byte(), pixels.numpy()[:, ::-1], pixels.requires_grad_()]
    for step, form in enumerate(forms):
        writer.add_image("types", form, step)
    writer.add_images("batch", torch.rand(2, 3, 5, 6), 1)
    writer.add_images("batch", torch.rand(2, 5, 6, 1), 2, dataformats="NHWC")


@calls
def images_with_boxes(writer):
    boxes = torch.tensor([[2, 2, 20, 25]])
    writer.add_image_with_boxes("boxes", torch.rand(3, 32, 32), boxes, 1, labels=["cat"], rescale=2)


@calls
def figures(writer):
    figure = matplotlib.figure.Figure(figsize=(1, 1), dpi=40)
    figure.subplots().plot([1, 3, 2])
    writer.add_figure("one", figure, 1, close=False)
    writer.add_figure("two", [figure, figure], 2, walltime=WALLTIME)


@calls
def text(writer):
    writer.add_text("notes", "**späť**\n\n| a |", 3, WALLTIME)
    writer.add_text(tag="notes", text_string="")


@calls
def one_tag_for_several_sorts(writer):
    writer.add_scalar("x", 1)
    writer.add_histogram("x", torch.ones(2))
    writer.add_image("x", torch.ones(1, 2, 2))


@calls
def tensors(writer):
    writer.add_tensor("t", torch.arange(6).view(2, 3), 1, WALLTIME)


@calls
def audio_and_video(writer):
    writer.add_audio("sound", torch.rand(100), 1, 8000)
    writer.add_video("film", torch.rand(1, 3, 3, 8, 8), 2, fps=2)


@calls
def pr_curves(writer):
    writer.add_pr_curve("pr", torch.rand(50) > 0.5, torch.rand(50), 1, 11)
    writer.add_pr_curve_raw("raw", *np.ones((6, 5)), 2, 5)


@calls
def meshes(writer):
    writer.add_mesh("mesh", torch.rand(1, 3, 3), faces=torch.tensor([[[0, 1, 2]]]), global_step=1)


@calls
def embeddings(writer):
    writer.add_embedding(torch.rand(3, 2), list("abc"), torch.rand(3, 3, 4, 4), 1, "a/b")
    writer.add_embedding(torch.rand(3, 2), global_step=2)


@calls
def layouts(writer):
    writer.add_custom_scalars({"a": {"b": ["Multiline", ["x", "y"]]}})
    writer.add_custom_scalars_multilinechart(["x", "y"])
    writer.add_custom_scalars_marginchart(["x", "y", "z"])


@calls
def hyperparameters(writer):
    values = {"lr": 0.1, "name": "a", "on": True, "none": None, "tensor": torch.tensor([2.0])}
    metrics = {"best/loss": torch.tensor(0.5), "accuracy": 1}
    writer.add_hparams(values, metrics, {"name": ["a", "b"]}, "trial/1", 7)
    writer.add_hparams({"lr": 0.2}, {"loss": 2}, run_name=".")


@calls
def events_that_a_library_has_encoded(writer):
    writer._get_file_writer().add_summary(summary.scalar("x", 1), 1)
    writer.file_writer.add_summary(summary.text("y", "z"), 2, WALLTIME)
    assert list(writer.all_writers) == [writer.file_writer.get_logdir()]


@pytest.mark.parametrize("function", CALLS)
def test_the_events_are_torchs(tmp_path, function):
    ours, theirs = write_with_both(tmp_path, function)
    assert any(events(theirs).values()) or other_files(theirs)
    assert comparable(ours) == comparable(theirs)
    assert other_files(ours) == other_files(theirs)


def test_graphs_are_torchs(tmp_path, monkeypatch):
    def add(writer):
        writer.add_graph(torch.nn.Linear(2, 3), torch.ones(1, 2))
        writer.add_onnx_graph("model.onnx")

    def operations(dir):
        graphs = [GraphDef.FromString(e.graph_def) for e in events(dir)["."] if e.graph_def]
        return [sorted(node.op for node in graph.node) for graph in graphs]

    loaded = GraphDef(node=[{"op": "Relu"}])  # The real loader needs the onnx package.
    monkeypatch.setattr(tensorboard.writer, "load_onnx_graph", lambda path: loaded)
    ours, theirs = write_with_both(tmp_path, add)
    assert len(operations(ours)) == 2
    assert operations(ours) == operations(theirs)


def test_every_method_is_compared():
    called = set(re.findall(r"\bwriter\.(add_\w+)\(", Path(__file__).read_text()))
    assert called == {name for name in METHODS if name.startswith("add_")}


@pytest.mark.parametrize("name", [*METHODS, "__init__", "__enter__", "__exit__"])
def test_the_arguments_and_their_defaults_are_torchs(name):
    def arguments(writer):
        found = inspect.signature(getattr(writer, name)).parameters.values()
        return [(p.name, p.default, p.kind) for p in found]

    group = [("group", None, inspect.Parameter.KEYWORD_ONLY)] if name == "__init__" else []
    assert arguments(SummaryWriter) == arguments(tensorboard.SummaryWriter) + group


@pytest.mark.parametrize("reader", readers.READERS)
def test_both_readers_draw_the_same_curves_also_through_a_nan(tmp_path, reader):
    def add(writer):
        for step, value in (1, 1), (2, math.nan), (3, -math.inf), (5, 1e300), (4, 2), (6, 3):
            writer.add_scalar("x", value, step)
            writer.add_scalar("new", value, step, new_style=True)
            writer.add_scalars("pair", {"a": value}, step)
        writer.add_histogram("h", torch.randn(99), 1)

    ours, theirs = write_with_both(tmp_path, add)
    for read in readers.scalars_by_run, readers.buckets:
        assert read(theirs, reader)
        np.testing.assert_equal(read(ours, reader), read(theirs, reader))


def test_the_default_folder_and_the_attributes_are_torchs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = "", "_lr", None, 3, 4, ".mine"
    with SummaryWriter(*options) as ours, tensorboard.SummaryWriter(*options) as theirs:
        assert isinstance(ours, tensorboard.SummaryWriter)
        assert re.fullmatch(r"runs/\w{3}\d\d_\d\d-\d\d-\d\d_.+_lr", ours.log_dir)
        assert ours.log_dir.split("_")[2:] == theirs.log_dir.split("_")[2:]
        assert ours.get_logdir() == ours.log_dir
        for name in "purge_step", "max_queue", "flush_secs", "filename_suffix", "default_bins":
            assert getattr(ours, name) == getattr(theirs, name)
        assert vars(theirs).keys() <= vars(ours).keys()
        ours.add_scalars("a", {"b": 1})
        ours.add_hparams({"lr": 1}, {})
    assert (ours.file_writer, ours.all_writers) == (None, None)
    assert len(list(Path(ours.log_dir).glob("a_b/*tfevents*.mine"))) == 1
    assert len(list(Path(ours.log_dir).glob("1*.*/*tfevents*"))) == 1


MISTAKES = {
    "two elements": lambda writer: writer.add_scalar("x", torch.ones(2)),
    "no number": lambda writer: writer.add_scalar("x", "high"),
    "a dict": lambda writer: writer.add_scalar("x", {"a": 1}),
    "a number for a tag": lambda writer: writer.add_scalar(1, 1),
    "a list for a step": lambda writer: writer.add_scalar("x", 1, [1]),
    "no values": lambda writer: writer.add_histogram("x", torch.ones(0)),
    "no such rule": lambda writer: writer.add_histogram("x", torch.ones(2), bins="best"),
    "falling edges": lambda writer: writer.add_histogram("x", torch.ones(2), bins=[2, 1]),
    "no bins": lambda writer: writer.add_histogram("x", torch.ones(2), max_bins=0),
    "other axes": lambda writer: writer.add_image("x", torch.ones(4, 4)),
    "five channels": lambda writer: writer.add_image("x", torch.ones(5, 4, 4)),
    "no text": lambda writer: writer.add_text("x", 1),
    "a list of metrics": lambda writer: writer.add_hparams({}, []),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_what_torch_refuses_is_refused_and_writes_nothing(tmp_path, mistake):
    def add(writer):
        with pytest.raises(Exception):  # noqa: B017
            MISTAKES[mistake](writer)
        writer.add_scalar("next", 1)

    ours, theirs = write_with_both(tmp_path, add)
    assert comparable(ours) == comparable(theirs)
