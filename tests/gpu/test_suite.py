"""The logic of suite.sh, with programs that run on the emulator."""

import functools

import pytest
from gpu.suite_runs import SAMPLE, run_suite, script, table, write_programs

PYTHON_ANSWERS = 'echo "Python 3.0 2.0"; echo "= 1 passed ="; echo "figure: timed  1 us"'


@pytest.fixture
def run(tmp_path):
    write_programs(tmp_path)
    script(tmp_path / "python", PYTHON_ANSWERS)
    return functools.partial(run_suite, tmp_path, PYTHON="./python")


def test_one_gpu_is_shared_and_all_ends_in_one_table(run, tmp_path):
    script(tmp_path / "checker", f'echo "$1" >>{tmp_path}/checked; shift 4; exec "$@"')
    result = run(gpus=1)
    assert result.returncode == 0, result.stdout + result.stderr
    rows = table(result)
    for name in ("cuda_tests_real", "contract_tests_real", "cuda_tests_real, memcheck"):
        for setting in ("ranks: 1", "ranks: 2, sharing GPUs", "ranks: 4, sharing GPUs"):
            assert [name, setting, "1 passed"] in rows
    assert ["contract_tests_real, host", "ranks: 4, sharing GPUs", "1 passed"] in rows
    assert (tmp_path / "checked").read_text().split() == ["--error-exitcode"] * (1 + 2 + 4)
    targets = {row[0] for row in rows if row[-1].startswith("target")}
    assert targets == {
        "fused reduction",
        "histogram",
        "rms",
        "norm",
        "masked mean",
        "GPT-2's 148 gradients",
        "step with 20 meters",
    }
    assert result.stdout.startswith((tmp_path / "logs/summary.txt").read_text())
    assert "=== cuda_tests_real; ranks: 4" in (tmp_path / "logs/passed.log").read_text()
    assert (tmp_path / "logs/failed.log").read_text() == ""


def test_a_python_that_fails_or_hangs_costs_only_its_own_rows(run, tmp_path):
    script(
        tmp_path / "python",
        f"case $* in *ddp*) exit 124;; *stalled*) echo why; exit 1;; esac; {PYTHON_ANSWERS}",
    )
    result = run(gpus=4)
    assert result.returncode == 1
    rows = table(result)
    assert ["torch, DDP", "ranks: 4", "TIMED OUT, see failed.log"] in rows
    assert ["torch, stalled rank", "ranks: 2", "FAILED, see failed.log"] in rows
    assert ["torch, set_device", "ranks: 2", "1 passed"] in rows
    assert "=== torch, stalled rank; ranks: 2\nwhy" in (tmp_path / "logs/failed.log").read_text()


def test_a_failing_rank_or_an_empty_run_fails_and_the_rest_still_runs(run, tmp_path):
    script(tmp_path / "cuda_tests_real", f'[ "$OMPI_COMM_WORLD_RANK" != 3 ] || exit 1; {SAMPLE}')
    script(tmp_path / "contract_tests_real", f"{SAMPLE} --gtest_filter=None")
    result = run(gpus=4)
    assert result.returncode == 1
    rows = table(result)
    assert ["cuda_tests_real", "ranks: 2", "1 passed"] in rows
    assert ["cuda_tests_real", "ranks: 4", "FAILED, see failed.log"] in rows
    assert ["contract_tests_real", "ranks: 1", "FAILED, see failed.log"] in rows
    assert ["compute-sanitizer", "not on the PATH", "not run"] in rows
    assert ["ranks, transport", "4, nccl"] in rows


def test_no_gpu_is_a_failure(run):
    result = run(gpus=0)
    assert result.returncode == 3
    assert "there is no GPU" in result.stderr
    assert result.stdout == ""


def test_a_spent_time_limit_is_a_failure(run):
    assert run(gpus=1, RANKMETER_GPU_SECONDS="0").returncode == 1


def test_nccl_is_looked_for_in_pips_package(run, tmp_path):
    folder = tmp_path / "site" / "nvidia" / "nccl" / "lib"
    script(tmp_path / "python", f'echo "{tmp_path}/site"')
    script(
        tmp_path / "gpu_probe",
        f'case $LD_LIBRARY_PATH in "{folder}"*) nccl=22809;; *) nccl=0;; esac\n'
        '[ "$OMPI_COMM_WORLD_RANK" != 0 ] || echo probe 4 1 $nccl Card',
    )
    for name in ("cuda_tests_real", "contract_tests_real", "gpu_benchmarks"):
        script(tmp_path / name, "echo '[  PASSED  ] 1 test.'")

    without = run(gpus=1, PYTHON=str(tmp_path / "python"))
    assert without.returncode == 1
    assert "libnccl.so.2 is neither" in without.stderr

    folder.mkdir(parents=True)
    (folder / "libnccl.so.2").touch()
    assert ["Card", "GPUs: 1", "NCCL 2.28.9"] in table(run(gpus=1, PYTHON=str(tmp_path / "python")))
