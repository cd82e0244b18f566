"""A rank's subprocess, such as an evaluation, which wants a log of its own."""

import sys

import rankmeter


def log_alone(dir):
    try:
        rankmeter.Logger(dir)
    except RuntimeError as error:
        assert 'group="self"' in str(error)
    else:
        raise AssertionError("the logger was made")
    with rankmeter.Logger(dir, group="self", console=False) as log:
        assert (log.rank, log.world_size) == (0, 1)
        log.write("x", 7)
        log.flush(1)


if __name__ == "__main__":
    log_alone(sys.argv[1])
    assert "mpi4py.MPI" not in sys.modules
