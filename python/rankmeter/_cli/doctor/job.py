"""Joins the job that a launcher has started, as a trainer does before it makes its logger."""

from __future__ import annotations

import datetime
import importlib
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any

from ... import _core
from ..._transport import mpi_start
from ..._transport.ranks import WITHOUT_SIZE
from .chart import Finding, gist
from .report import counted

MEND_MPI = (
    "Build mpi4py for this launcher's MPI, with that MPI's mpicc on the PATH:\n"
    "  pip install --force-reinstall --no-cache-dir --no-binary mpi4py mpi4py"
)
USE_TORCH = (
    "To meet through torch.distributed, install torch, and give every rank MASTER_ADDR (rank 0's "
    "host) and MASTER_PORT (a free port there)."
)
CHECK_RANKS = (
    "Start the command on every rank, and read the output of any that is missing. Every host must "
    "reach MASTER_ADDR, and nothing else may use MASTER_PORT. If they are only slow, raise "
    "--timeout."
)
_CHECK_ALONE = "To check this process alone, set RANK=0 WORLD_SIZE=1."

_STORE = "MASTER_ADDR", "MASTER_PORT"
_LOCAL_RANKS = {
    "torchrun": "LOCAL_RANK",
    "Open MPI": "OMPI_COMM_WORLD_LOCAL_RANK",
    "MVAPICH": "MV2_COMM_WORLD_LOCAL_RANK",
    "PMI": "MPI_LOCALRANKID",
    "Hydra": "MPI_LOCALRANKID",
    "jsrun": "JSM_NAMESPACE_LOCAL_RANK",
    "Flux": "FLUX_TASK_LOCAL_ID",
    "Slurm": "SLURM_LOCALID",
    "PALS": "PALS_LOCAL_RANKID",
}


class Job:
    """What the launcher's variables say."""

    def __init__(self) -> None:
        self.launcher, self.rank, self.size = _core.find_launch() or ("", 0, 1)
        # srun also sets PMI's variables, but not its local rank.
        local = os.environ.get(_LOCAL_RANKS.get(self.launcher, ""), os.environ.get("SLURM_LOCALID"))
        self.local_rank = int(local) if local and local.isdecimal() else self.rank
        if self.size == 1:
            self.rank = 0
        self._lacks = [name for name in _STORE if not os.environ.get(name)]
        self._may_use_mpi = self.launcher != "torchrun" and mpi_start.may_start()

    def __str__(self) -> str:
        if not self.launcher:
            return "none"
        by_hand = self.launcher == "torchrun" and "TORCHELASTIC_RUN_ID" not in os.environ
        least = "at least " * (self.launcher in WITHOUT_SIZE)
        name = "RANK and WORLD_SIZE" if by_hand else self.launcher
        return f"{name}, with {least}{counted(self.size, 'rank')}"

    def meets_through(self, torch: ModuleType | None) -> bool:
        """Whether a trainer would start torch.distributed. If not, a logger looks for MPI."""
        known = self.size > 1 and self.launcher not in WITHOUT_SIZE
        return bool(known and not self._lacks and torch and torch.distributed.is_available())

    def start_torch(self, timeout: float) -> None:
        """A logger takes only the group's store, so its backend is one that connects nothing.

        Gloo would fail on many a cluster where NCCL and a logger work.
        """
        import torch.distributed as dist
        from torch.distributed.rendezvous import rendezvous

        limit = datetime.timedelta(seconds=timeout)
        # With the true size, rank 0 would wait here, and could not say who is missing.
        store, _, _ = next(rendezvous("env://", self.rank, 1, timeout=limit))
        group: Any = dist.ProcessGroup
        dist.Backend.register_backend(
            "idle", lambda _store, rank, size, _timeout: group(rank, size), devices=["cpu"]
        )
        dist.init_process_group(
            "idle", store=store, rank=self.rank, world_size=self.size, timeout=limit
        )

    def no_way_to_meet(self) -> Finding:
        """Why `find_link` has refused."""
        causes, remedies = [], [USE_TORCH]
        if self.launcher in WITHOUT_SIZE:
            causes.append("torch.distributed needs RANK and WORLD_SIZE")
        elif self._lacks:
            causes.append(f"torch.distributed needs {' and '.join(self._lacks)}")
        else:
            causes.append("torch.distributed cannot be imported")
        if self._may_use_mpi:
            causes.append(_mpi_obstacle())
            remedies.insert(0, MEND_MPI)
        elif self.launcher != "torchrun" and mpi_start.is_child_of_rank():
            causes.append("MPI cannot start in the child of a rank")
        elif self.launcher == "Slurm":
            causes.append("srun serves no MPI")
            remedies.append("To meet through MPI, install mpi4py and use srun --mpi=pmix.")
        problem = f"The ranks have no way to meet: {', and '.join(causes)}"
        return Finding(problem, "\n".join([*remedies, _CHECK_ALONE]))

    def may_be_first_to_know(self) -> bool:
        """Whether this rank should tell that there is no way to meet, lest the primary see one."""
        if self.launcher in WITHOUT_SIZE:  # The primary may think itself alone.
            return self.rank == 1
        # All hosts have the same variables, as a rule, but not always the same packages.
        return self.local_rank == 0 and (self._may_use_mpi or not self._lacks)


def mpi_library() -> str:
    """That of an mpi4py that has been imported."""
    text: str = sys.modules["mpi4py.MPI"].Get_library_version()
    return " ".join(text.strip("\0").partition("\n")[0].partition(",")[0].split())


def _mpi_obstacle() -> str:
    if not importlib.util.find_spec("mpi4py"):
        return "mpi4py is not installed"
    try:
        importlib.import_module("mpi4py.MPI")
    except Exception as error:
        return f"mpi4py cannot be imported: {gist(error)}"
    return f"mpi4py sees one rank, so its MPI ({mpi_library()}) is not the launcher's"
