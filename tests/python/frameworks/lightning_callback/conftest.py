import pytest


def pytest_collection_modifyitems(items):
    for item in items:  # Lightning has much advice for a job this small. Our own warnings fail.
        item.add_marker(pytest.mark.filterwarnings("error:rankmeter"), append=False)
        item.add_marker(pytest.mark.filterwarnings("ignore"), append=False)


@pytest.fixture(autouse=True)
def work_in_the_tests_folder(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))
