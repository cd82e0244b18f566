"""One process."""

import platform
import subprocess
import sys

import pytest
import rankmeter
from launching import run
from python.doctor.patient import command, examine
from rankmeter._cli.main import main

SHORT_LIMIT = "from rankmeter._cli.doctor import record; record._LOCAL_SECONDS = 3"


def with_torch(folder, source):
    (folder / "torch.py").write_text(source)  # Beside the script, so it is the one that is found.
    return "del sys.modules['torch']\n"


def test_all_is_well_with_nothing_but_rankmeter(tmp_path):
    output = examine(tmp_path, "sys.modules['mpi4py'] = None")
    assert f"rankmeter {rankmeter.__version__}, built" in output
    assert f"Python {platform.python_version()}" in output
    assert "torch not installed" in output
    assert output.endswith(
        "transport host, because one rank has nothing to exchange "
        "values right, from host memory on 1 rank files written and read back All is well."
    )


def test_only_known_variables_are_shown_and_they_stay_text(tmp_path):
    variables = {"WANDB_API_KEY": "hush", "NCCL_TOKEN": "hush", "NCCL_NET": "a\x1b[2J\nb\udcff"}
    output = examine(
        tmp_path, HOME="/home/ada", NCCL_IB_HCA="/home/ada/x:/y/home/ada/", **variables
    )
    assert "hush" not in output
    assert r"NCCL_NET a\x1b[2J\nb\udcff" in output
    assert "NCCL_IB_HCA ~/x:/y/home/ada/" in output


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise OSError('libcudnn.so.9: no such file')", "OSError: libcudnn.so.9: no such file"),
        ("import sympy_of_torch", "ModuleNotFoundError: No module named 'sympy_of_torch'"),
        ("", "AttributeError"),
    ],
)
def test_a_broken_torch_is_a_finding_and_the_flush_is_still_checked(tmp_path, source, cause):
    output = examine(tmp_path, with_torch(tmp_path, source), succeeds=False)
    assert f"FAILED torch cannot be imported: {cause}" in output
    assert "values right" in output


def test_a_crash_is_told_with_a_remedy(tmp_path):
    output = examine(tmp_path, with_torch(tmp_path, "import os; os._exit(9)"), succeeds=False)
    assert "crashed or was ended while it was importing torch. remedy Run python" in output


def test_a_hang_that_holds_the_gil_is_told_and_ended(tmp_path):
    torch = with_torch(tmp_path, "import ctypes; ctypes.PyDLL(None).pause()")
    output = examine(tmp_path, torch + SHORT_LIMIT, "--timeout", 1, succeeds=False)
    assert "FAILED After 3 s the process was still importing torch. remedy" in output


def test_a_crash_in_the_flush_leaves_no_folder(tmp_path):
    complaint = "import rankmeter; rankmeter.Logger.flush = lambda *_: os._exit(9)"
    assert "while it was flushing" in examine(tmp_path, complaint, succeeds=False)


def test_a_gpu_whose_driver_cannot_be_loaded_is_a_failure(tmp_path):
    (tmp_path / "nvidia0").touch()
    complaint = f"""
import ctypes, pathlib
from rankmeter._cli.doctor import gpu
gpu._DEVICE_FILES = pathlib.Path({str(tmp_path)!r})
ctypes.CDLL = lambda name, load=ctypes.CDLL: load("/absent/" + name)
"""
    output = examine(tmp_path, complaint, succeeds=False)
    assert "FAILED This host has a GPU, but its driver cannot be loaded" in output


def test_files_that_cannot_be_written_are_a_failure(tmp_path):
    complaint = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))"
    output = examine(tmp_path, complaint, succeeds=False)
    assert "FAILED" in output and "TMPDIR" in output


def test_a_reader_that_has_had_enough_ends_it_quietly(tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command(tmp_path, "input()"), stdin=subprocess.PIPE, **pipes) as process:
        process.stdout.close()
        process.stdin.write(b"\n")
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize("timeout", ["0", "-1", "nan", "inf", "1m"])
def test_a_timeout_that_is_no_time_is_refused(timeout, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["doctor", "--timeout", timeout])
    assert "is not a number of seconds" in capsys.readouterr().err


def test_the_other_commands_do_not_load_it():
    loaded = run(sys.executable, "-c", "import sys, rankmeter.__main__; print(*sys.modules)")
    assert "doctor." not in loaded and "torch" not in loaded.split()
