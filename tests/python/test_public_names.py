"""What is released must work for good, so each public name is listed here on purpose.

It also needs a docstring and a type, and the same name as in the C++ and C headers.
"""

import ast
import dataclasses
import functools
import importlib
import inspect
import itertools
import pkgutil
import re
import typing
from pathlib import Path

import pytest
import rankmeter
import rankmeter.torch
from launching import ROOT

MODULES = {
    "rankmeter": """Alert Flush GpuMemory Health Histogram Image Incident Logger Meter
        NonFiniteError Preset Progress Reading Report Run Scalar Sink SlowRank Text Timer nccl
        read""",
    "rankmeter.accelerate": "Attachment attach",
    "rankmeter.compat": "",
    "rankmeter.compat.imaginaire": """Meter get_weight_stats set_summary_writer
        sn_reshape_weight_to_matrix write_summary""",
    "rankmeter.compat.tensorboard": "SummaryWriter",
    "rankmeter.lightning": "RankmeterCallback",
    "rankmeter.mlflow": "MlflowSink",
    "rankmeter.torch": "Watch WeightStats log_module watch weight_stats",
    "rankmeter.transformers": "RankmeterCallback",
    "rankmeter.wandb": "WandbSink",
}

# What each class adds to its bases. The members of the others are those of the C++ headers.
MEMBERS = {
    "rankmeter.Preset": "name",
    "rankmeter.Run": """alerts closed hparams incidents partial points progress series slow_ranks
        step time to_pandas""",
    "rankmeter.accelerate.Attachment": "logger",
    "rankmeter.compat.imaginaire.Meter": "flush reset write write_image",
    "rankmeter.lightning.RankmeterCallback": "logger",
    "rankmeter.transformers.RankmeterCallback": "logger",
    **dict.fromkeys(
        (
            "rankmeter.NonFiniteError",
            "rankmeter.compat.tensorboard.SummaryWriter",
            "rankmeter.mlflow.MlflowSink",
            "rankmeter.wandb.WandbSink",
        ),
        "",
    ),
}
ONLY_IN_CPP = {
    "Reading": {"none"},
    "Report": {"contains"},  # Python has `in`.
    "Watch": {"probe"},  # Python has module hooks.
}

NAMES = [f"{module}.{name}" for module, names in MODULES.items() for name in names.split()]
STUB = ast.parse(Path(rankmeter.__file__).with_name("_core.pyi").read_text())


def find(path):
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)


def own_members(cls):
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    names = {*vars(cls), *(field.name for field in fields)}
    return {name for name in names if not name.startswith("_")}


def public_modules(name):
    yield name
    for child in pkgutil.iter_modules(getattr(importlib.import_module(name), "__path__", [])):
        if not child.name.startswith("_"):
            yield from public_modules(f"{name}.{child.name}")


def test_the_modules_export_the_listed_names_and_no_others():
    modules = {name: importlib.import_module(name) for name in public_modules("rankmeter")}
    exported = {name: sorted(getattr(module, "__all__", ())) for name, module in modules.items()}
    assert exported == {name: sorted(names.split()) for name, names in MODULES.items()}
    assert [name for name, module in modules.items() if not module.__doc__] == []


@pytest.mark.parametrize("path", MEMBERS)
def test_a_class_adds_the_listed_members_and_no_others(path):
    cls = find(path)
    inherited = {name for base in cls.__bases__ for name in dir(base)}
    assert own_members(cls) - inherited == set(MEMBERS[path].split())


def definition(path):
    """Its source, or for the extension its stub."""
    value = find(path)
    if getattr(rankmeter._core, value.__name__, None) is value:
        return next(node for node in STUB.body if getattr(node, "name", "") == value.__name__)
    # `inspect` looks for a class in the public module that its pickles name.
    value = inspect.unwrap(value)
    functions = filter(inspect.isfunction, vars(value).values() if inspect.isclass(value) else ())
    files = [inspect.getfile(part) for part in (value, *functions)]
    sources = (Path(file).read_text() for file in files if Path(file).is_file())
    nodes = (node for source in sources for node in ast.parse(source).body)
    return next(node for node in nodes if getattr(node, "name", "") == value.__name__)


def untyped(function):
    given = function.args
    arguments = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    names = [a.arg for a in arguments if a and a.arg != "self" and not a.annotation]
    return names if function.returns else [*names, "its result"]


def faults(node, inherited_doc=lambda name: None):
    """What a function or a class, and each public member of that, lacks."""
    if not ast.get_docstring(node):
        yield f"{node.name} has no docstring"
    if isinstance(node, ast.FunctionDef):
        yield from (f"{node.name} has no type for {what}" for what in untyped(node))
        return
    for member, following in itertools.pairwise([*node.body, None]):
        if isinstance(member, ast.FunctionDef) and not re.match("_[^_]", member.name):
            yield from (f"{member.name} has no type for {what}" for what in untyped(member))
            name, has_doc = member.name, ast.get_docstring(member)
        elif isinstance(member, ast.AnnAssign):
            name, has_doc = member.target.id, isinstance(following, ast.Expr)
        else:
            continue
        if not (name.startswith("_") or has_doc or inherited_doc(name)):
            yield f"{name} has no docstring"


