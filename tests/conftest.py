SLOWEST_FILES = ("test_install.py", "test_environments.py")


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no worker is left running one alone at the end."""
    items.sort(key=lambda item: item.path.name not in SLOWEST_FILES)
