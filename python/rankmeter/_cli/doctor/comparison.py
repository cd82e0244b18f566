"""What only all the ranks' charts together show."""

from __future__ import annotations

from collections.abc import Sequence

from .chart import Chart, Finding
from .report import abridged, counted, grouped, hosts, listed, who

_ALIGN = "Give every rank the same, unless that is meant."
# Any other difference is only shown.
_SHOULD_AGREE = {
    "rankmeter": Finding("rankmeter", "Install the same build for every rank."),
    "Python": Finding("Python", _ALIGN, fails=False),
    "torch": Finding("torch", _ALIGN, fails=False),
    "packages": Finding("the packages", _ALIGN, fails=False),
    "driver": Finding("the driver", _ALIGN, fails=False),
    "cards": Finding("their cards", "See with nvidia-smi whether one is missing.", fails=False),
    "NCCL": Finding("NCCL", _ALIGN, fails=False),
}


def placement(charts: Sequence[Chart]) -> str:
    """Such as "node[1-7]: 8 ranks each; node8: 4 ranks"."""
    by_host = grouped((chart.host, chart) for chart in charts)
    by_count = grouped((len(ranks), ranks[0]) for ranks in by_host.values())
    return listed(
        (
            f"{hosts(firsts)}: {counted(count, 'rank')}{' each' * (len(firsts) > 1)}"
            for count, firsts in by_count.items()
        ),
        "; ",
    )


def differences(charts: Sequence[Chart]) -> dict[str, list[str]]:
    """For each fact on which the ranks differ, who has what."""
    found = {}
    for label in dict.fromkeys(label for chart in charts for label in chart.facts):
        groups = grouped((chart.facts.get(label) or "none", chart) for chart in charts)
        if len(groups) > 1:
            found[label] = abridged([f"{who(ranks)}: {fact}" for fact, ranks in groups.items()])
    return found


def findings(charts: Sequence[Chart]) -> list[tuple[Finding, str]]:
    """Each rank's, once for all that have it, and those of the job."""
    own = grouped((finding, chart) for chart in charts for finding in chart.findings)
    found = [(finding, who(ranks) if charts[1:] else "") for finding, ranks in own.items()]
    for label in differences(charts):
        if rule := _SHOULD_AGREE.get(label):
            found.append((rule._replace(problem=f"The ranks differ in {rule.problem}"), ""))
    cards = grouped((chart.card, chart) for chart in charts if chart.card)
    if shared := [who(ranks) for ranks in cards.values() if ranks[1:]]:
        problem = f"Ranks share {counted(len(shared), 'card')}: {listed(shared, '; ')}"
        remedy = "Start one rank for each card, and let CUDA_VISIBLE_DEVICES hide none of them."
        found.append((Finding(problem, remedy, fails=False), ""))
    return found
