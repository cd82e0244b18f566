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
    "To meet through torch.distributed, every rank needs torch, MASTER_ADDR (rank 0's host) and "
    "MASTER_PORT (a free port there)."
)
CHECK_RANKS = (
    "Start the command on every rank, and read the output of any that is missing. Every host must "
    "reach MASTER_ADDR, and MASTER_PORT must be the number of a free port there. If the ranks are "
    "only slow, raise --timeout."
)
_CHECK_ALONE = "In a shell inside a job, check alone with: RANK=0 WORLD_SIZE=1 rankmeter doctor"
_NUMBER_RANKS = "Set WORLD_SIZE to the number of ranks and RANK to each one's, from 0, or neither."

_STORE = "MASTER_ADDR", "MASTER_PORT"
_LOCAL_RANKS = {
    "torchrun": "LOCAL_RANK",
    "Open MPI": "OMPI_COMM_WORLD_LOCAL_RANK",
    "MVAPICH": "MV2_COMM_WORLD_LOCAL_RANK",
    "PMI": "MPI_LOCALRANKID",
    "Hydra": "MPI_LOCALRANKID",
    "jsrun": "JSM_NAMESPACE_LOCAL_RANK",
    "Flux": "FLUX_TASK_LOCAL_ID",
    "PALS": "PALS_LOCAL_RANKID",
}


class Job:
    """What the launcher's variables say."""

    def __init__(self) -> None:
        self.launcher, rank, self.size = _core.find_launch() or ("", 0, 1)
        self.rank = rank if 0 <= rank < self.size else 0
        self._claimed_rank = rank
        self._lacks = [name for name in _STORE if not os.environ.get(name)]
        self._may_use_mpi = self.launcher != "torchrun" and mpi_start.may_start()
        # It may have set PMI's variables too, or a script may have made RANK from its own.
        self._from_srun = os.environ.get("SLURM_PROCID") == str(rank)
        names = _LOCAL_RANKS.get(self.launcher, ""), "SLURM_LOCALID" if self._from_srun else ""
        known = [text for name in names if (text := os.environ.get(name, "")).isdecimal()]
        self.local_rank = int(known[0]) if known else self.rank

    def __str__(self) -> str:
        if not self.launcher:
            in_slurm = "SLURM_JOB_ID" in os.environ
            return "none; to check all of this Slurm job, use srun" if in_slurm else "none"
        least = "at least " * (self.launcher in WITHOUT_SIZE)
        by_hand = self.launcher == "torchrun" and "TORCHELASTIC_RUN_ID" not in os.environ
        name = "RANK and WORLD_SIZE" if by_hand else self.launcher
        return f"{name}, with {least}{counted(self.size, 'rank')}"

    def flaw(self) -> Finding | None:
        """What is wrong with the variables themselves."""
        if self.size != 1 and not 0 <= self._claimed_rank < self.size:
            return Finding(f"There is no rank {self._claimed_rank} of {self.size}", _NUMBER_RANKS)
        rank, size = os.environ.get("RANK"), os.environ.get("WORLD_SIZE")
        if not self.launcher and (rank not in (None, "", "0") or size not in (None, "", "1")):
            rank, size = ("not set" if text is None else f"'{text}'" for text in (rank, size))
            problem = f"RANK is {rank} and WORLD_SIZE is {size}, so this process counts as alone"
            return Finding(problem, _NUMBER_RANKS, fails=False)
        return None

    def speaks_up(self) -> bool:
        """Whether this rank tells why it has given up, should it outlive the primary.

        srun lets all its ranks do so. One speaks for each host, and none of what all of them lack.
        """
        may_differ = self._may_use_mpi or not self._lacks
        return not self._from_srun or (self.local_rank == 0 and may_differ)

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
            remedies.append(_NUMBER_RANKS)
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
