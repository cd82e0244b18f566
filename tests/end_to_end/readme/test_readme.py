"""The README's examples run, and the manual's links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import readers

ROOT = Path(__file__).parents[3]
STEPS = range(50, 1001, 50)
TRAINER = """
import os
rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
def train_step(): return float(rank), 1 + 2 * rank
def validate(): return 10.0 * rank
"""


def run_on_two_ranks(folder, *command):
    subprocess.run(["mpiexec", "-n", "2", *command], cwd=folder, check=True, timeout=600)
    return readers.scalars(folder / "runs/a")


def test_the_python_example_runs(tmp_path):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    (tmp_path / "train.py").write_text(TRAINER + example + "assert val_loss == 5\n")
    scalars = run_on_two_ranks(tmp_path, sys.executable, "train.py")
    assert scalars["train/loss"] == [(step, 0.75) for step in STEPS]
    assert scalars["val/loss"] == [(1000, 5)]


def test_the_cpp_example_runs(tmp_path):
    scalars = run_on_two_ranks(tmp_path, Path(os.environ["RANKMETER_BIN"]) / "readme_example")
    assert scalars["train/loss"] == scalars["train/accuracy"] == [(step, 0.5) for step in STEPS]


def test_every_link_in_the_manual_has_its_file_and_heading():
    broken = []
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
