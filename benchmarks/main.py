"""Measures rankmeter beside its peers, checks that their results agree, and prints the medians."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from importlib.metadata import version
from pathlib import Path

import chart
import long_runs
import native_parts
import one_rank
import results
import sizes
import torch
import watching
from timing import Samples

HERE = Path(__file__).resolve().parent
DOCS = HERE.parent / "docs"
PARTS = (
    *("window", "tensor_write", "scalars", "write", "flush", "sparse", "names", "growth"),
    *("add_scalar", "histogram", "statistics", "squares", "masked", "traffic"),
    *("sizes", "watch", "reading"),
)
# These take long. Each has a block and a caption of its own in the docs, so it can be run alone.
APART = ("sizes", "watch", "reading")


def run_two_ranks(folder: Path, quick: bool) -> Samples:
    command = [sys.executable, HERE / "two_ranks.py", folder, str(quick)]
    ranks = [
        subprocess.Popen(command, env={**os.environ, "RANK": str(rank), "WORLD_SIZE": "2"})
        for rank in range(2)
    ]
    with ThreadPoolExecutor() as pool:
        try:
            for status in as_completed([pool.submit(rank.wait) for rank in ranks]):
                if status.result() != 0:
                    raise subprocess.CalledProcessError(status.result(), command)
        finally:  # A rank whose peer has failed would wait for it.
            for rank in ranks:
                rank.kill()
    return json.loads((folder / "samples.json").read_text())


def run_part(part: str, folder: Path, quick: bool) -> Samples:
    if part in native_parts.PARTS:
        return native_parts.measure(part, folder, quick)
    others = {"window": run_two_ranks, "sizes": sizes.measure}
    others |= {"watch": watching.measure, "reading": long_runs.measure}
    return (others.get(part) or getattr(one_rank, part))(folder, quick)


def measure(parts: list[str], quick: bool) -> dict[str, Samples]:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    measured = {}
    for part in parts:
        print(f"Measuring {part}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            measured[part] = run_part(part, Path(scratch), quick)
    return measured


def hardware() -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} logical "
        f"cores, {torch.backends.cpu.get_cpu_capability()}; Python "
        f"{platform.python_version()}, torch {version('torch')}"
    )


def replace_in_docs(block: str, text: str) -> None:
    page = DOCS / "performance.md"
    begin, end = f"<!-- {block}: written by benchmarks/run.sh -->", f"<!-- end of {block} -->"
    before, rest = page.read_text().split(begin)
    page.write_text(f"{before}{begin}\n\n{text}\n\n{rest[rest.index(end) :]}")


def write_docs(measured: dict[str, Samples], caption: str) -> None:
    for part in measured.keys() & APART:
        replace_in_docs(part, f"{results.markdown({part: measured[part]})}\n\n{caption}")
    if others := {part: samples for part, samples in measured.items() if part not in APART}:
        chart.draw(others, caption, DOCS / "images" / "performance.png")
        chart_link = "![rankmeter beside its peers](images/performance.png)"
        replace_in_docs("results", f"{chart_link}\n\n{results.markdown(others)}\n\n{caption}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benchmarks/run.sh", description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help=f"of {', '.join(PARTS)}; `peers` is all but the last three. By default all.",
    )
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the results there")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="tiny sizes: only checks the results")
    mode.add_argument("--write-docs", action="store_true", help="update docs/performance.md")
    arguments = parser.parse_args()
    if unknown := sorted(set(arguments.parts) - {*PARTS, "peers"}):
        parser.error(f"no part is called {unknown[0]}; choose from {', '.join(PARTS)}")
    together = set(PARTS) - set(APART)
    if "peers" in arguments.parts:
        arguments.parts += together
    if arguments.write_docs and set() < together & set(arguments.parts) < together:
        parser.error(f"with --write-docs, name no part, or some of peers, {', '.join(APART)}")
    arguments.parts = [part for part in PARTS if part in (arguments.parts or PARTS)]
    if arguments.chart and not chart.PANELS.keys() & arguments.parts:
        parser.error(f"--chart needs one of {', '.join(chart.PANELS)}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    measured = measure(arguments.parts, arguments.quick)
    caption = f"Measured on {hardware()}."
    if arguments.quick:
        caption = "Tiny sizes: the results agree, and the times mean nothing."
    print(f"{caption}\n\n{results.markdown(measured)}")
    if arguments.chart:
        chart.draw(measured, caption, arguments.chart)
    if arguments.write_docs:
        write_docs(measured, caption)


if __name__ == "__main__":
    main()
