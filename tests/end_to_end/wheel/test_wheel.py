"""Tests the wheels in $RANKMETER_WHEELS. tools/check-wheel.sh installs the tools, and runs this."""

import os
import re
import sys
from pathlib import Path

import pytest
import readers
import trainers
from launching import ROOT, TORCHRUN, run

TOOLS = Path(os.environ["RANKMETER_WHEEL_TOOLS"])
WHEELS = {
    f"3.{re.search(r'-cp3([0-9]+)-', wheel.name)[1]}": wheel
    for wheel in sorted(Path(os.environ["RANKMETER_WHEELS"]).glob("rankmeter-*.whl"))
}
OWN_VERSION = f"3.{sys.version_info.minor}"
JOB = Path(__file__).with_name("job.py")
each_version = pytest.mark.parametrize("version", WHEELS)


def python_of(version):
    return TOOLS / f"python-{version}/bin/python"


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    """For each version, the folder where its own pip has installed its wheel."""
    folders = {version: tmp_path_factory.mktemp("site") for version in WHEELS}
    for version, site in folders.items():
        run(python_of(version), "-m", "pip", "install", "--no-index", "-t", site, WHEELS[version])
    return folders


def check_files(dir):
    assert readers.scalars(dir)["x"] == [(1, 124.5)]
    assert [histogram.num for _, histogram in readers.histograms(dir)["h"]] == [1000]
    assert list(readers.images(dir)) == ["picture"]
    assert len(readers.text(dir)) == 1


@each_version
def test_it_is_small_and_auditwheel_finds_it_fit_for_its_tag(version):
    wheel = WHEELS[version]
    assert wheel.name.endswith("-manylinux_2_28_x86_64.whl")
    assert wheel.stat().st_size < 15_000_000
    verdict = " ".join(run(python_of(version), "-m", "auditwheel", "show", wheel).split())
    assert int(re.search(r'following platform tag: "manylinux_2_(\d+)_x86_64"', verdict)[1]) <= 28


@each_version
def test_it_has_machine_code_from_v100_to_blackwell(sites, version):
    (extension,) = sites[version].glob("rankmeter/_core.*.so")
    listing = run(TOOLS / "others/bin/cuobjdump", "--list-elf", extension)
    cards = {70, 75, 80, 86, 89, 90, 100, 103, 120}
    assert cards <= set(map(int, re.findall(r"sm_(\d+)", listing)))


@each_version
def test_it_holds_the_notice_of_each_library(sites, version):
    (notices,) = sites[version].glob("rankmeter-*.dist-info/licenses/THIRD_PARTY_NOTICES.txt")
    _, *parts = re.split(r"^={100}\n(.*)\n={100}$", notices.read_text(), flags=re.MULTILINE)
    texts = {title.split()[0]: text for title, text in zip(parts[::2], parts[1::2], strict=True)}
    linked = {"spdlog", "libstdc++", "cuda-cudart-static", "nanobind"}
    assert linked | {"fmt", "libprotobuf", "libhwy", "simdjson", "libpng"} <= set(texts)
    assert all("copyright" in text.lower() for text in texts.values())
    assert "cuda-cudart-static 12.9" in notices.read_text()


@each_version
def test_it_defines_no_symbol_that_another_library_could(sites, version):
    libraries = list(sites[version].glob("rankmeter*/**/*.so*"))
    assert len(libraries) == 4
    for library in libraries:
        rows = [row.split() for row in run("nm", "-D", "--defined-only", library).splitlines()]
        names = {name for _, kind, name in rows if kind != "A"}
        assert {name for name in names if not name.startswith("rankmeter_")} <= {"PyInit__core"}


@each_version
def test_it_runs_on_the_c_and_cpp_runtimes_of_rhel_8(sites, version, tmp_path):
    glibc = TOOLS / "rhel-8/x86_64-conda-linux-gnu/sysroot/lib64"
    runtimes = [TOOLS / "rhel-8/lib" / name for name in ("libgcc_s.so.1", "libstdc++.so.6")]
    loader = glibc / "ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path", glibc
    output = run(
        *(*loader, python_of(version), JOB),
        cwd=tmp_path,
        PYTHONPATH=sites[version],
        LD_PRELOAD=":".join(map(str, runtimes)),
    )
    assert "glibc 2.28\n" in output
    assert set(re.findall(r"libstdc\+\+\S*", output)) == {"libstdc++.so.6.0.25"}
    check_files(tmp_path / "run")


def test_it_runs_after_other_versions_of_its_libraries_were_made_global(sites, tmp_path):
    names = "libprotobuf", "libhwy", "libsimdjson", "libspdlog", "libfmt", "libpng"
    preloaded = ":".join(f"{TOOLS}/others/lib/{name}.so" for name in names)
    output = run(
        python_of(OWN_VERSION),
        JOB,
        cwd=tmp_path,
        PYTHONPATH=sites[OWN_VERSION],
        LD_PRELOAD=preloaded,
    )
    assert all(f"others/lib/{name}" in output for name in names)
    check_files(tmp_path / "run")


# The wall clock reads a day ahead of the kernel's, so a deadline that is taken from it is as far
# off as if the clock had been set back by a day.
CLOCK_AHEAD = """
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec* time) {
  int status = syscall(SYS_clock_gettime, clock, time);
  if (clock == CLOCK_REALTIME) time->tv_sec += 86400;
  return status;
}
"""
STALL = """
import threading, rankmeter
told = threading.Event()
with rankmeter.Logger(stall_after=1, on_incident=lambda _: told.set()) as log:
    log.step(1)
    told.wait()
"""


def test_a_stall_is_noticed_when_the_wall_clock_is_set_back(sites, tmp_path):
    (tmp_path / "clock.c").write_text(CLOCK_AHEAD)
    run(TOOLS / "toolchain/bin/gcc", "-shared", "-fPIC", "-o", "clock.so", "clock.c", cwd=tmp_path)
    python = "env", f"LD_PRELOAD={tmp_path}/clock.so", python_of(OWN_VERSION)
    assert "no step" in run("timeout", 300, *python, "-c", STALL, PYTHONPATH=sites[OWN_VERSION])


@each_version
def test_a_process_ends_as_it_does_with_one_cpp_runtime(sites, version, tmp_path):
    # Only the tests' own Python has torch.
    python, choice = (
        (sys.executable, "") if version == OWN_VERSION else (python_of(version), "not torch")
    )
    options = "--noconftest", "-p", "no:cacheprovider", "--basetemp", tmp_path, "-k", choice
    tests = ROOT / "tests/python/test_exits.py"
    run(python, "-m", "pytest", *options, tests, PYTHONPATH=sites[version])


def test_a_trainer_logs_the_mean_of_two_ranks(sites, tmp_path):
    dir = tmp_path / "run"
    site = sites[OWN_VERSION]
    options = ["--dir", dir, "--steps", 60, "--every", 20, "--losses", tmp_path]
    trainer = ROOT / "examples/pytorch/train.py"
    run(TORCHRUN, trainer, *options, cwd=tmp_path, PYTHONPATH=site, RANKS_PER_NODE=2)
    trainers.check_loss_against_every_rank(dir, tmp_path, every=20, ranks=2)
    assert "train/loss" in run(site / "bin/rankmeter", "show", dir, PYTHONPATH=site)
