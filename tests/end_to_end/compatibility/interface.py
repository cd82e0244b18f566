"""Lists the public interface of a checkout and its build, one fact to a line.

An addition only adds lines. A removal or a change takes one away, and so does a new argument that
has no default. The package is the one that `import rankmeter` finds.
"""

import argparse
import ast
import dataclasses
import importlib
import inspect
import pkgutil
import re
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from inspect import Parameter, Signature
from pathlib import Path
from types import WrapperDescriptorType
from typing import Any
from unittest import mock

Facts = Iterator[str]

_SPECIAL_METHODS = {"__init__", "__enter__", "__exit__", "__contains__", "__getitem__", "__iter__"}
_PUBLIC_TARGETS = {
    f"rankmeter::{name}" for name in ("rankmeter", "mpi", "torch", "shared", "shared_mpi")
}
_MADE_BY_A_FUNCTION = {"Attachment", "Watch"}  # Their constructors take private types.


def python_facts() -> Facts:
    for name in _public_modules("rankmeter"):
        module = importlib.import_module(name)
        yield f"{name}: module"
        if hasattr(module, "__version__"):
            yield f"{name}.__version__: {type(module.__version__).__name__}"
        for member in getattr(module, "__all__", ()):
            value = getattr(module, member)
            if inspect.isclass(value):
                yield from class_facts(f"{name}.{member}", value)
            elif callable(value):
                yield from function_facts(f"{name}.{member}", value)
            else:
                yield f"{name}.{member}: {value!r}"


def _public_modules(name: str) -> Iterator[str]:
    yield name
    for child in pkgutil.iter_modules(getattr(importlib.import_module(name), "__path__", [])):
        if not child.name.startswith("_"):
            yield from _public_modules(f"{name}.{child.name}")


def class_facts(name: str, cls: Any) -> Facts:
    yield f"{name}: class"
    members: dict[str, Any] = {}
    for base in reversed(cls.__mro__[:-1]):
        if base is not cls and not _is_private(base):
            yield f"{name}: derives from {base.__name__}"
        if base is cls or base.__module__.startswith("rankmeter"):
            members |= vars(base)
    if cls.__name__ in _MADE_BY_A_FUNCTION:
        del members["__init__"]
    if dataclasses.is_dataclass(cls):
        members |= {field.name: property() for field in dataclasses.fields(cls)}
    if issubclass(cls, tuple):
        yield f"{name}: unpacks into {', '.join(cls._fields)}"
    for member, value in members.items():
        if member.startswith("_") and member not in _SPECIAL_METHODS:
            continue
        if not callable(value):
            yield f"{name}.{member}: attribute"
        elif member in _SPECIAL_METHODS - {"__init__"}:
            yield f"{name}.{member}: method"  # Python alone chooses their arguments.
        elif not isinstance(value, WrapperDescriptorType):  # A native class with no constructor.
            yield from function_facts(f"{name}.{member}", value, is_method=True)


def _is_private(base: type) -> bool:
    """A framework's class counts as private, since its own bases differ between versions."""
    package = base.__module__.partition(".")[0]
    return package not in ("rankmeter", "builtins") or "._" in f"{base.__module__}.{base.__name__}"


def function_facts(name: str, function: Any, is_method: bool = False) -> Facts:
    for signature in _signatures(function):
        parameters = list(signature.parameters.values())[is_method:]
        required = []
        for position, parameter in enumerate(parameters, 1):
            label, kind = {
                Parameter.POSITIONAL_ONLY: (f"#{position}", "by position"),
                Parameter.POSITIONAL_OR_KEYWORD: (parameter.name, f"by name or as #{position}"),
                Parameter.KEYWORD_ONLY: (parameter.name, "by name"),
                Parameter.VAR_POSITIONAL: ("*", "any more by position"),
                Parameter.VAR_KEYWORD: ("**", "any more by name"),
            }[parameter.kind]
            if type(parameter.default) is object:  # A marker for an argument that was left out.
                kind += ", optional"
            elif parameter.default is not Parameter.empty:
                kind += f", default {parameter.default!r}"
            elif not label.startswith("*"):
                required.append(label)
            yield f"{name}({label}): {kind}"
        yield f"{name}(): requires {', '.join(required) or 'nothing'}"


def _signatures(function: Any) -> Iterator[Signature]:
    """One for each overload. nanobind gives a `def` line, in which \\0 is the first default."""
    if not hasattr(function, "__nb_signature__"):
        yield inspect.signature(function)
        return
    for line, _, defaults in function.__nb_signature__:
        (definition,) = ast.parse(re.sub(r"\\=?(\d+)", r"defaults[\1]", line) + ": ...").body
        for node in ast.walk(definition):
            if isinstance(node, ast.arg):
                node.annotation = None
        yield inspect.signature(
            eval(f"lambda {ast.unparse(definition.args)}: None", {"defaults": defaults})
        )


def command_facts(root: Path) -> Facts:
    main = importlib.import_module("rankmeter.__main__").main
    yield from parser_facts("rankmeter", _parser_of(main))
    script = "examples/pytorch/train.py"
    parser = _parser_of(lambda: runpy.run_path(str(root / script), run_name="__main__"))
    yield from parser_facts(script, parser)


