"""Turns samples into the tables of docs/performance.md, and holds the targets."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from timing import Samples

METER_COUNTS = (100, 1_000, 10_000)
TRAFFIC_RANKS = (2, 4, 8)
MASKED_BITS = {"64M": 26, "1M": 20}  # Beyond the caches, and within the last.
BY_HAND = ("by hand, stacked", "by hand, `.item()`")
UNWRITTEN = "by hand, unwritten"
BARE, WATCHED = "no watching", "`watch`"
WATCH_TARGET = 0.02  # Of a step.
READING_RATIO, READING_MEGABYTES = 3, 300


def rounded(number: float) -> str:
    """Three significant digits, and never an exponent for a large number."""
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def duration(seconds: float) -> str:
    units = ((1, "s"), (1e-3, "ms"), (1e-6, "µs"))
    scale, unit = next((pair for pair in units if abs(seconds) >= pair[0]), (1e-9, "ns"))
    return f"{rounded(seconds / scale)} {unit}"


def megabytes(count: float) -> str:
    return f"{rounded(count / 1e6)} MB"


def verdict(met: bool) -> str:
    return "" if met else ", **missed**"


@dataclass(frozen=True)
class Comparison:
    """rankmeter's median beside a peer's. The target is one of `less` and `at_most`."""

    work: str
    ours: float
    peer: str
    theirs: float
    less: float | None = None  # The peer must cost this many times as much, or more.
    at_most: float | None = None  # rankmeter may cost this many times as much.
    show: Callable[[float], str] = duration

    def cells(self) -> list[str]:
        if self.less:
            met = self.theirs / self.ours >= self.less
            ratio, target = f"{rounded(self.theirs / self.ours)}× less", f"{self.less:g}×"
        else:
            met = self.ours / self.theirs <= self.at_most
            ratio, target = f"{rounded(self.ours / self.theirs)}×", f"≤{self.at_most:.3g}×"
        peer, target = f"{self.peer}: {self.show(self.theirs)}", target + verdict(met)
        return [self.work, self.show(self.ours), peer, ratio, target]


def comparisons(part: str, samples: Samples) -> list[Comparison]:
    medians = {name: median(values) for name, values in samples.items()}

    def row(work: str, peer: str, theirs: str, ours: str = "rankmeter", **target) -> Comparison:
        return Comparison(work, medians[ours], peer, medians[theirs], **target)

    match part:
        case "window":
            work, by_name = "Python window", ("rankmeter, in turn", "rankmeter, by name, in turn")
            fastest = min(BY_HAND, key=lambda name: medians[name])
            leanest = min(BY_HAND, key=lambda name: medians[f"{name} cpu"])
            return [
                row(work, fastest, fastest, less=14),
                row(work, UNWRITTEN, UNWRITTEN, less=1),
                row(work, "OLMo-core", "OLMo-core", less=15),
                row(work, "Imaginaire-style", "Imaginaire-style", less=150),
                row(work, "TorchMetrics", "TorchMetrics", less=300),
                row(f"{work}, by name", "our handles", *by_name, at_most=1.2),
                row(f"{work}, CPU time", leanest, f"{leanest} cpu", "rankmeter cpu", less=3),
            ]
        case "tensor_write":
            return [row("Python write of a tensor", "`.item()`", "item", at_most=1.5)]
        case "scalars":
            peer = "a plain writer"
            return [
                row("Scalars at every step, CPU time", peer, "plain", "events", at_most=1),
                row("The same with metrics.jsonl", peer, "plain", "jsonl", at_most=2),
            ]
        case "sparse":
            work = "Writing and flushing 100 of 100,000 meters"
            return [row(work, "100 of 100", "all thread", "few thread", at_most=1.5)]
        case "names":
            return [
                row(work, "3,000 steps", f"short {ranks}", f"long {ranks}", at_most=12)
                for ranks, work in enumerate(
                    ("30,000 steps with new names, CPU time", "The same on 2 ranks"), 1
                )
            ]
        case "write":
            return [row("C++ write of a double", "a locked append", "append", at_most=1)]
        case "flush":
            return [row("C++ flush of 100 meters", "`MPI_Allreduce`", "allreduce", at_most=3)]
        case "statistics":
            work = "Statistics of 64M"
            return [
                row(f"{work} float32", "reading the memory", "read", "float32", at_most=1 / 0.75),
                row(f"{work} float32", "torch", "torch", "float32", less=2.5),
                row(f"{work} bfloat16", "our float32", "float32", "bfloat16", at_most=1),
                row(f"{work} float16", "our float32", "float32", "float16", at_most=1),
            ]
        case "squares":
            slowest = max(("rms", "norm", "std"), key=lambda kind: medians[kind])
            work = "The slowest of `rms`, `norm` and `std`"
            return [row(work, "reading the memory", "read", slowest, at_most=1 / 0.85)]
        case "masked":
            return [
                row(
                    f"Mean of {size} float32, {mask} mask",
                    "torch",
                    f"{size} {mask} torch",
                    f"{size} {mask}",
                    less=2,
                )
                for size in MASKED_BITS
                for mask in ("bool", "float32")
            ]
        case "watch":
            return [
                row(
                    f"`{call}` on {tensors}",
                    "`torch._foreach_norm`",
                    f"{label} foreach",
                    f"{label} {ours}",
                    at_most=1,
                )
                for call, ours, label, tensors in (
                    ("gradients()", "watch", "gpt2", "GPT-2's 148 gradients"),
                    ("gradients()", "watch", "small", "1,000 tensors of 4,096"),
                    ("log_module", "log_module", "gpt2", "GPT-2's 148 gradients"),
                )
            ]
        case "histogram":
            return [row("Histogram of 16M float32", "`add_histogram`", "torch", less=18)]
        case "add_scalar":
            return [
                row("`add_scalar` of a float", "torch's", "a float torch", "a float", less=10),
                row("The same, CPU time", "torch's", "cpu torch", "cpu", less=10),
            ]
        case "growth":
            costs = {"thread": "training thread", "cpu": "CPU time", "heap": "heap"}
            return [
                row(
                    f"10,000 meters, {label}",
                    "our 100 meters",
                    f"100 {cost}",
                    f"10000 {cost}",
                    at_most=100,
                    show=megabytes if cost == "heap" else duration,
                )
                for cost, label in costs.items()
            ]
    return []


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(line)} |" for line in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def sizes_table(samples: Samples) -> str:
    rows = [
        [
            " → ".join(f"{size:,.0f}" for size in samples[f"{case}: size"]) + f" {case}",
            " → ".join(map(duration, samples[f"{case}: cpu"])),
            " → ".join(map(megabytes, samples[f"{case}: memory"])),
        ]
        for case in dict.fromkeys(name.partition(": ")[0] for name in samples)
    ]
    return table(["Size", "CPU time", "Memory"], rows)


def watch_table(samples: Samples) -> str:
    medians = {name: median(values) for name, values in samples.items()}
    step = medians[f"{BARE} step"]
    rows = []
    for way in (name.removesuffix(" rest") for name in samples if name.endswith(" rest")):
        if way != BARE:
            added = medians[f"{way} rest"] - medians[f"{BARE} rest"]
            share = f"{added / step:+.1%}"
            if way == WATCHED:
                share += f" (target {WATCH_TARGET:.0%}{verdict(added / step <= WATCH_TARGET)})"
            rows.append([way, duration(added), share])
    return table(["Way", f"Added to a step of {duration(step)}", "Share"], rows)


def reading_table(samples: Samples) -> str:
    rows = []
    for shape in dict.fromkeys(name.partition(": ")[0] for name in samples):
        bare = median(samples[f"{shape}: json.loads"])
        ours = {way: median(samples[f"{shape}: {way}"]) for way in ("series", "show", "100 series")}
        peak = max(max(samples[f"{shape}: {way} memory"]) for way in ours) / 1e6
        met = bare / max(ours["series"], ours["show"]) >= READING_RATIO and peak < READING_MEGABYTES
        times = [duration(time) for time in (bare, *ours.values())]
        rows.append([shape + verdict(met), *times, f"{rounded(peak)} MB"])
    return table(["Run", "`json.loads`", "`series`", "`show`", "100 `series`", "Memory"], rows)


def traffic_table(samples: Samples) -> str:
    def cell(key: str) -> str:
        """One figure if all the numbers of ranks agree."""
        found = (samples.get(f"{key} {ranks}") for ranks in TRAFFIC_RANKS)
        return " / ".join(dict.fromkeys(f"{figures[0]:,.0f}" for figures in found if figures))

    rows = [
        [f"{meters:,}"]
        + [
            f"{cell(f'{meters} {window} bytes')} in {cell(f'{meters} {window} collectives')}"
            for window in ("steady", "first")
        ]
        for meters in METER_COUNTS
    ]
    return table(["Meters", "A rank's bytes in all-reduces, each flush", "With new names"], rows)


def markdown(results: Mapping[str, Samples]) -> str:
    rows = [row.cells() for part in results for row in comparisons(part, results[part])]
    tables = [table(["Work", "rankmeter", "Beside", "Ratio", "Target"], rows)] if rows else []
    others = {"traffic": traffic_table, "sizes": sizes_table}
    others |= {"watch": watch_table, "reading": reading_table}
    tables += [make(results[part]) for part, make in others.items() if part in results]
    return "\n\n".join(tables)
