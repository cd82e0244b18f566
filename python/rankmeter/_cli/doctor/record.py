"""Keeps the findings, and sees to it that they are printed however the process ends."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from typing import NoReturn

from ... import _core
from ..terminal import write
from . import comparison, report
from .chart import Chart, Finding
from .job import CHECK_RANKS, Job
from .watchdog import Watchdog

_LOCAL_SECONDS = 120  # On a cold shared file system, torch takes long to import.
_SPARE_SECONDS = 15  # A call that has a timeout of its own says more than the watchdog can.
_LINGER_SECONDS = 10  # Other ranks outstay the primary, since the first to fail ends the job.


class Record:
    """One rank's. The primary prints the report, and others only why they cannot go on."""

    def __init__(self, job: Job, timeout: float, watchdog: Watchdog) -> None:
        self.timeout = timeout
        self.watchdog = watchdog
        self.chart = Chart(job.rank)
        self.charts = [self.chart]
        """Those of all ranks, as of the last `exchange`."""
        self._speaks_up = job.speaks_up()

    def heading(self, title: str) -> None:
        self._print([title] if not self.chart.facts else ["", title])

    def show(self, rows: Mapping[str, str | list[str]]) -> None:
        self._print(report.rows(rows))

    def note(self, facts: Mapping[str, str]) -> None:
        """Shows them, and keeps them for the comparison of the ranks."""
        self.chart.facts.update(facts)
        self.show(facts)

    def begin(self, doing: str, remedy: str, waits: int = 0) -> None:
        """Announces a step to the watchdog. It may wait out the timeout that many times.

        One that waits for no other rank is this rank's own affair, so any rank tells of it.
        """
        timeout = self.timeout
        seconds = waits * timeout + _SPARE_SECONDS if waits else max(timeout, _LOCAL_SECONDS)
        if waits and self.chart.rank != 0:
            seconds += _LINGER_SECONDS
        late = Finding(
            f"After {seconds:g} s the process was still {doing}",
            f"{remedy}\nTo wait longer, raise --timeout.",
        )
        dead = Finding(f"The process crashed or was ended while it was {doing}", remedy)
        self.watchdog.expect(seconds, *(self._last_words(one, not waits) for one in (late, dead)))

    def exchange(self, peers: _core.Peers) -> None:
        """Collective. Raises RuntimeError if a rank does not answer."""
        self.begin("waiting for the other ranks", CHECK_RANKS, waits=1)
        self.charts = [Chart.from_json(text) for text in peers.gather(self.chart.to_json())]
        self.charts[self.chart.rank] = self.chart

    def failures(self) -> int:
        """How many are known, over all ranks."""
        return sum(finding.fails for chart in self.charts for finding in chart.findings)

    def conclude(self, peers: _core.Peers) -> int:
        """Collective. Prints the verdict, and returns the exit status of every rank."""
        self.exchange(peers)
        findings = comparison.findings(self.charts)
        self._print(report.ending(findings))
        # A launcher ends all ranks as soon as one has failed, so none may leave before this.
        self.watchdog.expect(self.timeout + _SPARE_SECONDS, [], [])
        peers.gather("")
        return int(any(finding.fails for finding, _ in findings))

    def give_up(self, finding: Finding) -> NoReturn:
        """Ends the process without its clean-up, in which MPI would wait for the other ranks."""
        self.watchdog.dismiss()
        if self.chart.rank != 0:
            time.sleep(min(self.timeout, _LINGER_SECONDS))
        write(self._last_words(finding, self._speaks_up))
        os._exit(1)

    def _last_words(self, finding: Finding, speak: bool) -> list[str]:
        if self.chart.rank == 0:
            return report.ending([*comparison.findings(self.charts), (finding, "")])
        failures = [one for one in [*self.chart.findings, finding] if one.fails and speak]
        return [line for one in failures for line in report.entry(one, report.who([self.chart]))]

    def _print(self, lines: list[str]) -> None:
        if self.chart.rank == 0:
            write(lines)
