"""`rankmeter wandb`: sends a run's folder to W&B, live or afterwards."""

from __future__ import annotations

import argparse
import functools
import math
import secrets
import signal
import sys
import time
from pathlib import Path

from .._core import Incident, IncidentLimiter
from .._reading.history import History, load
from .._reading.records import Follower, Record, incident_row, run_folder
from ..wandb._sender import Sender, import_wandb
from .arguments import add_details
from .bookmark import Bookmark
from .messages import alert_message, stored_incident

_POLL_SECONDS = 1
_BATCH_LINES = 1000
_SENT_BY_STEP = ("scalars", "alert", "incident")
_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM
_DETAILS = """\
The state file records the W&B run, and the lines that W&B's SDK was given. The
next call asks W&B how many rows the run holds, and goes on from the last line
that has arrived. After a kill or a failed upload it may repeat as many rows as
were missing, or those of 1,000 lines. Run one command at a time for each state
file.

- Ctrl-C or SIGTERM stops it once W&B has the lines so far. A second one does
  not wait.
- If W&B is disabled, it refuses with status 1.
- Offline, each call writes the new lines to an offline run. An online call
  sends whatever has not been synced.
- Incidents are rate-limited by the times at which they happened.
- Unsent lines that a resume has dropped are skipped, as in rankmeter.read. It
  looks for resumes only when it starts, so --follow sends old lines if the new
  start has not reported by then.
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Send a run's values, alerts and incidents to Weights & Biases, each of them once."
    )
    parser.add_argument("dir", type=Path, help="the folder that the logger writes to")
    parser.add_argument("-f", "--follow", action="store_true", help="go on until the run closes")
    for option in ("project", "entity", "name"):
        parser.add_argument(f"--{option}", help=f"the W&B run's {option}")
    parser.add_argument(
        "--state", type=Path, help="the file that records what was sent (default: DIR/wandb.json)"
    )
    add_details(parser, _DETAILS)
    parser.set_defaults(run=_run)


class _Upload:
    def __init__(self, history: History, bookmark: Bookmark, sender: Sender) -> None:
        self._follower = Follower(history.dir)
        self._bookmark = bookmark
        self._sender = sender
        # It reads ahead, so that lines which a resume has already hidden are never sent.
        self._history = history
        self._limiter = IncidentLimiter()
        self.interrupted = False

    def run(self, follow: bool) -> None:
        """Ctrl-C and SIGTERM end it early, once the bookmark matches what was sent."""
        for number in _STOP_SIGNALS:
            signal.signal(number, self._interrupt)
        try:
            self._keep_up(follow)
        finally:
            self._tell(self._limiter.release(math.inf))

    def _keep_up(self, follow: bool) -> None:
        self._send_new_lines()
        while follow and not self.interrupted:
            # One more round after the close, since alerts.jsonl may trail metrics.jsonl.
            was_closed = self._history.closed
            time.sleep(_POLL_SECONDS)
            self._send_new_lines()
            follow = not (was_closed and self._history.closed)
            self._tell(self._limiter.release(time.time()))

    def _interrupt(self, *_: object) -> None:
        self.interrupted = True
        for number in _STOP_SIGNALS:  # A second one does not wait.
            signal.signal(number, signal.SIG_DFL)

    def _send_new_lines(self) -> None:
        self._history.poll()
        unmarked = 0
        try:
            for record in self._follower.poll():
                if self.interrupted:
                    break
                if not self._bookmark.is_new(record):
                    continue
                self._send(record)
                self._bookmark.advance(record)
                unmarked += 1
                if unmarked == _BATCH_LINES:
                    unmarked = 0  # If the SDK fails on this batch, no mark may cover it.
                    self._commit()
        finally:
            if unmarked:
                self._commit()

    def _commit(self) -> None:
        self._bookmark.mark(self._sender.flush())

    def _send(self, record: Record) -> None:
        line = record.data
        if record.kind == "hparams":
            self._sender.configure(line["hparams"])
        elif record.kind == "report":
            self._send_report(record)
        elif record.kind not in _SENT_BY_STEP or not self._history.stands(record):
            return
        elif record.kind == "scalars":
            for step, name, value in record.points:
                self._sender.add(name, value, step)
        elif record.kind == "incident":
            incident = stored_incident(incident_row(line))
            self._tell(self._limiter.release(incident.time) + self._limiter.admit(incident))
        else:
            self._sender.alert(line["meter"], alert_message(line), line["time"])

    def _send_report(self, record: Record) -> None:
        """A resume in the middle of its window keeps the points up to there."""
        stands = functools.cache(functools.partial(self._history.stands, record))
        for step, name, value in record.points:
            if stands(step):
                self._sender.add(name, value, step)
        if stands(record.data["step"]):
            self._sender.add_progress(record.data["progress"].get, record.data["step"])

    def _tell(self, incidents: list[Incident]) -> None:
        for incident in incidents:
            self._sender.incident(incident, incident.time)


def _open_bookmark(arguments: argparse.Namespace) -> Bookmark:
    bookmark = Bookmark(run_folder(arguments.state or arguments.dir / "wandb.json"))
    given = {key: value for key in ("project", "entity") if (value := getattr(arguments, key))}
    if not bookmark.used:  # A project that was mistyped has got nothing, and binds nobody.
        bookmark.run |= given
    bookmark.run = {"id": secrets.token_hex(8)} | given | bookmark.run
    for key, value in given.items():
        if bookmark.run[key] != value:
            raise ValueError(
                f"this folder went to the {key} {bookmark.run[key]}; "
                "give another --state to send it elsewhere"
            )
    return bookmark


def _run(arguments: argparse.Namespace) -> int:
    history = History(arguments.dir) if arguments.follow else load(arguments.dir)
    bookmark = _open_bookmark(arguments)
    try:
        wandb = import_wandb()
    except ImportError as error:
        raise SystemExit(f"rankmeter: {error}") from None
    while not history.started():
        time.sleep(_POLL_SECONDS)

    bookmark.save()  # A state that cannot be written fails before there is a run.
    name = arguments.name or history.dir.resolve().name
    try:
        run = wandb.init(**bookmark.run, name=name, resume="allow")
    except wandb.Error as error:
        raise OSError(f"W&B refused the run: {error}") from None
    if run.disabled:
        raise OSError(
            "W&B is disabled, so nothing was sent; "
            "unset WANDB_MODE, or run `wandb enabled` and `wandb login`"
        )
    can_count = not run.offline and run.settings.mode != "shared"
    try:
        if bookmark.rewind(run.step if can_count else None):
            print("rankmeter: W&B lacks lines of an earlier call; sending them", file=sys.stderr)
        upload = _Upload(history, bookmark, Sender(run))
        upload.run(arguments.follow)
    finally:
        run.finish()
    bookmark.finish(counted=can_count)
    if upload.interrupted:
        raise KeyboardInterrupt
    return 0
