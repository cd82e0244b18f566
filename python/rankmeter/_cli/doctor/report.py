"""The report's text. It is the same on a terminal and in a pipe, and short for any size of job."""

from __future__ import annotations

import collections
import itertools
import os
import re
import textwrap
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from ..terminal import printable
from .chart import Chart, Finding

_K = TypeVar("_K", bound=Hashable)

_WIDTH = 100
_LABEL_WIDTH = 9
_LONGEST_TEXT = 1000
_MOST_NAMES = 6
_MOST_FINDINGS = 12


def rows(facts: Mapping[str, str | list[str]]) -> list[str]:
    """Each text of a list begins a line."""
    width = max(_LABEL_WIDTH, *map(len, facts))
    return [
        line
        for label, texts in facts.items()
        for place, text in enumerate([texts] if isinstance(texts, str) else texts)
        for line in _row("" if place else label, text, width)
    ]


def entry(finding: Finding, whom: str) -> list[str]:
    problem = f"On {whom}: {finding.problem}." if whom else f"{finding.problem}."
    grade = "FAILED" if finding.fails else "WARNING"
    return ["", *rows({grade: problem, "remedy": finding.remedy.splitlines()})]


def ending(findings: Sequence[tuple[Finding, str]]) -> list[str]:
    """Each finding comes with whom it concerns, unless that goes without saying."""
    if not findings:
        return ["", "All is well."]
    gravest = sorted(findings, key=lambda one: not one[0].fails)[:_MOST_FINDINGS]
    lines = [line for finding, whom in gravest for line in entry(finding, whom)]
    if len(findings) > _MOST_FINDINGS:
        lines += ["", f"  {len(findings) - _MOST_FINDINGS} more are left out."]
    failures = sum(finding.fails for finding, _ in findings)
    counts = {"failure": failures, "warning": len(findings) - failures}
    verdict = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    return ["", "Problems", *lines[1:], "", f"{verdict}."]


def grouped(pairs: Iterable[tuple[_K, Chart]]) -> dict[_K, list[Chart]]:
    """The largest group comes first."""
    groups = collections.defaultdict(list)
    for key, chart in pairs:
        groups[key].append(chart)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def who(charts: Sequence[Chart]) -> str:
    """Such as "ranks 8-23 (node[2-3])"."""
    ranks = listed(_ranges([str(chart.rank) for chart in charts]))
    return f"rank{'s' * (len(charts) > 1)} {ranks} ({hosts(charts)})"


def hosts(charts: Iterable[Chart]) -> str:
    """Names that differ only in their last number are joined, as Slurm joins them."""
    families = collections.defaultdict(list)
    for host in dict.fromkeys(chart.host for chart in charts):
        parts = re.fullmatch(r"(.*?)([0-9]*)([^0-9]*)", host, re.DOTALL)
        assert parts
        families[parts[1], bool(parts[2]), parts[3]].append(parts[2])
    return listed(
        f"{start}[{listed(_ranges(numbers), ',')}]{end}"
        if numbers[1:]
        else start + numbers[0] + end
        for (start, _, end), numbers in families.items()
    )


def listed(names: Iterable[str], separator: str = ", ") -> str:
    return separator.join(abridged(list(names)))


def abridged(names: list[str]) -> list[str]:
    return names[:_MOST_NAMES] + ["..."] * (len(names) > _MOST_NAMES)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _ranges(numbers: Sequence[str]) -> list[str]:
    """They are text, so that leading zeros stay."""
    places = enumerate(sorted(numbers, key=int))
    runs = (list(run) for _, run in itertools.groupby(places, lambda at: int(at[1]) - at[0]))
    return [f"{run[0][1]}-{run[-1][1]}" if run[1:] else run[0][1] for run in runs]


def _row(label: str, text: str, width: int) -> list[str]:
    """No lines if there is no text. A path is never broken."""
    if home := os.path.expanduser("~").rstrip("/"):  # It holds the user's name.
        text = re.sub(rf"(?<![\w/.-]){re.escape(home)}/", "~/", text)
    if len(text) > _LONGEST_TEXT:
        text = f"{text[:_LONGEST_TEXT]}..."
    return textwrap.wrap(
        printable(text),
        _WIDTH,
        initial_indent=f"  {printable(label):{width}}  ",
        subsequent_indent=" " * (width + 4),
        break_long_words=False,
        break_on_hyphens=False,
    )
