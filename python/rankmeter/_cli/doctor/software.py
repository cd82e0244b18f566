"""The versions that are installed, and the variables that steer them."""

from __future__ import annotations

import contextlib
import importlib.metadata
import importlib.util
import os
import platform
import sys
from pathlib import Path
from types import ModuleType

from ... import _core
from .chart import Chart, gist

MEND_TORCH = "Run python -c 'import torch' to see more, and install torch again or remove it."

_PACKAGES = (
    *("numpy", "mpi4py", "accelerate", "lightning", "pytorch-lightning", "transformers"),
    *("mlflow", "mlflow-skinny", "tensorboard", "wandb"),
)
# No others are ever shown, since any other may hold a secret.
_VARIABLES = (
    *("MASTER_ADDR", "MASTER_PORT", "GLOO_SOCKET_IFNAME", "SLURM_MPI_TYPE"),
    *("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES", "CUDA_MODULE_LOADING"),
    *("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"),
    *("NCCL_SOCKET_IFNAME", "NCCL_NET", "NCCL_IB_DISABLE", "NCCL_IB_HCA", "NCCL_P2P_DISABLE"),
    *("NCCL_SHM_DISABLE", "NCCL_HOSTID", "NCCL_DEBUG", "LD_LIBRARY_PATH", "LD_PRELOAD"),
)


def variables() -> dict[str, str]:
    return {name: os.environ[name] or '""' for name in _VARIABLES if name in os.environ}


def versions() -> dict[str, str]:
    """Of all but torch, none of which it imports."""
    runtime = _core.cuda_runtime_version()
    build = f"with CUDA {cuda_release(runtime)}" if runtime else "without CUDA"
    system = [f"{platform.system()} {platform.release()} {platform.machine()}"]
    system.append(" ".join(platform.libc_ver()))
    with contextlib.suppress(OSError):
        system.insert(0, platform.freedesktop_os_release()["PRETTY_NAME"])
    packages = []
    for name in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            packages.append(f"{name}=={importlib.metadata.version(name)}")
    return {
        "rankmeter": f"{_core.version}, built {build}",
        "location": str(Path(_core.__file__).parent),
        "Python": platform.python_version(),
        "system": ", ".join(system),
        "packages": " ".join(packages),
    }


def cuda_release(code: int) -> str:
    return f"{code // 1000}.{code % 1000 // 10}"


def import_torch(chart: Chart) -> tuple[ModuleType | None, str]:
    """torch, if it works, and what to say of it."""
    # It would log a C++ stack at each attempt to connect. The report has the error.
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "FATAL")
    try:
        if not importlib.util.find_spec("torch"):
            return None, "not installed"
        import torch

        build = f"with CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
        return torch, f"{torch.__version__}, built {build}"
    except (Exception, SystemExit) as error:
        chart.fail(f"torch cannot be imported: {type(error).__name__}: {gist(error)}", MEND_TORCH)
        # A logger would take what is left of it for the whole.
        for name in [name for name in sys.modules if name.partition(".")[0] == "torch"]:
            del sys.modules[name]
        return None, "cannot be imported"
