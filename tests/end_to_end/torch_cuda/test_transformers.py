"""transformers' Trainer on a GPU, with our callback."""

import math
import sys
import threading

import pytest
import rankmeter
import transformers
from end_to_end.torch_cuda import kernels_on_cpu
from end_to_end.torch_cuda.gpu import emulator
from python.frameworks.transformers_trainer import rig

# A fused optimizer skips an overflow on the device, so the Trainer does not learn of it.
FP16 = {"use_cpu": False, "fp16": True, "optim": "adamw_torch_fused"}
FP16 |= {"gradient_accumulation_steps": 2, "eval_strategy": "steps", "eval_steps": 4}


@pytest.fixture(autouse=True)
def one_gpu(monkeypatch):
    """The Trainer would spread over all that it sees."""
    monkeypatch.setattr(transformers.TrainingArguments, "n_gpu", 1)


def test_fp16_training_is_logged_from_the_device_and_its_overflows_are_no_alerts(tmp_path):
    dir = tmp_path / "run"
    trainer = rig.trainer(dir, max_steps=10, **FP16)
    trainer.train()

    assert trainer.model.first.weight.is_cuda
    rig.check_figures(dir, trainer, ["loss", "learning_rate"])
    norms = rig.logged(trainer, "grad_norm")
    finite = {step: norm for step, norm in norms.items() if math.isfinite(norm)}
    assert 0 < len(finite) < len(norms)
    assert rig.series(dir, "train/grad_norm") == pytest.approx(finite)
    assert rig.series(dir, "eval/loss") == rig.logged(trainer, "eval_loss")
    assert rankmeter.read(dir).alerts == []


@pytest.mark.emulator
def test_the_callback_adds_no_wait_for_the_device(tmp_path, monkeypatch):
    memcpy, emulating = kernels_on_cpu.memcpy, 0

    def counted(*arguments):
        """An operator that is computed on the CPU waits, where its kernel would not."""
        nonlocal emulating
        before = emulator.emulator_thread_blocking_calls()
        result = memcpy(*arguments)
        is_training_thread = threading.current_thread() is threading.main_thread()
        if is_training_thread and sys._getframe(1).f_code.co_name != "copy":
            emulating += emulator.emulator_thread_blocking_calls() - before
        return result

    def waits(callback):
        """In steps 5 to 8 and their evaluation, when all meters have their memory."""
        counts = []
        counting = rig.on(
            "on_step_begin",
            lambda state: counts.append(emulator.emulator_thread_blocking_calls() - emulating),
        )
        rig.trainer(tmp_path / "run", callback, counting, max_steps=9, **FP16).train()
        return counts[8] - counts[4]

    monkeypatch.setattr(kernels_on_cpu, "memcpy", counted)
    without = waits(transformers.TrainerCallback())
    assert waits(rig.callback(tmp_path / "run", every=2)) == without > 0
