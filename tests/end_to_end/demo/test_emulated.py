import readers
import trainers
from launching import BIN, MPIRUN, run


def test_the_demo_logs_the_same_from_emulated_gpus_as_from_the_host(tmp_path):
    device, host = tmp_path / "device", tmp_path / "host"
    options = ["--steps", 20, "--every", 10, "--nan-at", "13:1"]
    output = run(MPIRUN, BIN / "demo_emulated", "--dir", device, "--losses", tmp_path, *options)
    run(MPIRUN, BIN / "demo", "--dir", host, *options, CUDA_VISIBLE_DEVICES="")

    assert "in GPU memory, and NCCL carries them" in output
    trainers.check_loss_against_every_rank(device, tmp_path, every=10)
    assert trainers.alerts(device) == [("train/loss", 13, 1)]
    assert readers.scalars(device)["test/accuracy"] == readers.scalars(host)["test/accuracy"]

    def buckets(dir):
        found = readers.histograms(dir).items()
        return {tag: (list(h.bucket_limit), list(h.bucket)) for tag, [(_, h)] in found}

    assert len(buckets(device)) == 8
    assert buckets(device) == buckets(host)
