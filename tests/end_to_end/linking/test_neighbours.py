"""Beside a trainer's own spdlog 1.14, fmt 11 and protobuf 25, which come first on its path."""

import os
import re
from pathlib import Path

import pytest
import readers
from launching import ROOT, run


@pytest.fixture(scope="module")
def built(prefix, tmp_path_factory):
    theirs = run(
        "bash", "-c", 'source "$0"; echo "$neighbours"', ROOT / "launch/packages.sh"
    ).strip()
    assert Path(theirs, "packages.txt").exists(), "tests/run.sh installs them"
    build = tmp_path_factory.mktemp("neighbours")
    source = Path(__file__).with_name("neighbours")
    # Those libraries need the newer libstdc++ that lies beside them.
    linker = [f"-DCMAKE_{kind}_LINKER_FLAGS=-L{theirs}/lib" for kind in ("EXE", "SHARED")]
    paths = f"-DCMAKE_PREFIX_PATH={theirs};{prefix}", f"-DCMAKE_BUILD_RPATH={theirs}/lib"
    run("cmake", "-S", source, "-B", build, "-G", "Ninja", *paths, *linker)
    run("cmake", "--build", build, "-j", os.cpu_count())
    return build


@pytest.mark.parametrize("place", ["program", "library"])
@pytest.mark.parametrize("ours", ["rankmeter", "shared"])
@pytest.mark.parametrize("spdlog", ["spdlog", "spdlog_header_only"])
def test_both_sets_of_libraries_work(built, spdlog, ours, place, tmp_path):
    output = run(built / f"{spdlog}.{ours}.{place}", cwd=tmp_path)
    assert re.findall(r"^own: trainer at (.*)$", output, re.MULTILINE) == ["0.0", "1.0", "2.0"]
    assert re.search(r"loss 2\.5", output), output
    assert readers.scalars(tmp_path / "run")["loss"] == [(1, 2.5)]
    assert readers.text(tmp_path / "run")["note"] == [(1, "hello")]


def symbols(*arguments):
    listing = run("nm", "--demangle", "--format=just-symbols", *arguments)
    return {line.partition("@")[0] for line in listing.splitlines()}


def test_the_static_libraries_name_nothing_of_a_trainers_copies(libdir):
    names = symbols(*libdir.glob("librankmeter*.a"))
    theirs = re.compile(r"\b(spdlog::|google::protobuf::|fmt::(?!rankmeter_copy::))")
    assert any("rankmeter_spdlog::" in name for name in names)
    assert [name for name in names if theirs.search(name)] == []


@pytest.mark.parametrize("library", ["librankmeter.so", "librankmeter_mpi.so"])
def test_the_shared_libraries_export_only_the_interface(prefix, libdir, library):
    headers = "".join(path.read_text() for path in (prefix / "include/rankmeter").glob("*.h*"))
    names = symbols("--dynamic", "--defined-only", libdir / library)
    for name in {name for name in names if not name.startswith("RANKMETER_")}:
        public = re.match(
            r"(?:typeinfo (?:name )?for )?(?:rankmeter::(\w+)|(rankmeter_\w+)$)", name
        )
        assert public and public[1] != "detail", name
        assert re.search(rf"\b{public[1] or public[2]}\b", headers), name
    assert not re.search("spdlog|fmt|protobuf|cudart|nccl", run("readelf", "-d", libdir / library))


def test_the_mpi_library_asks_for_the_other_of_its_own_release(libdir):
    needs = run("readelf", "--version-info", libdir / "librankmeter_mpi.so")
    assert re.search(r"File: librankmeter\.so\.1 .*\n.*Name: RANKMETER_CXX_", needs)


def test_every_function_of_the_c_header_is_exported(prefix, libdir):
    header = (prefix / "include/rankmeter/rankmeter.h").read_text()
    libraries = libdir / "librankmeter.so", libdir / "librankmeter_mpi.so"
    exported = symbols("--dynamic", "--defined-only", *libraries)
    declared = set(re.findall(r"\b(rankmeter_\w+)\(", header))
    assert declared == {name for name in exported if name.startswith("rankmeter_")}
