from python.versions import has


def pytest_collection_modifyitems(config, items):
    too_new = [i for i in items if not all(has(**mark.kwargs) for mark in i.iter_markers("needs"))]
    config.hook.pytest_deselected(items=too_new)
    items[:] = [item for item in items if item not in too_new]
