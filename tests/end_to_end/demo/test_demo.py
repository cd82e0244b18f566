import pytest
import readers
import trainers
from launching import BIN, MPIRUN, run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Of a fifth of the demo's run, on the host."""
    folder = tmp_path_factory.mktemp("demo")
    options = ["--steps", 300, "--nan-at", "120:2", "--losses", folder]
    output = run(MPIRUN, BIN / "demo", "--dir", folder / "run", *options, CUDA_VISIBLE_DEVICES="")
    (folder / "output").write_text(output)
    return folder


def test_the_loss_is_the_mean_of_every_ranks_finite_values(folder):
    trainers.check_loss_against_every_rank(folder / "run", folder, every=50)


@pytest.mark.parametrize("reader", readers.READERS)
def test_tensorboard_shows_a_model_that_learns(folder, reader):
    scalars = readers.scalars(folder / "run", reader)
    assert [step for step, _ in scalars["test/accuracy"]] == [100, 200, 300]
    assert 0.8 < scalars["test/accuracy"][-1][1] < 1
    assert scalars["train/loss"][-1][1] < 0.6 * scalars["train/loss"][0][1]
    assert all(value > 0 for _, value in scalars["train/samples_per_second"])


def test_histograms_count_each_weight_and_gradient_once(folder):
    sizes = {"fc1.weight": 784 * 128, "fc1.bias": 128, "fc2.weight": 128 * 10, "fc2.bias": 10}
    found = readers.histograms(folder / "run")
    assert {tag: [sum(h.bucket) for _, h in points] for tag, points in found.items()} == {
        f"{group}/{name}": [size] * 3
        for group in ("weights", "gradients")
        for name, size in sizes.items()
    }


def test_the_nan_is_reported_with_its_step_and_rank(folder):
    assert trainers.alerts(folder / "run") == [("train/loss", 120, 2)]
    assert "first at step 120 on rank 2" in (folder / "output").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--nan-at", "5:4"], "a rank from 0 to 3"),
        (["--nan-at", "0:1"], "a step from 1 to 1500"),
        (["--nan-at", "five"], "--nan-at"),
        (["--data", "."], "folder with --data"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_written(options, message, tmp_path):
    output = run(MPIRUN, BIN / "demo", "--dir", "run", *options, cwd=tmp_path, succeeds=False)
    assert message in output
    assert not (tmp_path / "run").exists()
