"""The blocks that install and build, and the scripts that other tests run whole."""

import os
import re
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
import rankmeter
import readers
from end_to_end.manual.pages import runs
from launching import MPIRUN, ROOT, run

GUIDE = "docs/guides/installing.md"
BUILD = Path(os.environ["RANKMETER_BUILD"])

# These commands take many minutes or need a network, so they do not run here. Each has the file
# that covers it, and the words there that show it.
ELSEWHERE = {
    "tests/run.sh": (".ci/run", "stage tests tests/run.sh\n"),
    "tools/build-wheel.sh": ("tools/check-wheel.sh", '"$root/tools/build-wheel.sh"'),
    # With stand-ins for its tools. tests/end_to_end/demo runs the program that it builds.
    "launch/demo.sh": ("tests/end_to_end/launch/test_set_up.py", '"launch/demo.sh"'),
    # The program to which the script hands its arguments, with every part at a tiny size.
    "benchmarks/run.sh": ("tests/end_to_end/benchmarks/CMakeLists.txt", "main.py --quick"),
    "pip install .": ("tests/python/test_install.py", 'install_and_run(".",'),
}


def commands_of(code):
    lines = code.replace("\\\n", "").splitlines()
    return [" ".join(line.partition("#")[0].split()) for line in lines]


def check_covered_elsewhere(command):
    file, words = ELSEWHERE[command]
    assert words in (ROOT / file).read_text()
    assert command.startswith("pip ") or os.access(ROOT / command, os.X_OK)


def pack_the_build_as_a_wheel():
    """Leaves in dist/ a wheel of the build's package, where tools/build-wheel.sh leaves its own."""
    package, name = Path(rankmeter.__file__).parent, f"rankmeter-{rankmeter.__version__}"
    metadata = {
        "METADATA": f"Metadata-Version: 2.1\nName: rankmeter\nVersion: {rankmeter.__version__}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n",
        "RECORD": "",
    }
    os.mkdir("dist")
    with zipfile.ZipFile(f"dist/{name}-py3-none-any.whl", "w") as wheel:
        for folder, _, files in os.walk(package, followlinks=True):
            for file in (Path(folder, one) for one in files if not one.endswith(".pyc")):
                wheel.write(file, file.relative_to(package.parent))
        for file, text in metadata.items():
            wheel.writestr(f"{name}.dist-info/{file}", text)


def check_the_wheels_route(code):
    build, install = commands_of(code)
    check_covered_elsewhere(build)
    pack_the_build_as_a_wheel()
    site = Path("site").resolve()
    quick = {"PIP_DISABLE_PIP_VERSION_CHECK": 1, "PIP_COMPILE": "false"}
    run("bash", "-ec", install, PIP_TARGET=site, PYTHONPATH="", **quick)
    where = "import rankmeter; print(rankmeter._core.__file__)"
    assert run(sys.executable, "-c", where, PYTHONPATH=site).startswith(f"{site}/")


@runs("README.md", code="build-wheel.sh")
def test_the_readmes_pip_finds_the_wheel(code):
    check_the_wheels_route(code)


@runs("docs/tutorial.md", code="build-wheel.sh")
def test_the_tutorials_pip_finds_the_wheel(code):
    check_the_wheels_route(code)


@runs(GUIDE, code="build-wheel.sh")
def test_the_guides_pip_finds_the_wheel(code):
    check_the_wheels_route(code)


@runs("README.md", code="launch/demo.sh")
def test_the_two_commands_are_run_elsewhere(code):
    for command in commands_of(code):
        check_covered_elsewhere(command)


@runs("docs/performance.md", code="benchmarks/run.sh")
def test_the_benchmarks_are_run_elsewhere_and_know_these_arguments(code):
    usage = run(sys.executable, ROOT / "benchmarks/main.py", "--help")
    for script, *arguments in map(str.split, commands_of(code)):
        check_covered_elsewhere(script)
        known = re.findall(r"[\w-]+", usage)
        assert [word for word in arguments if word not in known and "." not in word] == []


@runs(GUIDE, code="micromamba create")
def test_the_toolchain_is_the_one_with_which_ci_builds_the_wheel(code):
    create, install = commands_of(code)
    packages = (ROOT / "python/toolchain/packages.txt").read_text().splitlines()
    start = "micromamba create -y -p ~/.cache/rankmeter/toolchain -c conda-forge"
    assert create == " ".join([start, *(one for one in packages if not one.startswith("#"))])
    check_covered_elsewhere(install)


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder).resolve()


def settings_of_this_build(home):
    """With them, and a checkout in `home`, ccache serves the library's compilations."""
    inherited = r"^(CMAKE_CXX_FLAGS_RELEASE|RANKMETER_WERROR|CMAKE_\w+_COMPILER_LAUNCHER):\w+=(.*)$"
    settings = re.findall(inherited, (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)
    file = home / "settings.cmake"
    file.write_text("".join(f'set({name} "{value}" CACHE STRING "")\n' for name, value in settings))
    return {"CMAKE_TOOLCHAIN_FILE": file, "CMAKE_GENERATOR": "Ninja", "CCACHE_BASEDIR": home}


def check_trainer(program):
    with tempfile.TemporaryDirectory() as folder:
        run(MPIRUN, program.resolve(), cwd=folder)
        assert readers.scalars(Path(folder, "run"))["rank"] == [(1, 1.5)]


@runs(GUIDE, install="cmake --install", project="find_package", makefile="pkg-config")
def test_the_library_installs_and_links_with_cmake_and_with_one_line(
    install, project, makefile, home
):
    for folder in "cmake", "include", "kernels", "src":
        shutil.copytree(ROOT / folder, home / folder)
    shutil.copy(ROOT / "CMakeLists.txt", home)
    run("bash", "-ec", install, cwd=home, HOME=home, **settings_of_this_build(home))
    shutil.copy(ROOT / "tests/end_to_end/install/project/job.cpp", "train.cpp")

    start = "cmake_minimum_required(VERSION 3.25)\nproject(trainer CXX)\n"
    Path("CMakeLists.txt").write_text(f"{start}add_executable(trainer train.cpp)\n{project}")
    run("cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={home}/opt/rankmeter")
    run("cmake", "--build", "build")
    check_trainer(Path("build/trainer"))

    (libraries,) = home.glob("opt/rankmeter/lib*")
    run("bash", "-ec", makefile.replace("/lib/", f"/{libraries.name}/"), HOME=home)
    check_trainer(Path("train"))
