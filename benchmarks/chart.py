"""Draws rankmeter beside its peers, one panel for each kind of work."""

from collections.abc import Mapping
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure
from results import BY_HAND, UNWRITTEN, duration
from timing import Samples

# For each part: its title, and the samples that it shows with their labels. Ours comes first.
PANELS = {
    "window": (
        "One window of 100 meters × 50 tensors on 2 ranks, training thread",
        {name: name for name in ("rankmeter", UNWRITTEN, *BY_HAND, "OLMo-core")},
    ),
    "scalars": (
        "2,000 steps of 100 scalars from C++ to closed files, CPU time",
        {"events": "rankmeter", "jsonl": "rankmeter, with JSON lines", "plain": "a plain writer"},
    ),
    "statistics": (
        "Finite check and statistics of 256 MB of float32",
        {"float32": "rankmeter", "read": "reading the memory", "torch": "torch"},
    ),
    "histogram": ("Histogram of 16M float32", {"rankmeter": "rankmeter", "torch": "SummaryWriter"}),
}


def draw(results: Mapping[str, Samples], caption: str, path: Path) -> None:
    parts = [part for part in PANELS if part in results]
    heights = [len(PANELS[part][1]) for part in parts]
    figure = Figure(
        figsize=(8, 0.4 + 0.27 * sum(heights) + 0.45 * len(parts)), layout="constrained"
    )
    panels = figure.subplots(len(parts), squeeze=False, height_ratios=heights)[:, 0]
    for axes, part in zip(panels, parts, strict=True):
        title, labels = PANELS[part]
        times = [median(results[part][name]) for name in labels]
        colours = ["#1565c0" if "rankmeter" in label else "#b0b7bf" for label in labels.values()]
        bars = axes.barh(
            [label.replace("`", "") for label in labels.values()], times, color=colours
        )
        axes.bar_label(bars, [duration(time) for time in times], padding=4)
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
        axes.set(xticks=[], xlim=(0, 1.15 * max(times)))
        axes.invert_yaxis()
        axes.tick_params(left=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel(caption, fontsize=8, color="#555555")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=130)
