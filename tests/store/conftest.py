import pytest

from gofer import Agent, ScriptedModel, open_store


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


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def anywhere(request, tmp_path):
    if request.param == "memory":
        return Agent(ScriptedModel([])).store
    sqlite = request.param == "sqlite"
    store = open_store(tmp_path / "runs.db" if sqlite else request.getfixturevalue("postgres_url"))
    request.addfinalizer(store.close)
    return store
