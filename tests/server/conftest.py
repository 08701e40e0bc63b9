import pytest
from support.chat_server import ChatServer
from support.command import Command
from support.served import SHOP, STUDIO, Served


@pytest.fixture(scope="session")
def provider():
    server = ChatServer()
    yield server
    server.close()


@pytest.fixture
def script(provider, monkeypatch):
    """Call it with what the served agents' model is to reply. It returns the model's requests."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def script(*replies, repeat=False):
        provider.replies, provider.repeat, provider.requests = list(replies), repeat, []
        return provider.requests

    return script


@pytest.fixture(scope="session")
def shop(provider, tmp_path_factory):
    """One server for all the tests that do not stop it."""
    command = Command(tmp_path_factory.mktemp("shop"))
    command.env |= {**provider.env, "no_proxy": "127.0.0.1"}
    yield Served(command, "serve", f"{SHOP}:shop")
    command.close()


@pytest.fixture(scope="session")
def studio(provider, tmp_path_factory):
    """A server whose tools wait."""
    command = Command(tmp_path_factory.mktemp("studio"))
    command.env |= {**provider.env, "no_proxy": "127.0.0.1"}
    yield Served(command, "serve", STUDIO)
    command.close()


@pytest.fixture
def serve(command, provider):
    """Starts servers of the test's own, which share a data folder."""
    command.env |= {**provider.env, "no_proxy": "127.0.0.1"}
    return lambda *words, agent="shop", **options: Served(
        command, "serve", f"{SHOP}:{agent}", *words, **options
    )
