import readers
import trainers
from end_to_end.torch_cuda.gpu import run_module
from launching import ROOT


def test_the_ddp_trainer_learns_on_four_gpus_and_its_nan_is_traced(tmp_path):
    dir = tmp_path / "run"
    options = ["--dir", dir, "--steps", 40, "--every", 5, "--nan-at", "33:2", "--losses", tmp_path]
    output = run_module("kernels_on_cpu", ROOT / "examples/pytorch/train.py", *options, ranks=4)

    assert "Training on 4 ranks, on cuda; the transport is nccl" in output
    assert "first at step 33 on rank 2" in output
    trainers.check_loss_against_every_rank(dir, tmp_path, every=5)
    assert trainers.alerts(dir) == [("train/loss", 33, 2)]
    last = readers.reports(dir)[-1]
    assert last["meters"]["test/accuracy"]["count"] == 10_000
    assert last["meters"]["test/accuracy"]["value"] > 0.6
    assert [h.num for _, h in readers.histograms(dir)["Gradients/1.weight"]] == [784 * 128] * 4
