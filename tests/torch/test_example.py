import pytest
import readers
import trainers
from launching import BIN, MPIRUN, TORCHRUN, run


@pytest.mark.parametrize("launcher", [MPIRUN, TORCHRUN], ids=["mpiexec", "torchrun"])
def test_the_libtorch_trainer_learns_and_logs_the_mean_of_all_ranks(launcher, tmp_path):
    dir = tmp_path / "run"
    options = ["--steps", 60, "--every", 20, "--nan-at", "27:3", "--losses", tmp_path]
    run(launcher, BIN / "libtorch_trainer", "--dir", dir, *options)

    trainers.check_loss_against_every_rank(dir, tmp_path, every=20)
    assert trainers.alerts(dir) == [("train/loss", 27, 3)]
    last = readers.reports(dir)[-1]["meters"]
    assert last["test/accuracy"]["count"] == 10_000
    assert last["test/accuracy"]["value"] > 0.6
    assert last["grad_norm"]["count"] == 4 * 20
    histograms = readers.histograms(dir)
    for tag in ("Parameters/fc1.weight", "Gradients/fc1.weight"):
        counts = [(step, histogram.num) for step, histogram in histograms[tag]]
        assert counts == [(step, 784 * 64) for step in (20, 40, 60)]
