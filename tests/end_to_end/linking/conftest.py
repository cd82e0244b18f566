import os
import shlex
from pathlib import Path

import pytest
from launching import run


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installation of the build, which has been moved."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", os.environ["RANKMETER_BUILD"], "--prefix", folder / "first")
    return (folder / "first").rename(folder / "prefix")


@pytest.fixture(scope="session")
def libdir(prefix):
    (library,) = prefix.glob("**/librankmeter.so")
    return library.parent


@pytest.fixture(scope="session")
def flags(libdir):
    """What pkg-config says for a package."""

    def of(package):
        path = Path(libdir, "pkgconfig")
        return shlex.split(run("pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=path))

    return of
