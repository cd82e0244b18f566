"""Installs a copy of the sources in each way, outside the checkout, and runs four ranks on it.

The build tools are this environment's, so nothing is downloaded.
"""

import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest
from launching import MPIRUN, ROOT, run

SOURCES = "CMakeLists.txt pyproject.toml cmake include kernels python src"
PIP = sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--no-cache-dir"
JOB = """
import sys, rankmeter
assert rankmeter._core.__file__.startswith(sys.argv[1]), rankmeter._core.__file__
with rankmeter.Logger("run") as log:
    log.write("x", log.rank)
    assert log.flush(1).result()["x"].value == 1.5
"""


@pytest.fixture(scope="module")
def outside():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder).resolve()


@pytest.fixture
def scratch(outside):
    return Path(tempfile.mkdtemp(dir=outside))


@pytest.fixture(scope="module")
def source(outside):
    """A repository that holds the working tree's sources."""
    copy = outside / "source"
    copy.mkdir()
    for name in SOURCES.split():
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, copy)
    git = "git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@localhost"
    run(*git, "init", "--quiet")
    run(*git, "add", ".")
    run(*git, "commit", "--quiet", "--no-verify", "--no-gpg-sign", "--message", "Copy")
    return copy


@pytest.fixture(autouse=True)
def environment(monkeypatch, outside):
    monkeypatch.delenv("PYTHONPATH")
    monkeypatch.setenv("RANKMETER_TOOLCHAIN", "")
    # pip clones into TMPDIR, and the compiler cache sees paths below its base as relative.
    monkeypatch.setenv("CCACHE_BASEDIR", str(outside))
    monkeypatch.setenv("CMAKE_BUILD_PARALLEL_LEVEL", str(min(8, os.cpu_count())))
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")


def install_and_run(what, scratch, cwd=None):
    site = scratch / "site"
    run(*PIP, "--target", site, what, cwd=cwd, TMPDIR=scratch)
    run(MPIRUN, sys.executable, "-c", JOB, site, cwd=scratch, PYTHONPATH=site)
    assert "1.5" in run(site / "bin/rankmeter", "show", "run", cwd=scratch, PYTHONPATH=site)
    assert {"py.typed", "_core.pyi"} <= set(os.listdir(site / "rankmeter"))
    assert not [name for name in os.listdir(site) if not name.startswith(("rankmeter", "bin"))]


def test_pip_installs_the_sdist(source, scratch):
    build = "import sys, scikit_build_core.build as b; b.build_sdist(sys.argv[1])"
    (source / "checkpoint.pt").touch()
    run(sys.executable, "-c", build, scratch, cwd=source)
    (sdist,) = scratch.glob("rankmeter-*.tar.gz")
    with tarfile.open(sdist) as archive:
        held = {Path(name).parts[1] for name in archive.getnames()}
    assert held == {*SOURCES.split(), "PKG-INFO"}
    install_and_run(sdist, scratch)


def test_pip_installs_the_folder(source, scratch):
    install_and_run(".", scratch, cwd=source)


def test_pip_installs_from_git(source, scratch):
    install_and_run(f"git+{source.as_uri()}", scratch)


def first_error(source, scratch, **variables):
    output = run(*PIP, "--target", scratch, source, succeeds=False, **variables)
    return output.split("CMake Error")[1]


def test_a_missing_library_is_named_with_the_documented_command(source, scratch, monkeypatch):
    monkeypatch.delenv("RANKMETER_TOOLCHAIN")
    arguments = os.environ["CMAKE_ARGS"] + " -DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON"
    build = {"CMAKE_ARGS": arguments, "SKBUILD_BUILD_DIR": scratch / "build", "HOME": scratch}
    error = first_error(source, scratch, **build)
    assert "libhwy-dev" in error
    (command,) = (line.strip() for line in error.splitlines() if "micromamba create" in line)
    guide = (ROOT / "docs/guides/installing.md").read_text()
    assert f"\n{command}\n" in guide.replace("\\\n  ", "")


def choose_toolchain(home, succeeds=True):
    """What Use.cmake says, in one line."""
    script = ROOT / "python/toolchain/Use.cmake"
    return " ".join(run("cmake", "-P", script, succeeds=succeeds, HOME=home).split())


@pytest.mark.parametrize(
    ("folder", "remedy"),
    [
        ("/absent/tools", "micromamba create -y -p /absent/tools "),
        ("~/tools", "micromamba create -y -p ~/tools "),
        ("tools", "must be an absolute path"),
        ("/absent/my tools", "a path with a space"),
    ],
)
def test_a_named_toolchain_that_cannot_work_is_refused(folder, remedy, scratch, monkeypatch):
    monkeypatch.setenv("RANKMETER_TOOLCHAIN", folder)
    assert remedy in choose_toolchain(scratch, succeeds=False)


def test_a_half_made_toolchain_is_refused_unless_it_is_turned_off(scratch, monkeypatch):
    records = scratch / ".cache/rankmeter/toolchain/conda-meta"
    records.mkdir(parents=True)
    (records / "sysroot_linux-64-2.28-h4ee821c_9.json").touch()
    assert choose_toolchain(scratch) == ""
    monkeypatch.delenv("RANKMETER_TOOLCHAIN")
    assert "lacks gxx=" in choose_toolchain(scratch, succeeds=False)
