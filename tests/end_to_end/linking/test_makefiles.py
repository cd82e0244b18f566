"""One line of a compiler, with no CMake."""

import ctypes
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import rankmeter
import readers
import torch
from launching import MPIRUN, ROOT, run

PROGRAMS = Path(__file__).with_name("programs")
CXX, NVCC, MPICXX = (os.environ[name] for name in ("CXX", "NVCC", "MPICXX"))
STRICT = "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-pedantic", "-Werror"
NCCL_INCLUDE = os.environ["NCCL_INCLUDE"]


@pytest.mark.parametrize(
    "compiler",
    [
        (CXX, "-x", "c", "-std=c99", *STRICT),
        (CXX, "-x", "c++", "-std=c++11", *STRICT),
        (CXX, "-x", "c++", "-std=c++17", "-D_GLIBCXX_USE_CXX11_ABI=0", *STRICT),
        (NVCC, "-x", "cu"),
    ],
    ids=["c99", "c++11", "old string abi", "nvcc"],
)
def test_the_c_interface_needs_only_what_pkg_config_says(compiler, flags, tmp_path):
    run(*compiler, PROGRAMS / "plain.c", "-o", tmp_path / "job", *flags("rankmeter"))
    assert "mean 0\n" in run(tmp_path / "job", cwd=tmp_path)
    assert readers.scalars(tmp_path / "run")["rank"] == [(1, 0)]


def test_the_c_interface_opens_with_mpi(flags, tmp_path):
    job = tmp_path / "job"
    source = "-x", "c", "-DWITH_MPI", PROGRAMS / "plain.c"
    run(MPICXX, *source, "-o", job, *flags("rankmeter_mpi"))
    assert run(MPIRUN, job, cwd=tmp_path).count("mean 1.5\n") == 4
    assert readers.scalars(tmp_path / "run")["rank"] == [(1, 1.5)]


def test_the_manuals_c_program_runs(flags, tmp_path):
    code = re.search(r"```c\n(.*?)```", (ROOT / "docs/reference/c.md").read_text(), re.DOTALL)[1]
    (tmp_path / "train.c").write_text(code)
    run(MPICXX, "-x", "c", "train.c", "-o", "train", *flags("rankmeter_mpi"), cwd=tmp_path)
    run(MPIRUN, tmp_path / "train", cwd=tmp_path)
    steps = range(50, 1001, 50)
    assert readers.scalars(tmp_path / "runs/a")["train/loss"] == [(step, 1) for step in steps]


