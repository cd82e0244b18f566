"""Gathers the licences of all that a wheel holds into TOOLCHAIN/THIRD_PARTY_NOTICES.txt.

    notices.py TOOLCHAIN

conda keeps a package's licence only in its cache, which users empty. So the part from there is
saved when the toolchain is new.
"""

import json
import sys
from importlib.metadata import distribution
from pathlib import Path

LIBRARIES = "libprotobuf", "libhwy", "simdjson", "spdlog", "fmt", "libpng"
PACKAGES = *LIBRARIES, "cuda-cudart-static", "cuda-cccl_*"


def notice(title: str, *texts: str) -> str:
    rule = "=" * 100
    return "\n".join([rule, title, rule, "", *texts, ""])


def of_package(toolchain: Path, name: str) -> str:
    (record,) = toolchain.glob(f"conda-meta/{name}-[0-9]*.json")
    package = json.loads(record.read_bytes())
    files = sorted(Path(package["extracted_package_dir"], "info/licenses").glob("*"))
    if not files:
        sys.exit(f"conda's cache no longer has the licence of {name}. Delete {toolchain}.")
    texts = (file.read_text("utf-8", "replace") for file in files)
    return notice(f"{package['name']} {package['version']} ({package['license']})", *texts)


def of_libstdcxx(toolchain: Path) -> str:
    exception = toolchain / "share/licenses/libstdc++/RUNTIME.LIBRARY.EXCEPTION"
    return notice("libstdc++ (GPL-3.0-only WITH GCC-exception-3.1)", exception.read_text("utf-8"))


def of_nanobind() -> str:
    nanobind = distribution("nanobind")
    header = nanobind.locate_file("nanobind/ext/robin_map/include/tsl/robin_map.h").read_text()
    return notice(
        f"nanobind {nanobind.version} (BSD-3-Clause), with robin-map (MIT)",
        str(nanobind.read_text("licenses/LICENSE")),
        header[: header.index("#ifndef")],
    )


def main(toolchain: Path) -> None:
    saved = toolchain / "conda-notices.txt"
    if not saved.exists():
        saved.write_text("".join(of_package(toolchain, name) for name in PACKAGES), "utf-8")
    notices = saved.read_text("utf-8") + of_libstdcxx(toolchain) + of_nanobind()
    (toolchain / "THIRD_PARTY_NOTICES.txt").write_text(notices, "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