@pytest.mark.parametrize("path", NAMES)
def test_each_name_and_member_has_a_docstring_and_types(path):
    def inherited_doc(name):
        """An override has its base's, and an overload that of the function which follows it."""
        member = getattr(find(path), name, None)
        return inspect.isfunction(member) and inspect.getdoc(member)

    assert list(faults(definition(path), inherited_doc)) == []


def test_a_missing_docstring_or_type_is_found():
    source = "class C:\n  a: int\n  def f(self, x, *, y: int): pass\n  def _g(self, z): pass"
    assert list(faults(ast.parse(source).body[0])) == [
        "C has no docstring",
        "a has no docstring",
        "f has no type for x",
        "f has no type for its result",
        "f has no docstring",
    ]


def stub_entries():
    """The path, the stub and the extension's object, for each class, function and method."""
    for node in STUB.body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            value = getattr(rankmeter._core, node.name)
            yield node.name, node, value
            for member in node.body:
                if isinstance(member, ast.FunctionDef):
                    yield f"{node.name}.{member.name}", member, vars(value)[member.name]


def test_the_stub_has_the_docstrings_of_the_extension():
    def words(text):
        return " ".join((text or "").split())

    differing = [
        path
        for path, node, value in stub_entries()
        if words(ast.get_docstring(node)) not in words(value.__doc__)
    ]
    assert differing == []


def test_the_stub_has_the_arguments_of_the_extension():
    def shape(function):
        given = function.args
        names = [
            [a.arg for a in part if a.arg != "self"] for part in (given.args, given.kwonlyargs)
        ]
        by_position = sum(a.arg != "self" for a in given.posonlyargs)
        return by_position, names, len(given.defaults)

    stub, extension = {}, {}
    for path, node, value in stub_entries():
        for line, *_ in getattr(value, "__nb_signature__", ()):
            # nanobind's line has C++ types, and \0 for the first default.
            line = re.sub(r"\\=?\d+", "0", line)
            line = re.sub(r"rankmeter::[\w:]*(\(anonymous namespace\))?[\w:]*", "object", line)
            stub[path], extension[path] = shape(node), shape(ast.parse(f"{line}: ...").body[0])
    assert stub == extension


@functools.cache
def headers(pattern):
    text = "".join(path.read_text() for path in (ROOT / "include/rankmeter").glob(pattern))
    return re.sub(r"//.*|/\*(?s:.*?)\*/|\[\[.*?\]\]", "", text)


def declared(name, pattern="*.hpp"):
    """The public members of a struct, a class or an enumeration, in their order."""
    text = re.search(rf"(?:struct|class)\s+{name} [^;{{]*{{(.*?)\n}}", headers(pattern), re.DOTALL)
    body = text[1].partition("private:")[0].replace("public:", "")
    if re.search(rf"enum class {name}\b", headers(pattern)):
        return re.findall(r"\w+", body)
    body = re.sub(r".*operator.*|\(\*(\w+)\)", r"\1", body)
    while (shorter := re.sub(r"<[^<>]*>|\([^()]*\)", "", body)) != body:
        body = shorter
    body = re.sub(r"=[^;]*;|{[^{}]*};?", ";", body)
    names = re.findall(r"(\w+)(?: const| noexcept)?\s*;", body)
    return list(dict.fromkeys(member for member in names if member != name))


def parameters(function, *others):
    return [name for name in inspect.signature(function).parameters if name not in others]


@pytest.mark.parametrize(
    "path", [p for p in NAMES if re.search(r"\.[A-Z]", p) and p not in MEMBERS]
)
def test_a_class_has_the_members_of_its_cpp_twin(path):
    cls = find(path)
    assert own_members(cls) == set(declared(cls.__name__)) - ONLY_IN_CPP.get(cls.__name__, set())


def test_the_options_have_the_names_and_the_order_that_they_have_in_cpp():
    logger, preset = rankmeter.Logger, rankmeter.Preset("mmf").__getstate__()
    assert parameters(logger, "group") == declared("Options")
    assert parameters(logger.meter, "self", "name") == declared("MeterOptions")
    assert parameters(logger.progress, "self") == declared("ProgressUpdate")
    assert list(preset) == ["name", *declared("PresetOptions")]
    log_module = parameters(rankmeter.torch.log_module, "log", "module", "step")
    assert log_module == declared("ModuleOptions")
    assert list(typing.get_args(rankmeter._types.Kind)) == declared("Kind")


@pytest.mark.parametrize(
    ("struct", "twin", "only_in_c"),
    [
        ("options", "Options", {"size", "context"}),
        ("meter_options", "MeterOptions", {"size"}),
        ("reading", "Reading", {"name"}),
        ("alert", "Alert", set()),
        ("incident", "Incident", {"rank_count"}),
        ("report", "Report", {"meter_count", "alert_count"}),
        ("health", "Health", set()),
    ],
)
def test_a_c_struct_uses_the_names_of_its_cpp_twin(struct, twin, only_in_c):
    members = set(declared(f"rankmeter_{struct}_t", "*.h"))
    assert members > only_in_c
    assert members - set(declared(twin)) == only_in_c
