"""The installer and the scripts that use it, against stand-ins for the tools that they call."""

import shutil

import pytest
from launching import ROOT, run


def install(system, packages, is_debian="true", **options):
    return system.bash(f"is_debian_12() {{ {is_debian}; }}; install_packages {packages}", **options)


@pytest.mark.parametrize(("user", "sudo_calls"), [(0, 0), (1000, 3)])
def test_only_what_is_missing_is_announced_and_installed(debian, user, sudo_calls):
    debian.add("id", f"echo {user}")
    assert "Installing with apt-get: one two\n" in install(debian, "one here two")
    update, installation = debian.calls("apt-get")
    assert update.endswith(" update")
    assert installation.endswith(" install -y --no-install-recommends one two")
    assert len(debian.calls("sudo")) == sudo_calls


def test_a_user_whose_sudo_wants_a_password_is_asked_for_it(debian):
    debian.add("id", "[[ $1 == -u ]] && echo 1000 || echo users sudo")
    debian.add("sudo", '[[ $1 == -v ]] || { [[ $1 != -n ]] && exec "$@"; }')
    assert "Installing with apt-get: one\n" in install(debian, "one")


@pytest.mark.parametrize("is_debian", ["true", "false"])
def test_with_nothing_missing_nothing_is_said_or_done(debian, is_debian):
    assert install(debian, "here", is_debian) == ""
    assert not debian.calls("apt-get")


def test_a_failed_installation_ends_the_script(debian):
    debian.add("apt-get", "exit 100")
    install(debian, "one", succeeds=False)


def test_a_system_that_may_not_use_conda_gets_a_list(debian):
    output = install(debian, "one here", is_debian="false", RANKMETER_CONDA=0)
    assert output.endswith("You need the equivalents of Debian 12's one\n")
    assert not debian.calls("apt-get") + debian.calls("micromamba")


@pytest.mark.parametrize(("gpus", "cuda"), [("exit 9", "OFF"), ("echo GPU 0: H100", "ON")])
def test_the_demo_builds_cuda_only_for_a_gpu_and_ends_with_tensorboard(
    debian, tmp_path, gpus, cuda
):
    for tool in ("cmake", "mpiexec", "nvcc"):
        debian.add(tool)
    debian.add("nvidia-smi", gpus)
    (tmp_path / "include").mkdir()
    (tmp_path / "include/nccl.h").touch()
    dir = tmp_path / "a run"
    dir.mkdir()
    demo = [ROOT / "launch/demo.sh", "--nan-at", "7:1", "--dir", dir]
    output = run(*demo, PATH=debian.path, CUDACXX="nvcc")
    assert f"-DRANKMETER_CUDA={cuda}" in debian.calls("cmake")[0]
    [call] = debian.calls("mpiexec")
    assert " -n 4 " in call
    assert call.endswith(f"/demo --dir {dir} --nan-at 7:1")
    assert "tensorboard --logdir " in output
    assert "/a\\ run\n" in output


def ci(tmp_path, tests, succeeds):
    """Runs .ci/run, with the real CTest, in a project that has these {name: shell command}."""
    shutil.copytree(ROOT / ".ci", tmp_path / ".ci")
    build = tmp_path / "build/test"
    build.mkdir(parents=True)
    entries = (f'add_test({name} sh -c "{command}")\n' for name, command in tests.items())
    (build / "CTestTestfile.cmake").write_text("".join(entries))
    scripts = {
        "tests/run.sh": '[ "$1" = --sanitize ] || ctest --test-dir build/test -V "$@"',
        "tools/check-wheel.sh": "",
        "tools/lint.sh": "echo linted",
    }
    for name, body in scripts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    return run(tmp_path / ".ci/run", succeeds=succeeds)


FLAKY = "echo try >>tries; test -f tried || { touch tried; echo first failure; exit 1; }"


def test_ci_passes_when_every_stage_does(tmp_path):
    output = ci(tmp_path, {"good": "true"}, succeeds=True)
    assert "linted" in output
    assert "Failed:" not in output


def test_ci_fails_for_a_test_that_would_pass_a_second_time_and_still_lints(tmp_path):
    output = ci(tmp_path, {"good": "true", "flaky": FLAKY}, succeeds=False)
    assert "first failure" in output
    assert (tmp_path / "build/test/tries").read_text() == "try\n"
    assert "linted" in output
    assert output.endswith("Failed: tests\n")


@pytest.mark.parametrize("folder", [".", "..", "tests/support", "include", "src/window/nope", ""])
def test_a_folder_without_tests_of_its_own_is_refused_before_anything_is_built(folder):
    output = run("tests/run.sh", "--folder", folder, cwd=ROOT, succeeds=False)
    assert output.startswith("rankmeter: --folder takes a folder of src/ or tests/")


def test_the_lint_names_a_path_that_is_not_there():
    output = run("tools/lint.sh", "src/nope", "--quick", cwd=ROOT, succeeds=False)
    assert output.startswith("rankmeter: src/nope is no file or folder")
