"""What one rank has found out, in the form in which it travels to the primary."""

from __future__ import annotations

import dataclasses
import json
import socket
from typing import NamedTuple

REPORT_IT = "Please report this, with all of this output and what is on standard error."


class Finding(NamedTuple):
    problem: str
    remedy: str = ""
    """A line for each piece of advice. Empty if `problem` names it."""
    fails: bool = True
    """If not, it is a warning: a logger would work, though not at its best."""


@dataclasses.dataclass
class Chart:
    rank: int
    host: str = dataclasses.field(default_factory=socket.gethostname)
    facts: dict[str, str] = dataclasses.field(default_factory=dict)
    """By their labels in the report. A job's ranks should agree on them."""
    findings: list[Finding] = dataclasses.field(default_factory=list)
    device: int | None = None
    """The card that this rank takes, if it sees any."""
    card: str = ""
    """Equal on ranks that share a card. Empty unless rankmeter can use it."""

    def fail(self, problem: str, remedy: str = "") -> None:
        self.findings.append(Finding(problem, remedy))

    def warn(self, problem: str, remedy: str = "") -> None:
        self.findings.append(Finding(problem, remedy, fails=False))

    def to_json(self) -> str:
        return json.dumps(vars(self))

    @staticmethod
    def from_json(text: str) -> Chart:
        """Another release of rankmeter may have sent more members."""
        sent = json.loads(text)
        chart = Chart(**{field.name: sent[field.name] for field in dataclasses.fields(Chart)})
        chart.findings = [Finding(*finding) for finding in chart.findings]
        return chart


def gist(error: BaseException) -> str:
    """Its text, without the C++ stack that torch may append."""
    text = str(error).partition("\nException raised from")[0]
    return " ".join(text.split()).rstrip(".") or type(error).__name__
