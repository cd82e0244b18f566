"""The route through conda-forge, and the data that it lacks. Nothing here reaches a network."""

import gzip
import os
import shutil
from pathlib import Path

import pytest
from launching import ROOT, run

DATA = Path(os.environ.get("FASHION_MNIST") or "/usr/share/datasets/fashion-mnist")
REFUSED = 'echo "may not run sudo" >&2; exit 1'


@pytest.mark.parametrize(
    ("is_debian", "user", "sudo", "variable"),
    [
        ("false", 0, "", ""),
        ("true", 1000, "exit 127", ""),
        ("true", 1000, REFUSED, ""),
        ("true", 0, "", "1"),
    ],
    ids=["another distribution", "no sudo", "sudo refuses", "asked for"],
)
def test_conda_forge_supplies_the_tools_once(debian, tmp_path, is_debian, user, sudo, variable):
    debian.add("id", f"echo {user}")
    debian.add("sudo", sudo)
    script = f"is_debian_12() {{ {is_debian}; }}; install_packages one; echo ${{PATH%%:*}} $venv"
    first, second = (debian.bash(script, RANKMETER_CONDA=variable) for _ in range(2))
    assert "Installing from conda-forge" in first
    assert second == f"{tmp_path}/rankmeter/conda/bin {tmp_path}/rankmeter/conda-venv\n"
    assert len(debian.calls("micromamba")) == 1
    assert not debian.calls("apt-get")
    assert set(debian.calls("sudo")) <= {"-n true"}, "nobody is asked for a password in vain"


def test_a_failed_environment_ends_the_script_and_is_made_again(debian):
    debian.add("micromamba", "exit 1")
    for _ in range(2):
        debian.bash("install_packages one; true", RANKMETER_CONDA=1, succeeds=False)
    assert len(debian.calls("micromamba")) == 2


def test_an_unknown_route_is_refused(debian):
    output = debian.bash("install_packages here", RANKMETER_CONDA="maybe", succeeds=False)
    assert "RANKMETER_CONDA is maybe, and takes 1 or 0" in output


def test_a_loaded_module_or_an_active_environment_does_not_reach_the_build(debian):
    names = "CXX CXXFLAGS CPATH MPI_HOME OPAL_PREFIX OMPI_MCA_pml CMAKE_PREFIX_PATH PYTHONPATH"
    theirs = dict.fromkeys([*names.split(), "CONDA_PREFIX", "LD_LIBRARY_PATH"], "/theirs")
    output = debian.bash("install_packages one; env", RANKMETER_CONDA=1, **theirs)
    assert [line for line in output.split() if "/theirs" in line] == ["LD_LIBRARY_PATH=/theirs"]


@pytest.mark.parametrize(
    ("prefix", "conda", "fresh"),
    [
        ("usr", "", False),
        ("usr", "1", True),
        ("rankmeter/conda", "", True),
        ("rankmeter/conda", "1", False),
        ("old/rankmeter/conda", "1", True),
    ],
)
def test_a_build_starts_afresh_if_another_route_configured_it(
    debian, tmp_path, prefix, conda, fresh
):
    debian.add("cmake")
    compiler = tmp_path / prefix / "bin/g++"
    compiler.parent.mkdir(parents=True)
    compiler.touch()
    (tmp_path / "CMakeCache.txt").write_text(f"CMAKE_CXX_COMPILER:FILEPATH={compiler}\n")
    debian.bash("configure_build . -DA=b", cwd=tmp_path, RANKMETER_CONDA=conda)
    assert debian.calls("cmake") == ["--fresh " * fresh + "-B . -DA=b"]


@pytest.mark.parametrize(
    ("status", "wheels"), [(0, ["nccl-2.28"]), (1, ["cuda-13.0", "nccl-2.28"])]
)
def test_the_machines_nvcc_is_used_only_if_it_works_with_the_compiler(debian, status, wheels):
    debian.add("nvcc", f"exit {status}")
    unpack = 'unpack_wheels() { echo "${1##*/}"; mkdir -p "$1/nvidia/cu13/lib"; }'
    script = f"install_packages one 2>/dev/null; {unpack}; install_cuda"
    assert debian.bash(script, RANKMETER_CONDA=1, CUDACXX="nvcc").split() == wheels


@pytest.mark.parametrize("data", [["--data", "mine"], ["--data=mine"]])
def test_the_demo_fetches_no_data_when_it_is_given_some(debian, tmp_path, data):
    for tool in ("cmake", "mpiexec", "nvidia-smi"):
        debian.add(tool)
    run(ROOT / "launch/demo.sh", "--dir", tmp_path, *data, PATH=debian.path, RANKMETER_CONDA=1)
    assert debian.calls("mpiexec")[0].endswith(" ".join(data))
    assert not debian.calls("apt-get") + debian.calls("curl")


def install_data(system, tmp_path, **options):
    """On a machine that lacks Debian's package."""
    (tmp_path / "rankmeter").mkdir(exist_ok=True)
    script = 'debian_data=/absent; install_data; echo "$FASHION_MNIST"'
    return system.bash(script, RANKMETER_CONDA=1, FASHION_MNIST="", **options)


def publish(system, tmp_path, change):
    """curl serves the data, with the test labels changed and compressed anew. apt has none."""
    served = shutil.copytree(DATA, tmp_path / "served")
    labels = served / "t10k-labels-idx1-ubyte.gz"
    labels.write_bytes(gzip.compress(change(gzip.decompress(labels.read_bytes())), 1))
    system.add("curl", f'url=${{*: -1}}; install -D "{served}/${{url##*/}}" "${{@: -2:1}}"')
    system.add("apt-get", "exit 100")


def test_the_data_comes_from_apt_with_its_licence_and_lists_of_our_own(debian, tmp_path):
    doc = "usr/share/doc/dataset-fashion-mnist"
    debian.add("dpkg-deb", f'cp -r "{DATA}" absent; mkdir -p {doc}; echo MIT >{doc}/copyright')
    folder = tmp_path / "rankmeter/fashion-mnist"
    assert install_data(debian, tmp_path).endswith(f"\n{folder}\n")
    assert (folder / "copyright").read_text() == "MIT\n"
    assert install_data(debian, tmp_path) == f"{folder}\n"
    update, download = debian.calls("apt-get")
    assert f"Dir::State::Lists={tmp_path}" in update
    assert download == update.removesuffix("update") + "download dataset-fashion-mnist"
    assert not debian.calls("curl")


def test_the_data_comes_from_its_publisher_however_it_is_compressed(debian, tmp_path):
    publish(debian, tmp_path, lambda labels: labels)
    folder = Path(install_data(debian, tmp_path).splitlines()[-1])
    assert len(list(folder.glob("*-ubyte.gz"))) == 4
    assert all("/zalandoresearch/fashion-mnist/" in call for call in debian.calls("curl"))


@pytest.mark.parametrize("fault", ["checksum", "That failed"])
def test_wrong_or_unreachable_data_leaves_nothing_and_names_the_option(debian, tmp_path, fault):
    debian.add("apt-get", "exit 100")
    if fault == "checksum":
        publish(debian, tmp_path, lambda labels: labels[:-1] + b"\xff")
    output = install_data(debian, tmp_path, succeeds=False)
    assert fault in output
    assert "--data" in output
    assert not list((tmp_path / "rankmeter").iterdir())
