"""Runs `rankmeter doctor` in a process that has been given some complaint."""

import sys

import launching

_SCRIPT = """\
import os, sys
from rankmeter import _core
from rankmeter._cli.doctor import record
from rankmeter._cli.main import main
# However busy the machine is, no limit runs out unless a test shortens it.
record._LOCAL_SECONDS = record._SPARE_SECONDS = record._LINGER_SECONDS = 600
rank = (_core.find_launch() or ("", 0))[1]
sys.modules.update(torch=None, numpy=None)  # As if not installed, which also saves time.
{complaint}
sys.exit(main(["doctor", "--timeout", "600", *sys.argv[1:]]))
"""


def command(folder, complaint=""):
    """`complaint` is Python that runs first, and may use `rank`."""
    script = folder / "patient.py"
    script.write_text(_SCRIPT.format(complaint=complaint))
    return sys.executable, script


def examine(folder, complaint="", *arguments, ranks=0, succeeds=True, **variables):
    """The output in one line: alone, or from that many ranks of MPI. No file may stay behind."""
    temporary = folder / "temporary"
    temporary.mkdir()
    # MPI keeps files of its own in TMPDIR, so only the ranks get this one.
    patient = command(folder, f"os.environ['TMPDIR'] = {str(temporary)!r}\n{complaint}")
    output = launching.run(
        *([launching.MPIRUN] if ranks else []),
        *patient,
        *arguments,
        cwd=temporary,
        succeeds=succeeds,
        RANKS_PER_NODE=ranks,
        **variables,
    )
    assert "Traceback" not in output, output
    assert output.count("Versions") == 1, output
    assert list(temporary.glob("[!o]*")) == []  # Open MPI's begin with "ompi".
    return one_line(output)


def one_line(output):
    assert output.replace("\n", "").isprintable(), output
    return " ".join(output.split())
