"""Checks the tree against the rules of docs/contributing/architecture.md, and prints each breach.

- A file of src/ or kernels/ includes only its own folder, the public headers, and the folders that
  src/CMakeLists.txt says it USES. A public header includes only public ones.
- No folder holds more than 30 files.
- Each folder of src/ has its tests in the folder of the same name in tests/.
"""

import collections
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

MAX_FILES = 30
PUBLIC = Path("include/rankmeter")
SOURCES = (".h", ".cpp", ".hpp", ".cu", ".cuh")


def read_uses(root: Path) -> dict[Path, set[Path]]:
    """The folders that each one may include."""
    text = re.sub("#.*", "", (root / "src/CMakeLists.txt").read_text())
    uses: dict[Path, set[Path]] = {PUBLIC: set(), Path("kernels/common"): set()}
    for folder, arguments in re.findall(r"rankmeter_folder\((\S+)([^)]*)\)", text):
        used = re.search(r"USES([\sa-z0-9_/]*)", arguments)
        uses[Path(folder)] = set(map(Path, used[1].split())) if used else set()
    return uses


def included_files(root: Path, file: Path) -> Iterator[tuple[int, Path]]:
    """The line and the path of each of the project's files that it includes."""
    for number, line in enumerate((root / file).read_text().splitlines(), 1):
        if match := re.match(r'\s*#\s*include\s*["<](.+?)[">]', line):
            bases = file.parent, Path(), Path("src"), Path("include")
            paths = (Path(os.path.normpath(base / match[1])) for base in bases)
            if found := next((path for path in paths if (root / path).is_file()), None):
                yield number, found


def wrong_includes(root: Path, files: list[Path]) -> Iterator[str]:
    uses = read_uses(root)

    def owner(file: Path) -> Path | None:
        return next((folder for folder in file.parents if folder in uses), None)

    for file in files:
        if file.suffix not in SOURCES or file.parts[0] not in ("src", "kernels", "include"):
            continue
        if (folder := owner(file)) is None:
            yield f"{file}: its folder is no target; declare it in src/CMakeLists.txt"
            continue
        for line, header in included_files(root, file):
            if owner(header) not in {folder, PUBLIC, *uses[folder]}:
                yield f"{file}:{line}: {folder} does not use the folder of {header}"


def crowded_folders(files: list[Path]) -> Iterator[str]:
    for folder, count in collections.Counter(file.parent for file in files).items():
        if count > MAX_FILES:
            yield f"{folder}: it holds {count} files; split it into folders of {MAX_FILES} at most"


def missing_tests(files: list[Path]) -> Iterator[str]:
    parts = {file.parts[1] for file in files if file.parts[0] == "src" and len(file.parts) > 2}
    for part in sorted(parts):
        if Path("tests", part, "CMakeLists.txt") not in files:
            yield f"src/{part}: it has no tests/{part}/CMakeLists.txt"


def breaches(root: Path, files: list[Path]) -> list[str]:
    """`files` are relative to `root`."""
    return [*wrong_includes(root, files), *crowded_folders(files), *missing_tests(files)]


def main() -> int:
    root = Path(__file__).resolve().parent.parent
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=root, text=True).split("\0")
    found = breaches(root, [Path(name) for name in names if (root / name).is_file()])
    sys.stderr.writelines(f"{breach}\n" for breach in found)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
