import pytest

from gofer import open_store


@pytest.fixture
def store(location):
    store = open_store(location)
    yield store
    store.close()
