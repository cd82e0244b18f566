"""Trains a small network on Fashion-MNIST with DistributedDataParallel, and logs it.

launch/torchrun.sh examples/pytorch/train.py --dir runs/ddp
launch/mpirun.sh python examples/pytorch/train.py --dir runs/ddp
"""

import argparse
import gzip
import os
from pathlib import Path

import numpy as np
import rankmeter
import torch
import torch.distributed as dist
from rankmeter.torch import log_module
from torch import nn


def step_and_rank(text: str) -> tuple[int, int]:
    step, rank = text.split(":")
    return int(step), int(rank)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--dir", type=Path, default="runs/ddp", help="where to log")
    data = os.environ.get("FASHION_MNIST") or "/usr/share/datasets/fashion-mnist"
    parser.add_argument("--data", type=Path, default=data, help="Fashion-MNIST's folder")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--every", type=int, default=50, help="steps in a window")
    parser.add_argument("--batch", type=int, default=64, help="images for each rank and step")
    parser.add_argument("--losses", type=Path, help="a folder for each rank's own losses")
    parser.add_argument(
        "--nan-at", type=step_and_rank, metavar="STEP:RANK", help="log a NaN as that loss"
    )
    arguments = parser.parse_args()
    if not arguments.data.is_dir():
        parser.error(f"there is no {arguments.data}. Give Fashion-MNIST's folder with --data")
    return arguments


def join_job() -> torch.device:
    """Starts torch.distributed under torchrun or mpirun, and selects this rank's device."""
    for name, open_mpi in ("RANK", "RANK"), ("WORLD_SIZE", "SIZE"), ("LOCAL_RANK", "LOCAL_RANK"):
        if value := os.environ.get(f"OMPI_COMM_WORLD_{open_mpi}"):
            os.environ.setdefault(name, value)
    local_ranks = os.environ.get("LOCAL_WORLD_SIZE") or os.environ["OMPI_COMM_WORLD_LOCAL_SIZE"]
    if torch.cuda.device_count() < int(local_ranks):
        dist.init_process_group("gloo")
        return torch.device("cpu")
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
    return device


def load_shard(data: Path, split: str, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """This rank's images, from 0 to 1, and their labels."""

    def read(name: str, header: int, *shape: int) -> torch.Tensor:
        content = gzip.decompress((data / f"{split}-{name}-ubyte.gz").read_bytes())
        everything = np.frombuffer(content, np.uint8, offset=header).reshape(-1, *shape)
        return torch.tensor(everything[dist.get_rank() :: dist.get_world_size()], device=device)

    return read("images-idx3", 16, 1, 28, 28) / 255, read("labels-idx1", 8).long()


def main() -> None:
    args = parse_arguments()
    device = join_job()
    images, labels = load_shard(args.data, "train", device)
    network = nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    model = nn.parallel.DistributedDataParallel(network.to(device))
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    losses = []

    with rankmeter.Logger(
        args.dir, every=args.every, total_steps=args.steps, histograms_every=2 * args.every
    ) as log:
        if log.is_primary:
            where = f"{log.world_size} ranks, on {device.type}"
            print(f"Training on {where}; the transport is {log.health().transport}", flush=True)
        log.hparams(vars(args))
        log.image("train/examples", images[:16], 0)
        log.progress(samples=args.batch * log.world_size)
        for step in range(1, args.steps + 1):
            with log.timer("time/data"):
                batch = torch.randint(len(images), (args.batch,), device=device)
                inputs, targets = images[batch], labels[batch]
            loss = nn.functional.cross_entropy(model(inputs), targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

            if args.nan_at == (step, log.rank):
                loss = loss * torch.nan
            log.write("train/loss", loss, weight=args.batch)
            log_module(log, model, step)
            log.step(step)
            if args.losses:
                losses.append(loss.item())

        images, labels = load_shard(args.data, "t10k", device)
        with torch.no_grad():
            log.write("test/accuracy", network(images).argmax(1) == labels)
        accuracy = log.flush(args.steps).result()["test/accuracy"].value  # The same on every rank.
        if log.is_primary:
            print(f"Test accuracy {accuracy:.1%}. See the run: tensorboard --logdir {args.dir}")

    if args.losses:
        np.savetxt(args.losses / f"{dist.get_rank()}.txt", losses)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