def test_a_cmake_project_in_c_needs_no_other_package(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(job LANGUAGES C)
        find_package(rankmeter 1.1 REQUIRED COMPONENTS shared)
        add_executable(job {PROGRAMS}/plain.c)
        target_link_libraries(job PRIVATE rankmeter::shared)
    """)
    absent = (f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("hwy", "PNG", "CUDAToolkit"))
    run("cmake", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", *absent, ".", cwd=tmp_path)
    run("ninja", cwd=tmp_path)
    assert "mean 0\n" in run(tmp_path / "job", cwd=tmp_path)


@pytest.mark.parametrize("release", ["1.0", "1.1"])
def test_every_cpp_call_of_a_release_links_with_two_libraries(release, prefix, libdir, tmp_path):
    calls = ROOT / f"tests/end_to_end/compatibility/cpp-{release}"
    sources = calls / "calls.cpp", calls / "types_test.cpp"
    libraries = f"-L{libdir}", "-lrankmeter_mpi", "-lrankmeter", "-lgtest_main", "-lgtest"
    run(MPICXX, "-std=c++20", f"-I{prefix}/include", *sources, "-o", tmp_path / "job", *libraries)
    run(tmp_path / "job", cwd=tmp_path, LD_LIBRARY_PATH=libdir)


def test_the_libtorch_part_links_by_its_name(prefix, libdir, tmp_path):
    root = Path(torch.__file__).parent
    source = tmp_path / "job.cpp"
    source.write_text("""
        #include <rankmeter/logger.hpp>
        namespace rankmeter { std::function<GpuMemory()> allocator_memory(std::optional<int>); }
        int main() { rankmeter::Logger({.gpu_memory = rankmeter::allocator_memory({})}).close(); }
    """)
    ours = f"-I{prefix}/include", f"-L{libdir}", "-lrankmeter_torch"
    theirs = f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-ltorch_cuda", "-ltorch_cpu", "-lc10"
    run(CXX, "-std=c++20", source, "-o", tmp_path / "job", *ours, *theirs)
    run(tmp_path / "job")


def test_another_language_can_load_it_and_unload_it(libdir):
    script = """if True:
        import _ctypes, ctypes, sys
        library = ctypes.CDLL(sys.argv[1])
        library.rankmeter_error_message.restype = ctypes.c_char_p
        print(library.rankmeter_note(None, b"text"), library.rankmeter_error_message().decode())
        _ctypes.dlclose(library._handle)
    """
    assert run(sys.executable, "-c", script, libdir / "librankmeter.so.1") == "1 log is null\n"


def test_the_c_header_has_the_version_of_the_package(libdir):
    major, minor, patch = map(int, re.findall(r"\d+", rankmeter.__version__)[:3])
    library = ctypes.CDLL(str(libdir / "librankmeter.so.1"))
    assert library.rankmeter_version() == 10000 * major + 100 * minor + patch


def test_a_trainers_static_nccl_is_the_one_that_is_called(flags, tmp_path):
    job = tmp_path / "job"
    run(NVCC, PROGRAMS / "static_nccl.cpp", f"-I{NCCL_INCLUDE}", "-o", job, *flags("rankmeter"))
    assert "the static NCCL answered" in run(job)


@pytest.fixture(scope="module")
def cuda_trainer(flags, tmp_path_factory):
    """By the line at its top. The emulator can stand in only for a shared CUDA runtime."""
    folder = tmp_path_factory.mktemp("cuda")
    (nccl,) = Path(torch.__file__).parent.parent.glob("nvidia/nccl/lib/libnccl.so.2")
    (folder / "libnccl.so").symlink_to(nccl)
    where = f"-I{NCCL_INCLUDE}", f"-L{folder}", "-Xlinker", f"-rpath={nccl.parent}"
    shared = "-cudart", "shared", "-Xlinker", f"-rpath={Path(NVCC).parent.parent}/lib64"
    source = ROOT / "examples/cuda/train.cu"
    run(NVCC, source, "-o", folder / "train", "-lnccl", *flags("rankmeter"), *where, *shared)
    return folder / "train"


def test_the_cuda_example_says_when_it_lacks_gpus(cuda_trainer, tmp_path):
    output = run(cuda_trainer, tmp_path, 2, succeeds=False, CUDA_VISIBLE_DEVICES="")
    assert "each rank needs a GPU" in output


@pytest.mark.parametrize("order", ["lazy", "others_first"])
def test_the_cuda_example_logs_four_ranks_on_the_emulator(cuda_trainer, order, tmp_path):
    output = run(
        *(cuda_trainer, tmp_path, 4),
        LD_PRELOAD=f"{os.environ['RANKMETER_EXAMPLE_KERNELS']}:{os.environ['RANKMETER_EMULATOR']}",
        LD_LIBRARY_PATH=os.environ["RANKMETER_EMULATED"],
        RANKMETER_EMULATOR_ORDER=order,
    )
    assert "rankmeter warning" not in output
    scalars = readers.scalars(tmp_path)
    losses, accuracies = expected_curves()
    assert [step for step, _ in scalars["train/loss"]] == list(range(20, 201, 20))
    assert [value for _, value in scalars["train/loss"]] == pytest.approx(losses, rel=1e-4)
    assert [value for _, value in scalars["train/accuracy"]] == pytest.approx(accuracies, abs=1e-3)
    assert accuracies[-1] > 0.95
    assert "time/compute" in scalars
    histograms = readers.histograms(tmp_path)["weights"]
    assert [(step, histogram.num) for step, histogram in histograms] == [(100, 16), (200, 16)]
    assert rankmeter.read(tmp_path).closed


def expected_curves():
    """The same training in NumPy: the loss and the accuracy of each window, over all ranks."""

    def noise(seed):
        seed = (seed ^ seed >> 16) * np.uint32(0x85EBCA6B)
        seed = (seed ^ seed >> 13) * np.uint32(0xC2B2AE35)
        return (seed ^ seed >> 16) / 2**31 - 1

    plane, weights, steps = noise(np.arange(16, dtype=np.uint32)), np.zeros(16), []
    for points in noise(np.arange(201 * 512 * 16, dtype=np.uint32)).reshape(-1, 512, 16)[1:]:
        signs = np.where(points @ plane > 0, 1, -1)
        margins = signs * (points @ weights)
        steps.append([np.log1p(np.exp(-margins)).mean(), (margins > 0).mean()])
        weights += 0.5 * (signs / (1 + np.exp(margins))) @ points / len(points)
    return np.reshape(steps, (10, 20, 2)).mean(axis=1).T.tolist()
