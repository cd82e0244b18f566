"""Builds a user's project outside the checkout, in each supported way, and runs it on four ranks.

Sources, build folders and flags are laid out as tests/run.sh has them, so that ccache serves the
library's compilations.
"""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
import readers
from launching import MPIRUN, ROOT, TORCHRUN, run

BUILD = Path(os.environ["RANKMETER_BUILD"])
NO_NVCC = "-DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON"
NO_MPI = "-DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON"


@pytest.fixture
def outside():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder).resolve()


def copy_project(to):
    return shutil.copytree(ROOT / "tests/end_to_end/install/project", to)


def copy_library(to):
    for folder in ("cmake", "include", "kernels", "src"):
        shutil.copytree(ROOT / folder, to / folder)
    shutil.copy(ROOT / "CMakeLists.txt", to)
    return to


def configure(source, base, *options, succeeds=True):
    """CMake's output, with its line breaks undone. The build goes in `base`/build/test."""
    inherited = r"^CMAKE_(?:CXX_FLAGS_RELEASE|BUILD_TYPE|\w+_COMPILER_LAUNCHER):\w+=.*$"
    settings = re.findall(inherited, (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)
    settings += ["RANKMETER_WERROR=ON", f"Python_EXECUTABLE={sys.executable}"]
    command = ["cmake", "-S", source, "-B", base / "build/test", "-G", "Ninja"]
    output = run(*command, *(f"-D{setting}" for setting in settings), *options, succeeds=succeeds)
    return " ".join(output.split())


def build(base):
    script = 'source "$0"; use_compiler_cache "$1"; cmake --build "$1/build/test" -j $(build_jobs)'
    run("bash", "-euc", script, ROOT / "launch/packages.sh", base)
    return base / "build/test"


def spdlog_include():
    cache = (BUILD / "CMakeCache.txt").read_text()
    return re.search(r"^RANKMETER_spdlog_INCLUDE:PATH=(.*)$", cache, re.MULTILINE)[1]


def check_job(launcher, program):
    with tempfile.TemporaryDirectory() as folder:
        run(launcher, program, cwd=folder)
        assert readers.scalars(Path(folder, "run"))["rank"] == [(1, 1.5)]


def test_an_installation_is_found_and_works_before_and_after_it_is_moved(outside):
    first, moved = outside / "prefix", outside / "moved prefix"
    run("cmake", "--install", BUILD, "--prefix", first)
    for file in first.rglob("*.cmake"):
        assert f"{ROOT}/" not in file.read_text(), file

    project = copy_project(outside / "before")
    configure(project, project, f"-DCMAKE_PREFIX_PATH={first}", "-DPARTS=mpi")
    check_job(MPIRUN, build(project) / "job_mpi")
    assert "torch" not in run("ldd", project / "build/test/job_mpi").replace(str(outside), "")

    first.rename(moved)
    project = copy_project(outside / "after")
    configure(project, project, f"-DCMAKE_PREFIX_PATH={moved}", "-DPARTS=mpi;torch")
    check_job(MPIRUN, build(project) / "job_mpi")


@pytest.mark.parametrize("options", [[], [NO_NVCC]], ids=["nvcc", "no nvcc"])
def test_it_builds_as_a_subdirectory_and_installs_nothing_there(outside, options):
    project = copy_project(outside / "project")
    library = copy_library(project / "rankmeter")
    output = configure(project, library, "-DPARTS=mpi", *options)
    assert ("no nvcc" in output) == bool(options)
    check_job(MPIRUN, build(library) / "job_mpi")

    run("cmake", "--install", library / "build/test", "--prefix", outside / "prefix")
    assert not (outside / "prefix").exists()


def test_without_mpi_or_nvcc_it_installs_and_runs_under_torchrun(outside):
    library = copy_library(outside / "rankmeter")
    configure(library, library, NO_MPI, NO_NVCC, "-DRANKMETER_TORCH=ON")
    run("cmake", "--install", build(library), "--prefix", outside / "prefix")
    shutil.rmtree(library)

    project = copy_project(outside / "project")
    options = [NO_MPI, NO_NVCC, f"-DCMAKE_PREFIX_PATH={outside / 'prefix'}"]
    refusal = configure(project, project, *options, "-DPARTS=mpi", succeeds=False)
    assert "Component mpi needs a build of rankmeter with -DRANKMETER_MPI=ON" in refusal
    configure(project, project, *options, "-DPARTS=torch")
    check_job(TORCHRUN, build(project) / "job_torch")


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ([f"-DCMAKE_IGNORE_PATH={spdlog_include()}"], "apt install libspdlog-dev"),
        (["-DRANKMETER_MPI=ON"], "apt install libopenmpi-dev"),
        (["-DRANKMETER_CUDA=ON"], "nvcc"),
        (["-DRANKMETER_TORCH=ON", "-DLibTorch_ROOT=nowhere"], "set LibTorch_ROOT"),
    ],
)
def test_a_part_that_cannot_be_built_is_an_error_with_a_remedy(outside, options, remedy):
    output = configure(ROOT, outside, NO_MPI, NO_NVCC, *options, succeeds=False)
    assert remedy in output.partition("CMake Error")[2]


def test_a_host_compiler_that_nvcc_refuses_is_an_error_with_a_remedy(outside):
    too_new = "-DCMAKE_CUDA_FLAGS=-D__GNUC__=99"
    output = configure(ROOT, outside, NO_MPI, too_new, succeeds=False)
    assert "CUDAHOSTCXX" in output and "-DRANKMETER_CUDA=OFF" in output


def test_the_protobuf_in_a_torch_folder_is_left_alone(outside):
    torch = outside / "libtorch"
    package = "lib/cmake/protobuf/protobuf-config.cmake"
    headers = [f"include/google/protobuf/{name}.h" for name in ("service", "stubs/common")]
    for name in ("bin/protoc", "lib/libc10.so", "lib/libprotobuf-lite.a", package, *headers):
        (torch / name).parent.mkdir(parents=True, exist_ok=True)
        (torch / name).touch(mode=0o755)
    configure(ROOT, outside, NO_MPI, NO_NVCC, f"-DCMAKE_PREFIX_PATH={torch}")
    assert str(torch) not in (outside / "build/test/build.ninja").read_text()
    assert torch not in (outside / "build/test/rankmeter_copies/google").resolve().parents


def test_fmt_comes_from_beside_spdlog_unless_another_is_named(outside):
    other = outside / "other"
    (other / "include/fmt").mkdir(parents=True)
    (other / "include/fmt/format-inl.h").touch()
    for option, include in ("CMAKE_PREFIX_PATH", spdlog_include()), ("fmt_ROOT", other / "include"):
        configure(ROOT, outside / option, NO_MPI, NO_NVCC, f"-D{option}={other}")
        taken = outside / option / "build/test/rankmeter_copies/fmt"
        assert taken.resolve() == Path(include, "fmt").resolve()


def test_a_build_with_the_old_string_abi_tells_its_users_so(outside):
    configure(ROOT, outside, NO_MPI, NO_NVCC, "-DCMAKE_CXX_FLAGS=-D_GLIBCXX_USE_CXX11_ABI=0")
    build = outside / "build/test"
    run("ninja", "-C", build, "src/CMakeFiles/rankmeter.meters.dir/meters/view.cpp.o")
    (targets,) = build.glob("CMakeFiles/Export/*/rankmeter-targets.cmake")
    for file in targets, build / "rankmeter.pc":
        assert "RANKMETER_OLD_STRING_ABI" in file.read_text()
