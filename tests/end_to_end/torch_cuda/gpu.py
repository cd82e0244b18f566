"""What the checks share. They run on the emulator if it is loaded, and otherwise on real GPUs."""

import contextlib
import ctypes
import faulthandler
import os
import sys

import launching
import torch
import torch.distributed as dist
from end_to_end.torch_cuda import kernels_on_cpu

emulator = ctypes.CDLL(None)
EMULATED = hasattr(emulator, "emulator_thread_calls")

if EMULATED:
    emulator.emulator_close_gate.restype = ctypes.c_void_p
    kernels_on_cpu.install()


def on_gpu(values, dtype=None, device="cuda"):
    """The copy is only queued, so whatever reads it on another stream sees other values."""
    return torch.as_tensor(values, dtype=dtype).pin_memory().to(device, non_blocking=True)


def assign(tensor, values):
    """Overwrites it in the order of the current stream."""
    source = torch.as_tensor(values, dtype=tensor.dtype).expand(tensor.shape).contiguous()
    tensor.copy_(source.pin_memory(), non_blocking=True)


def fall_behind():
    """Lets the host get ahead of the current stream, as it always is on the emulator."""
    if not EMULATED:
        torch.cuda._sleep(100_000_000)


@contextlib.contextmanager
def held(stream):
    """On the emulator, nothing runs that is queued on the stream from here to the block's end."""
    gate = emulator.emulator_close_gate(ctypes.c_void_p(stream.cuda_stream))
    try:
        yield
    finally:
        emulator.emulator_open_gate(ctypes.c_void_p(gate))


@contextlib.contextmanager
def no_waiting():
    """Fails if torch waits for the device in the block. The emulator also sees our own waits."""
    before = emulator.emulator_thread_blocking_calls() if EMULATED else None
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not EMULATED or emulator.emulator_thread_blocking_calls() == before


def join_job(backend):
    """Under torchrun: selects this rank's GPU, and returns its rank."""
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    if ranks > torch.cuda.device_count():
        # NCCL refuses two ranks on one GPU unless each seems to be on another host.
        os.environ.update(NCCL_HOSTID=f"rank{rank}", NCCL_NET="Socket", NCCL_NVLS_ENABLE="0")
    torch.cuda.set_device(rank % torch.cuda.device_count())
    dist.init_process_group(backend)
    return rank


def run_case(cases, *arguments):
    """Calls the function that the command line names. On hardware a hang ends in the threads'
    stacks, before suite.sh would end it without any.
    """
    if not EMULATED:
        faulthandler.dump_traceback_later(90, exit=True)
    cases[sys.argv[1]](*arguments)


def run_module(module, *arguments, ranks=None, **options):
    """Runs one of this folder's modules in a new process, or in that many under torchrun."""
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "localhost"]
    launcher = [*torchrun, "--nproc-per-node", ranks] if ranks else []
    path = options.pop("PYTHONPATH", os.environ["PYTHONPATH"])
    command = [sys.executable, *launcher, "-m", f"end_to_end.torch_cuda.{module}", *arguments]
    return launching.run(*command, PYTHONPATH=f"{path}:{launching.ROOT / 'tests'}", **options)
