"""Finds the job's ranks."""

import sys
from typing import Any

from .. import _core
from .link import Link


def find_link(group: Any, timeout: float) -> Link | None:
    """A link to the ranks of `group`, by default to those of the job. None for one process."""
    if group is None:
        group = torch_world()
    if group is None:
        group = mpi_world()
    if group is not None:
        return _from_group(group, timeout)
    launcher, _, size = _core.find_launch() or ("", 0, 1)
    if size == 1:
        return None
    remedy = "call torch.distributed.init_process_group() before making the Logger"
    if launcher != "torchrun":
        remedy = f"install an mpi4py that works with this launcher, or {remedy}"
    raise RuntimeError(
        f"{launcher} started {size} ranks, but there is no way to reach them: {remedy}"
    )


def torch_world() -> Any:
    """torch.distributed's default group, if it joins several ranks and has a store."""
    dist = _torch_distributed()
    if dist and dist.is_initialized() and dist.get_world_size() > 1 and dist.get_backend() != "mpi":
        return dist.group.WORLD
    return None


def mpi_world() -> Any:
    """`MPI.COMM_WORLD`, if it joins the several ranks that the launcher started."""
    launcher, _, size = _core.find_launch() or ("", 0, 1)
    if size == 1 or launcher == "torchrun":
        return None
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):  # It raises the second if it finds no MPI library.
        return None
    running = MPI.Is_initialized() and not MPI.Is_finalized()
    return MPI.COMM_WORLD if running and MPI.COMM_WORLD.Get_size() == size else None


def torch_world_size() -> int | None:
    """None unless torch.distributed is initialised."""
    dist = _torch_distributed()
    return dist.get_world_size() if dist and dist.is_initialized() else None


def _from_group(group: Any, timeout: float) -> Link:
    if dist := _torch_distributed():
        if isinstance(group, dist.ProcessGroup):
            from .tcp import TcpLink

            members = tuple(dist.get_process_group_ranks(group))
            return TcpLink(members, dist.get_rank(group), timeout)
        if group is dist.GroupMember.NON_GROUP_MEMBER:
            raise ValueError("this rank is not in `group`; make the Logger on its members only")
    if (mpi := sys.modules.get("mpi4py.MPI")) and isinstance(group, mpi.Comm):
        if group == mpi.COMM_NULL:
            raise ValueError("this rank is not in `group`; make the Logger on its members only")
        if isinstance(group, mpi.Intracomm):
            from .mpi import MpiLink

            return MpiLink(group)
    raise TypeError(
        "group must be a torch.distributed process group or an mpi4py intracommunicator, "
        f"not {type(group).__name__}"
    )


def _torch_distributed() -> Any:
    dist = sys.modules.get("torch.distributed")
    return dist if dist and dist.is_available() else None
