import pytest


@pytest.fixture
def dir(tmp_path):
    return tmp_path / "run"
