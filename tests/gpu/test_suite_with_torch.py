"""suite.sh with the real checks under torch, on the emulator, as on a machine with one GPU."""

import sys

from gpu.suite_runs import run_suite, table, write_programs

# One check of each step. tests/end_to_end/torch_cuda runs them all.
SOME = "nan_is_alerted or ddp or (stalled and not gil) or cudagraphs or a_timer or set_device"


def test_each_step_under_torch_passes_or_gives_its_figures(tmp_path):
    write_programs(tmp_path)
    result = run_suite(tmp_path, gpus=1, PYTHON=sys.executable, PYTEST_ADDOPTS=f"-k '{SOME}'")
    assert result.returncode == 0, result.stdout + result.stderr
    names = [row[0] for row in table(result)]
    steps = ["one process", "DDP", "stalled rank", "expandable segments", "cudaMallocAsync"]
    steps += ["compiled graphs", "late context", "set_device"]
    assert [name for name in names if name.startswith("torch")] == [f"torch, {s}" for s in steps]
    assert {"Python step with 20 meters", "Python step with 20 .item()"} <= set(names)
    assert {"gradients() on GPT-2", "Compiled GPT-2 step with watch"} <= set(names)
    assert "NCCL flush: on the stream" in names
