"""Finds the job's ranks. A running communicator is trusted before any launcher's variables."""

import sys
from typing import Any

from .. import _core
from .._imported import imported
from . import mpi_start
from .link import Link, SelfLink

WITHOUT_SIZE = "PALS", "Hydra", "PMIx"  # Of these, `find_launch` gives the least size possible.


def find_link(group: Any, timeout: float) -> Link:
    """A link to the ranks of `group`, by default to those of the job."""
    if group is None:
        group = torch_world()
    if group is None:
        group = mpi_world()
    if group is not None:
        return _from_group(group, timeout)
    launcher, _, size = _core.find_launch() or ("", 0, 1)
    if size == 1 or torch_world_size() == 1:
        return SelfLink()
    raise _unreachable(launcher, size)


def launched() -> tuple[int, int]:
    """The rank and the size that torch.distributed is going to have."""
    launcher, rank, size = _core.find_launch() or ("", 0, 1)
    if size == 1 or torch_world_size() == 1:
        return 0, 1
    if launcher in WITHOUT_SIZE:
        raise _unreachable(launcher, size)
    return rank, size


def torch_world() -> Any:
    """torch.distributed's default group, if it joins several ranks and has a store."""
    dist = _torch_distributed()
    if dist and dist.is_initialized() and dist.get_world_size() > 1 and dist.get_backend() != "mpi":
        return dist.group.WORLD
    return None


def mpi_world() -> Any:
    """`MPI.COMM_WORLD`, if it joins several ranks. Starts MPI only where that is safe."""
    if "mpi4py.MPI" not in sys.modules:
        launcher, _, size = _core.find_launch() or ("", 0, 1)
        several = size > 1 or launcher in WITHOUT_SIZE
        if not several or launcher == "torchrun" or not mpi_start.may_start():
            return None
    elif mpi_start.is_fork_of_rank():
        return None
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):  # It raises the second if it finds no MPI library.
        return None
    running = MPI.Is_initialized() and not MPI.Is_finalized()
    return MPI.COMM_WORLD if running and MPI.COMM_WORLD.Get_size() > 1 else None


def torch_world_size() -> int | None:
    """None unless torch.distributed is initialised."""
    dist = _torch_distributed()
    return dist.get_world_size() if dist and dist.is_initialized() else None


def _unreachable(launcher: str, size: int) -> RuntimeError:
    count = f"at least {size}" if launcher in WITHOUT_SIZE else size
    remedy = "call torch.distributed.init_process_group() before making the Logger"
    if launcher != "torchrun" and mpi_start.is_child_of_rank():
        remedy = "this process is the child of one of them"
    elif launcher != "torchrun" and mpi_start.may_start():
        remedy = f"install an mpi4py that works with this launcher, or {remedy}"
    elif launcher != "torchrun":
        remedy += ", or import mpi4py.MPI if MPI can start here, as under srun --mpi=pmix"
    return RuntimeError(
        f"{launcher} started {count} ranks, but there is no way to reach them: {remedy}. "
        'For a log of this process alone, pass group="self"'
    )


def _from_group(group: Any, timeout: float) -> Link:
    if isinstance(group, str):
        if group != "self":
            raise TypeError(f'the only string that group takes is "self", not {group!r}')
        alone = SelfLink()
        if torch_world() is not None:
            alone.global_rank = _torch_distributed().get_rank()
        return alone
    if dist := _torch_distributed():
        if isinstance(group, dist.ProcessGroup):
            from .tcp import TcpLink

            members = tuple(dist.get_process_group_ranks(group))
            link = TcpLink(members, dist.get_rank(group), timeout)
            link.global_rank = dist.get_rank()
            return link
        if group is dist.GroupMember.NON_GROUP_MEMBER:
            raise ValueError("this rank is not in `group`; make the Logger on its members only")
    if (mpi := imported("mpi4py.MPI")) and isinstance(group, mpi.Comm):
        if group == mpi.COMM_NULL:
            raise ValueError("this rank is not in `group`; make the Logger on its members only")
        if isinstance(group, mpi.Intracomm):
            from .mpi import MpiLink

            return MpiLink(group)
    raise TypeError(
        "group must be a torch.distributed process group or an mpi4py intracommunicator, "
        'or "self", '
        f"not {type(group).__name__}"
    )


def _torch_distributed() -> Any:
    dist = imported("torch.distributed")
    return dist if dist and dist.is_available() else None