class _Parsing(BaseException):
    """Carries the parser out of a program, before the program does anything."""


def _parser_of(program: Callable[[], object]) -> argparse.ArgumentParser:
    def stop(parser: argparse.ArgumentParser, *_: object) -> None:
        raise _Parsing(parser)

    with mock.patch.object(argparse.ArgumentParser, "parse_args", stop):
        try:
            program()
        except _Parsing as parsing:
            return parsing.args[0]
    raise AssertionError("the program did not parse its arguments")


def parser_facts(command: str, parser: argparse.ArgumentParser) -> Facts:
    required, position = [], 0
    for action in parser._actions:
        position += not action.option_strings
        labels = action.option_strings or [f"#{position}"]
        if action.required:
            required.append(labels[-1])
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                yield from parser_facts(f"{command} {name}", subparser)
            continue
        convert = (
            action.type if inspect.isclass(action.type) else str
        )  # A function's name is private.
        takes = "nothing" if action.nargs == 0 else convert.__name__
        if action.nargs:
            takes += f" ({action.nargs})"
        default = "" if action.default is argparse.SUPPRESS else f", default {action.default}"
        for label in labels:
            yield f"{command} {label}: takes {takes}{default}"
            yield from (f"{command} {label}: accepts {choice}" for choice in action.choices or ())
    yield f"{command}: requires {', '.join(required) or 'nothing'}"


def trainer_facts(program: Path) -> Facts:
    """From the help that CLI11 prints, with lines such as `--steps INT=1500  How long to train`."""
    text = subprocess.check_output([program, "--help"], text=True)
    # Newer CLI11s align the names, bracket a default, and leave less room before the description.
    text = re.sub(r" \[(\S+)\]", r"=\1", re.sub(r", +-", ",-", text))
    flags = re.findall(r"^ +(-\S+)((?: [A-Z:]+(?:=\S+)?(?!\S))*)", text, re.MULTILINE)
    for names, value in flags:
        for flag in names.split(","):
            yield f"{program.name} {flag}: takes{value or ' nothing'}"
    required = [names.split(",")[-1] for names, value in flags if "REQUIRED" in value]
    yield f"{program.name}: requires {', '.join(required) or 'nothing'}"


def header_facts(root: Path) -> Facts:
    """The values of default arguments, which a C++ program cannot ask for."""
    for header in sorted((root / "include/rankmeter").glob("*.hpp")):
        yield f"#include <rankmeter/{header.name}>"
        yield from default_argument_facts(header.read_text())


def c_function_facts(source: str) -> Facts:
    """The types of each one's result and arguments. tests/c/abi_test.cpp pins the structs."""
    code = re.sub(r"/\*(?s:.*?)\*/", "", source)
    for head, arguments in re.findall(
        r"^(\w[\w *]* rankmeter_\w+)\(([^)]*)\);", code, re.MULTILINE
    ):
        types = (" ".join(argument.split()[:-1]) for argument in arguments.split(","))
        yield f"C {head}({', '.join(types)})"


def default_argument_facts(source: str) -> Facts:
    """Each is listed behind the types of the arguments before it, which tell overloads apart."""
    code = " ".join(re.sub(r"//.*|/\*.*?\*/", "", source).split())
    for function, arguments in re.findall(r"(\w+)\(((?:[^();]|\([^();]*\))*)\)", code):
        types = []
        for argument in re.split(r", (?![^<({]*[>)}])", arguments):
            declaration, _, default = argument.partition(" = ")
            types.append(declaration.rpartition(" ")[0])
            if default and all(types):
                yield f"C++ {function}({', '.join(types)} = {default})"


def cmake_facts(root: Path) -> Facts:
    """The options of a plain configuration, then the targets that one with torch installs."""
    with tempfile.TemporaryDirectory() as build:
        configure = ["cmake", "-S", root, "-B", build, "-G", "Ninja", "--log-level=WARNING"]
        subprocess.run(configure, check=True)
        cache = Path(build, "CMakeCache.txt").read_text()
        for option in re.findall(r"^RANKMETER_\w+:(?:BOOL|STRING)=.*", cache, re.MULTILINE):
            yield f"cmake -D{option}"
        with_torch = ["-DRANKMETER_TORCH=ON", f"-DPython_EXECUTABLE={sys.executable}"]
        subprocess.run([*configure, *with_torch], check=True)
        for export in Path(build).glob("**/CMakeFiles/Export/**/*.cmake"):
            targets = re.findall(r"^add_library\((\S+)", export.read_text(), re.MULTILINE)
            yield from (f"cmake exports {target}" for target in _PUBLIC_TARGETS & set(targets))


def facts(root: Path, bin: Path) -> set[str]:
    return {
        *python_facts(),
        *command_facts(root),
        *trainer_facts(bin / "demo"),
        *trainer_facts(bin / "libtorch_trainer"),
        *header_facts(root),
        *c_function_facts((root / "include/rankmeter/rankmeter.h").read_text()),
        *cmake_facts(root),
    }
