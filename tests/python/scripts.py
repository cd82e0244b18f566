"""Runs a few lines of Python as a process of their own."""

import os
import subprocess
import sys
import textwrap

from python.recording import PATIENCE


def run(dir, script, status=0, **variables):
    """Runs the script with `rankmeter` imported and `DIR` set, and gives its standard error."""
    preamble = f"import os, sys, threading, time, rankmeter\nDIR = {str(dir)!r}\n"
    result = subprocess.run(
        [sys.executable, "-c", preamble + textwrap.dedent(script)],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert result.returncode == status, result.stderr
    return result.stderr
