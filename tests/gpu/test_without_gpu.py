"""The commands for real hardware, with the real programs, as far as they get without a GPU."""

import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def assert_lacks_only_a_gpu(command, **settings):
    environment = os.environ | {
        "CUDA_VISIBLE_DEVICES": "",
        "RANKMETER_GPU_SECONDS": "3600",
        "PYTHON": sys.executable,
    }
    result = subprocess.run(
        [command], env=environment | settings, capture_output=True, text=True, check=False
    )
    assert result.returncode == 3, result.stderr
    assert "and the Python package start, but there is no GPU" in result.stderr


def test_the_run_fails():
    assert_lacks_only_a_gpu(HERE / "run.sh")


def test_a_moved_bundle_loads_no_library_from_outside_but_the_driver_and_nccl(tmp_path):
    subprocess.run([HERE / "bundle.sh", tmp_path / "made"], check=True)
    bundle = (tmp_path / "made").rename(tmp_path / "moved").resolve()
    assert sum(path.stat().st_size for path in bundle.rglob("*")) < 60e6

    trace = tmp_path / "loaded"
    assert_lacks_only_a_gpu(bundle / "run.sh", LD_DEBUG="libs", LD_DEBUG_OUTPUT=str(trace))
    programs = set()
    for log in tmp_path.glob("loaded.*"):
        # A process may have been another program before, so each is cut at its loader's start.
        for text in re.split(r"calling init: \S*/ld[-.]\S*so\S*\n", log.read_text()):
            started = re.search(r"initialize program: (.*)", text)
            if not started or not started[1].startswith(str(bundle / "bin")):
                continue
            programs.add(Path(started[1]).name)
            if "libnss_" in text:  # Modules that nsswitch.conf names may need anything.
                continue
            loaded = re.findall(r"calling init: (.*)", text)
            outside = [path for path in loaded if not path.startswith(str(bundle))]
            assert [path for path in outside if not re.search("/lib(nccl|cuda|nv)", path)] == []
    assert programs == {"mpiexec", "gpu_probe", "cuda_tests_real", "contract_tests_real"}

    extension = next(bundle.glob("python/rankmeter/_core.*.so"))
    needed = re.findall(
        r"(\S+?)\.so\S* => (\S+)", subprocess.check_output(["ldd", extension], text=True)
    )
    outside = {name for name, path in needed if not path.startswith(str(bundle))}
    assert outside <= {"libc", "libm", "libstdc++", "libgcc_s"} < {name for name, _ in needed}

    # Its pytest needs no installed package.
    (tmp_path / "test_one.py").write_text("def test_import():\n    import rankmeter\n")
    own_path = os.environ | {"PYTHONPATH": str(bundle / "python")}
    isolated = [sys.executable, "-S", "-m", "pytest", "-v", "-c", os.devnull, "--rootdir", tmp_path]
    subprocess.run([*isolated, tmp_path / "test_one.py"], env=own_path, check=True)

    # The checks import nothing of the checkout's that the bundle lacks.
    checks = ["one_process", "test_ranks.py", "test_start.py", "jobs.py", "starts.py", "timings.py"]
    subprocess.run(
        [sys.executable, "-m", "pytest", "--collect-only", "-q", *checks],
        cwd=bundle / "tests/end_to_end/torch_cuda",
        env=own_path,
        check=True,
    )


def test_a_used_folder_is_refused_and_left_alone(tmp_path):
    (tmp_path / "keep").touch()
    assert subprocess.run([HERE / "bundle.sh", tmp_path], check=False).returncode == 2
    assert [path.name for path in tmp_path.iterdir()] == ["keep"]
