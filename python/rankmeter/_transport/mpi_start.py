"""Whether this process may use MPI. Where `MPI_Init` fails it aborts, past any `except`."""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

# A launcher that sets one of these serves MPI's start. `srun` by itself does not.
_SERVED = (
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "PMI_ID",
    "PMI_CONTROL_PORT",
    "MV2_COMM_WORLD_RANK",
    "JSM_NAMESPACE_RANK",
    "FLUX_TASK_RANK",
    "PALS_RANKID",
)
_MPI = re.compile(rb"/libmpi[^/\n]*\.so")
_RANKMETER = re.compile(rb"/rankmeter/_core\.")
_FORKED_WITHOUT_EXEC = 0x40  # Among a process's flags.


def may_start() -> bool:
    if not any(name in os.environ for name in _SERVED) or is_child_of_rank():
        return False
    try:
        return "PMI_FD" not in os.environ or stat.S_ISSOCK(
            os.fstat(int(os.environ["PMI_FD"])).st_mode
        )
    except (OSError, ValueError):  # A process between the launcher and this one has closed it.
        return False


def is_child_of_rank() -> bool:
    """A shell or a profiler between the launcher and the rank has loaded neither library."""
    return any(_MPI.search(maps) or _RANKMETER.search(maps) for maps in _maps_of_rank())


def is_fork_of_rank() -> bool:
    """Such a process sees its parent's MPI as running, but must not call it."""
    try:
        forked = int(_status("self")[6]) & _FORKED_WITHOUT_EXEC
    except OSError:
        return False
    return bool(forked and _MPI.search(next(_maps_of_rank(), b"")))


def _maps_of_rank() -> Iterator[bytes]:
    """The memory maps of the ancestors that the launcher started as the same rank."""
    names = [name for name in (*_SERVED, "PMIX_NAMESPACE") if name in os.environ]
    mine = {os.fsencode(f"{name}={os.environ[name]}") for name in names}
    process = str(os.getppid())
    try:
        while mine and mine <= set(Path(f"/proc/{process}/environ").read_bytes().split(b"\0")):
            yield Path(f"/proc/{process}/maps").read_bytes()
            process = _status(process)[1].decode()
    except OSError:  # It is another user's, as a launcher's daemon often is.
        return


def _status(process: str) -> list[bytes]:
    """The fields after its name."""
    return Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()
