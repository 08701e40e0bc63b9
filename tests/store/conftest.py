import pytest

from gofer import open_store


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """The place for a new store, on each database in turn."""
    if request.param == "sqlite":
        return str(tmp_path / "runs.db")
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def store(location):
    store = open_store(location)
    yield store
    store.close()
