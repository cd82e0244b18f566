"""`rankmeter show`: one run or several in a terminal, once or as they go on."""

from __future__ import annotations

import argparse
import math
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from .._reading.history import History, load
from . import health, one_run, side_by_side, terminal
from .arguments import add_details, add_meters

_POLL_SECONDS = 0.5
_CLEAR_SCREEN = "\x1b[H\x1b[J"
_DETAILS = """\
One run:
- The first line ends in "closed" or in the age of the last report. "elapsed"
  is the sum over all starts. A SummaryWriter's run shows only its highest
  step.
- Trouble that has not ended is red, and one line names the jobs that share the
  folder. The first ten alerts, the latest three incidents of each kind and the
  slow ranks follow. --meters does not filter these.
- Each cell of a curve is the mean of a stretch of points. "!" marks a cell in
  which some point had no finite value. A point with both finite and bad values
  is drawn from the finite ones; if it is the latest, the line says "had a NaN
  or Inf".
- --follow waits for the run to appear, and shows as much as fits on the
  screen. A pipe gets the whole view after each change, without colour.

In a run of more than 16 meters, each of these groups folds into one line,
unless you give --meters:
  output/*, grad/*, ...  a watch's meters, except grad/total and grad/overflows
  norm/*                 one figure of many parameters, as norm/h.3.mlp.bias
  moe/load/*             four or more elements of a vector
  layers/*/entropy       six or more names that differ only in their numbers
  ap/*                   more than 50 others under one prefix, except losses
The value and the curve follow the highest member at each step, and are missing
where any member has no finite value. The line names the highest and lowest
member at the last step, or the one in which a NaN or Inf began.

Several runs:
- Each run is a column, or a row if there are many. Each curve has its own
  scale. "!" follows a value from which a NaN or Inf was left out, and "-"
  means that the run has no such figure.
- What is too wide continues in a table below. A pipe is $COLUMNS wide, or 160.
- A folder that cannot be read is named on standard error. The others are
  shown, and the status is 1.

--check:
- A run is SILENT if it has not closed and has written nothing for 10 minutes;
  a live logger writes a line at least every four. Release 1.0 did not, so its
  runs get at least three times their longest gap between two lines.
- If jobs share a folder, one silent job is enough, and the line names it.
  Sharing a folder does not itself change the status.
- A new start ends STALL, LOST and SILENT. A close ends SILENT, and a STALL
  that came after the last of total_steps.
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.description = "Print a run's progress, trouble and meters, or set runs side by side."
    parser.add_argument("dir", metavar="DIR", type=Path, help="the run's folder")
    parser.add_argument(
        "others", metavar="DIR", type=Path, nargs="*", default=[], help="runs to set beside it"
    )
    add_meters(parser)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "-f", "--follow", action="store_true", help="keep up with the runs until they close"
    )
    mode.add_argument(
        "--check",
        action="store_true",
        help="print a line for each run, and exit with 3 if one has an alert, "
        "or with 4 if one is stalled, has lost ranks or has gone silent",
    )
    add_details(parser, _DETAILS)
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> int:
    dirs = [arguments.dir, *arguments.others]
    if arguments.follow:
        _follow(list(map(History, dirs)), arguments.meters)
        return 0
    status, runs = 0, []
    for dir in dirs:
        try:
            run = load(dir)
        except (OSError, ValueError) as error:  # The other runs are still of use.
            terminal.complain(error)
            status = max(status, 1)
            continue
        if arguments.check:
            verdict = health.judge(run, time.time())
            terminal.write([terminal.printable(f"{dir}: {verdict.line}")])
            status = max(status, verdict.status)
        else:
            runs.append(run)
    if runs:
        terminal.write(_render(runs, arguments.meters, several=len(dirs) > 1))
    return status


def _render(runs: list[History], patterns: Sequence[str], *, several: bool) -> list[str]:
    now, style = time.time(), terminal.output_style()
    if several:
        return side_by_side.render(runs, patterns, now, style)
    return one_run.render(runs[0], patterns, now, style)


def _follow(runs: list[History], patterns: Sequence[str]) -> None:
    """Redraws a screen in place. A pipe gets the whole view again after each change."""
    for run in runs:
        if not run.started():
            print(terminal.printable(f"waiting for a run in {run.dir}"), file=sys.stderr)
    while not any(run.started() for run in runs):
        time.sleep(_POLL_SECONDS)
    first = True
    while True:
        began = time.process_time()
        changed = sum(run.poll() for run in runs)
        closed = all(run.run().closed for run in runs)
        if first or changed or terminal.on_screen():
            lines = _render(runs, patterns, several=len(runs) > 1)
            if terminal.on_screen():
                terminal.write(lines if closed else _one_screen(lines), _CLEAR_SCREEN)
            else:
                terminal.write(lines, "" if first else "\n")
        if closed:
            return
        # A login node is shared: a long run is redrawn less often, not with more of a core.
        time.sleep(
            _POLL_SECONDS if first else max(_POLL_SECONDS, 10 * (time.process_time() - began))
        )
        first = False


def _one_screen(lines: list[str]) -> list[str]:
    """The lines that fit above the cursor. What matters most stands first."""
    columns, rows = terminal.screen_size()
    for count, line in enumerate(lines):
        rows -= max(1, math.ceil(terminal.width(terminal.unpainted(line)) / columns))
        if rows < (2 if lines[count + 1 :] else 1):
            return [*lines[:count], f"and {len(lines) - count} more lines, shown without --follow"]
    return lines
