"""One process."""

import platform
import subprocess
import sys
from unittest.mock import Mock

import pytest
import rankmeter
from launching import run
from python.doctor.patient import command, examine
from rankmeter._cli.doctor import gpu
from rankmeter._cli.doctor.chart import Chart
from rankmeter._cli.main import main

ABSENT = Mock(side_effect=OSError("no such file"))
BROKEN = Mock(**{"return_value.cuInit.return_value": 999})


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
    only_this_step_is_short = """
def begin(self, doing, *rest, begin=record.Record.begin):
    if doing == "importing torch": self.timeout = record._LOCAL_SECONDS = 0.1
    begin(self, doing, *rest)
record.Record.begin = begin
"""
    output = examine(tmp_path, torch + only_this_step_is_short, succeeds=False)
    assert "FAILED After 0.1 s the process was still importing torch. remedy" in output


@pytest.mark.parametrize("name", ["SIGHUP", "SIGTERM"])
def test_a_signal_to_its_group_leaves_no_folder(tmp_path, name):
    complaint = f"""
import rankmeter, signal
os.setsid()
signal.signal(signal.{name}, signal.SIG_DFL)
rankmeter.Logger.flush = lambda *_: os.killpg(os.getpid(), signal.{name})
"""
    assert "while it was flushing" in examine(tmp_path, complaint, succeeds=False)


@pytest.mark.parametrize(
    ("driver", "file", "visible", "found"),
    [
        (ABSENT, "nvidia0", "0", [("This host has a GPU, but its driver cannot be loaded", True)]),
        (ABSENT, "nvidia0", "", []),
        (ABSENT, "nvidiactl", "0", []),
        (BROKEN, "nvidia0", "0", [("The CUDA driver does not start", True)]),
        (BROKEN, "nvidiactl", "0", [("The CUDA driver does not start", False)]),
    ],
)
def test_a_driver_is_a_failure_only_beside_a_gpu_that_is_wanted(
    tmp_path, monkeypatch, driver, file, visible, found
):
    (tmp_path / file).touch()
    monkeypatch.setattr(gpu, "_DEVICE_FILES", tmp_path)
    monkeypatch.setattr(gpu.ctypes, "CDLL", driver)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    chart = Chart(0)
    gpu.survey(chart)
    assert [(one.problem.partition(":")[0], one.fails) for one in chart.findings] == found


def test_a_batch_script_is_well_and_is_told_of_srun(tmp_path):
    output = examine(tmp_path, SLURM_JOB_ID=7, SLURM_PROCID=0, SLURM_NTASKS=8)
    assert "launcher none; to check all of this Slurm job, use srun" in output
    assert output.endswith("All is well.")


@pytest.mark.parametrize(
    ("variables", "text"),
    [
        ({"WORLD_SIZE": 4}, "WARNING RANK is not set and WORLD_SIZE is '4', so"),
        ({"RANK": "$i", "WORLD_SIZE": 4}, "WARNING RANK is '$i' and WORLD_SIZE is '4', so"),
        ({"RANK": 4, "WORLD_SIZE": 4}, "FAILED There is no rank 4 of 4."),
        ({"RANK": -1, "WORLD_SIZE": -1}, "FAILED There is no rank -1 of -1."),
    ],
)
def test_variables_that_make_no_rank_are_named(tmp_path, variables, text):
    output = examine(tmp_path, succeeds="WARNING" in text, **variables)
    assert text in output and "remedy Set WORLD_SIZE" in output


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


def test_a_closed_output_leaves_the_status(tmp_path):
    assert run("sh", "-c", '"$@" >&-', "sh", *command(tmp_path)) == ""


@pytest.mark.parametrize("timeout", ["0", "-1", "nan", "inf", "1m"])
def test_a_timeout_that_is_no_time_is_refused(timeout, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["doctor", "--timeout", timeout])
    assert "is not a number of seconds" in capsys.readouterr().err


def test_the_other_commands_do_not_load_it():
    loaded = run(sys.executable, "-c", "import sys, rankmeter.__main__; print(*sys.modules)")
    assert "doctor." not in loaded and "torch" not in loaded.split()
