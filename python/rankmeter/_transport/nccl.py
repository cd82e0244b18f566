"""Ranks from NCCL, for a trainer that has neither torch.distributed nor MPI."""

import operator

from .. import _core


def nccl(comm: int, timeout: float = 300) -> _core.Communicator:
    """The ranks of an `ncclComm_t`, for `Logger(group=…)`. Collective over them, and waits.

    After it returns, `comm` is not used again. The logger takes that communicator's GPU, and each
    flush waits for its stream and for the other ranks.

    Args:
        comm: The communicator's address, such as `communicator.comm` in CuPy.
        timeout: The longest wait for the other ranks, in seconds.
    """
    if isinstance(comm, bool) or operator.index(comm) < 0:
        raise ValueError(f"comm must be the address of an ncclComm_t, not {comm}")
    return _core.nccl(operator.index(comm), float(timeout))
