"""The rules of the layout hold, and each breach of one is caught."""

import runpy
import shutil

import pytest
from launching import ROOT, run

breaches = runpy.run_path(str(ROOT / "tools/check_layout.py"))["breaches"]


@pytest.fixture
def tree(tmp_path):
    for folder in ("cmake", "include", "kernels", "src"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for file in ROOT / "CMakeLists.txt", *ROOT.glob("tests/*/CMakeLists.txt"):
        add(tmp_path, file.relative_to(ROOT), file.read_text())
    return tmp_path


def add(tree, name, text=""):
    (tree / name).parent.mkdir(parents=True, exist_ok=True)
    (tree / name).write_text(text)


def found(tree):
    return breaches(tree, [path.relative_to(tree) for path in tree.rglob("*") if path.is_file()])


def test_the_source_keeps_them(tree):
    assert found(tree) == []


@pytest.mark.parametrize(
    ("file", "header"),
    [
        ("src/meters/new.cpp", '"window/window.hpp"'),
        ("src/meters/new.cpp", "<window/window.hpp>"),
        ("src/meters/new.cpp", '"../window/window.hpp"'),
        ("src/window/new.hpp", '"src/cuda/backend.hpp"'),
        ("src/window/new.hpp", '"presets/presets.hpp"'),
        ("src/sinks/jsonl/new.cpp", '"runtime/runtime.hpp"'),
        ("kernels/common/new.hpp", '"base/text.hpp"'),
        ("include/rankmeter/new.hpp", '"base/text.hpp"'),
    ],
)
def test_an_include_against_the_arrows_is_named(tree, file, header):
    add(tree, file, f"\n#include {header}\n")
    [breach] = found(tree)
    assert breach.startswith(f"{file}:2: ")


def test_a_folder_cannot_be_declared_to_use_a_later_one(tree):
    folders = (tree / "src/CMakeLists.txt").read_text()
    add(tree, "src/CMakeLists.txt", folders.replace("(src/base ", "(src/base USES src/window "))
    options = "-GNinja", "-DRANKMETER_CUDA=OFF", "-DRANKMETER_MPI=OFF"
    output = run("cmake", "-S", tree, "-B", tree / "build", *options, succeeds=False)
    assert "src/base cannot use src/window" in output


def test_a_new_folder_needs_a_target_and_tests(tree):
    add(tree, "src/extra/new.cpp")
    target, tests = found(tree)
    assert "no target" in target
    assert "tests/extra" in tests


def test_a_folder_may_hold_30_files_and_no_more(tree):
    for number in range(30):
        add(tree, f"docs/{number}.md")
    assert found(tree) == []
    add(tree, "docs/30.md")
    assert "31 files" in found(tree)[0]
