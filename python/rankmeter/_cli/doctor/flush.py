"""Has a real logger reduce known values."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType

from ... import Logger, Report, _core, read
from .chart import REPORT_IT, Chart, gist

# The host carries a new meter for its first four windows, whatever the transport.
STEPS = range(1, 7)
_TROUBLES = "partial_reports", "dropped", "sink_errors", "device_errors", "conflicts", "overflows"


def writers(charts: Sequence[Chart]) -> dict[str, list[int]]:
    """The ranks that write each meter. A meter is named after the memory that its values are in."""
    ranks = {
        "host": [chart.rank for chart in charts],
        "device": [chart.rank for chart in charts if chart.card],
    }
    return {name: some for name, some in ranks.items() if some}


def transport(log: Logger, charts: Sequence[Chart], chart: Chart) -> str:
    """The one that it has chosen, and why."""
    if log.health().transport == "nccl":
        return "nccl, because each rank has a card of its own, and NCCL passed its start-up check"
    if log.world_size == 1:
        return "host, because one rank has nothing to exchange"
    if lacking := [other.rank for other in charts if not other.card]:
        whose = "no rank has a" if len(lacking) == len(charts) else f"rank {lacking[0]} has no"
        return f"host, because {whose} usable card"
    obstacle = _core.nccl_obstacle(log._native)
    if len({other.card for other in charts}) == len(charts):
        chart.warn(
            f"NCCL cannot be used, so flushes go over the host: {obstacle}",
            "Logging works as it is. For NCCL, install a current torch or put a current "
            "libnccl.so.2 on LD_LIBRARY_PATH. If it is there and fails, NCCL_DEBUG=INFO says why.",
        )
    return f"host, because {obstacle}"


def check_values(
    log: Logger, meters: dict[str, list[int]], chart: Chart, torch: ModuleType | None
) -> None:
    """Collective. `torch` puts the values on the card, if it is given."""
    chosen = log.health().transport
    wrong: dict[str, str] = {}
    for step in STEPS:
        values = _values(log.rank, step)
        log.write("host", values)
        if chart.card and chart.device is not None:
            if torch:
                log.write("device", torch.tensor(values, device="cuda"))
            else:
                _core.write_from_device(log._native, "device", values, chart.device)
        report = log.flush(step).result()
        if report.partial:  # Each further flush might wait as long again.
            break
        for name, ranks in meters.items():
            if mistake := _mistake(report, name, ranks):
                wrong.setdefault(name, mistake)
    for name, mistake in wrong.items():
        chart.fail(f"Values from {name} memory came out wrong: {mistake}", REPORT_IT)
    log.close()
    health = log.health()
    troubles = [f"{name} is {count}" for name in _TROUBLES if (count := getattr(health, name))]
    if health.transport != chosen:
        troubles.append("it gave NCCL up")
    if troubles:
        chart.fail(
            f"The logger had trouble: {', '.join(troubles)}",
            "Its warning on standard error has the cause. If that names a file, set TMPDIR to a "
            "folder that has room. If it names NCCL, run again with "
            'NCCL_DEBUG=INFO, and give your Logger transport="host" meanwhile.',
        )


def check_files(folder: str, meters: dict[str, list[int]], chart: Chart) -> None:
    try:
        run = read(folder)
        for name, ranks in meters.items():
            series = run.series(name)
            if not all(math.isclose(series[step], _mean(ranks, step)) for step in STEPS):
                raise ValueError(f"the curve of {name} is {series}")
        if not any(file.stat().st_size for file in Path(folder).rglob("*tfevents*")):
            raise ValueError("TensorBoard's file is missing or empty")
    except (OSError, ValueError, KeyError) as error:
        chart.fail(
            f"The run's files do not read back: {type(error).__name__}: {gist(error)}",
            f"Set TMPDIR to a folder that has room. If that is not it: {REPORT_IT}",
        )


def _values(rank: int, step: int) -> list[float]:
    """float32 holds them exactly. A rank or a window that is lost or counted twice shows."""
    return [rank + step - 0.5, rank + step + 0.5]


def _mean(ranks: Iterable[int], step: int) -> float:
    values = [value for rank in ranks for value in _values(rank, step)]
    return sum(values) / len(values)


def _mistake(report: Report, name: str, ranks: Sequence[int]) -> str:
    if name not in report:
        return "the report lacks them"
    expected = {
        "value": _mean(ranks, report.step),
        "count": 2 * len(ranks),
        "min": min(_values(ranks[0], report.step)),
        "max": max(_values(ranks[-1], report.step)),
    }
    return ", ".join(
        f"{figure} is {found} and not {right}"
        for figure, right in expected.items()
        if not math.isclose(found := getattr(report[name], figure), right)
    )
