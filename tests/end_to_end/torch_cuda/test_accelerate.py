"""An Accelerate script on the emulated GPU, with its fp16 scaler."""

import pytest
from accelerate import Accelerator
from end_to_end.torch_cuda.gpu import emulator, no_waiting
from python.frameworks.accelerate_glue.scripts import attach, gradient_norm, prepare, series


def train(dir=None):
    """Gives the waits for the device in steps 2 to 5, and each step's loss and gradient norm."""
    accelerator = Accelerator(mixed_precision="fp16")
    if dir:
        attach(accelerator, dir, every=1, watch=True)
    model, optimizer, loader = prepare(accelerator)
    waits, losses, norms = [], [], []
    for batch in loader:
        waits.append(emulator.emulator_thread_blocking_calls())
        loss = model(batch).square().mean() / 100
        accelerator.backward(loss)
        accelerator.clip_grad_norm_(model.parameters(), 1e9)
        optimizer.step()
        with no_waiting():
            accelerator.log({"loss": loss} | {f"part/{i}": loss for i in range(55)})
        losses.append(loss.item())
        norms.append(gradient_norm(model))
        optimizer.zero_grad()
    accelerator.end_training()
    assert loss.is_cuda and accelerator.scaler.is_enabled()
    return waits[-1] - waits[1], losses, norms


@pytest.mark.emulator
def test_we_add_no_wait_for_the_device_and_the_norm_is_unscaled(tmp_path):
    plain = train()
    assert train(tmp_path) == plain
    assert list(series(tmp_path, "loss").values()) == pytest.approx(plain[1])
    assert list(series(tmp_path, "grad/total").values()) == pytest.approx(plain[2], rel=1e-5)
