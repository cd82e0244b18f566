"""Under torchrun, with one rank on each of two hosts."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import rankmeter
import torch.distributed as dist
from torch.testing._internal.distributed import fake_pg  # noqa: F401  Registers the back end.

store, rank, size = next(dist.rendezvous("env://"))


def meet(name):
    store.set(f"{name}/{rank}", "")
    store.wait([f"{name}/{other}" for other in range(size)])


def logs_together(dir):
    with rankmeter.Logger(dir, console=False) as log:
        log.write("x", rank)
        assert log.flush(1).result()["x"].value == 0.5


def failure(timeout):
    with pytest.raises(RuntimeError) as caught:
        rankmeter.Logger(timeout=timeout)
    return str(caught.value)


# The trainer's own Gloo could not connect here, where NCCL would.
dist.init_process_group("fake", store=store, rank=rank, world_size=size)
assert socket.gethostbyname(socket.gethostname()) == "127.0.1.1"
meet("started")
logs_together("by-default")

os.environ["GLOO_SOCKET_IFNAME"] = "eth0"
logs_together("on-eth0")

os.environ["GLOO_SOCKET_IFNAME"] = "lo"
print(failure(timeout=4), flush=True)
del os.environ["GLOO_SOCKET_IFNAME"]

socket.sethostname(f"unknown{rank}")
logs_together("without-a-name")

dist.destroy_process_group()
dist.init_process_group("fake", store=dist.FileStore("store"), rank=rank, world_size=size)
logs_together("over-a-file")

if rank == 0:
    print(failure(timeout=1), flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name("child.py"), "child"], check=True)
