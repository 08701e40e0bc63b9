import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from gofer import Agent, ScriptedModel, open_store

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Without bytecode, each process that a test starts would compile gofer and its libraries anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

pytest.register_assert_rewrite("support")
pytest_plugins = [
    f"support.{path.stem}" for path in Path(__file__).parent.glob("support/[a-z]*.py")
]


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path_factory):
    """Keep the developer's keys, settings and stored runs out of every test."""
    for name in list(os.environ):
        if name.startswith(("GOFER_", "OPENAI_", "GITHUB_")) or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    data = str(tmp_path_factory.mktemp("data"))
    for name in "XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA":
        monkeypatch.setenv(name, data)


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """The place for a new store, on each database in turn."""
    if request.param == "sqlite":
        return str(tmp_path / "runs.db")
    return request.getfixturevalue("postgres_url")


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def anywhere(request, tmp_path):
    """A new store of each kind in turn."""
    if request.param == "memory":
        return Agent(ScriptedModel([])).store
    sqlite = request.param == "sqlite"
    store = open_store(tmp_path / "runs.db" if sqlite else request.getfixturevalue("postgres_url"))
    request.addfinalizer(store.close)
    return store
