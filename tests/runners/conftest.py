import os
import secrets
from pathlib import Path

import pytest
from runners import desks
from support.served import until

from gofer import Workers

CLERK = Path(__file__).with_name("clerk.py")


class Office:
    """The command's folder, with the clerk in it."""

    def __init__(self, command):
        self.command, self.folder = command, command.folder
        command.write("clerk.py", CLERK.read_text("utf-8"))

    def calls(self):
        log = self.folder / "calls"
        return log.read_text("utf-8").splitlines() if log.exists() else []

    def wait_for(self, call, times=1):
        until(lambda: self.calls().count(call) >= times)

    def open(self, gate):
        (self.folder / gate).touch()


class Fleet(Office):
    """Workers on a task queue and a database of their own."""

    def __init__(self, command, address, url):
        super().__init__(command)
        self.address, self.url, self.queue = address, url, secrets.token_hex(4)
        self.flags = ("--temporal", address, "--task-queue", self.queue)
        command.env["GOFER_STORE"] = url
        self.client = Workers(address, url, task_queue=self.queue)

    def hire(self, *words, env=None):
        log = self.folder / f"worker-{secrets.token_hex(4)}.log"
        with log.open("w") as file:
            words = ("worker", "clerk.py:agent", *self.flags, *words)
            worker = self.command.start(*words, env=env, stderr=file)
        worker.said = log.read_text
        until(lambda: "Working" in worker.said() or worker.poll() is not None)
        assert worker.poll() is None, worker.said()
        return worker

    def result(self, run_id):
        return self.client.result(run_id, timeout=90)


@pytest.fixture(autouse=True)
def no_temporal_settings(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "none.toml"))


@pytest.fixture
def office(command):
    return Office(command)


@pytest.fixture
def fleet(temporal_address, postgres_url, command):
    fleet = Fleet(command, temporal_address, postgres_url)
    yield fleet
    fleet.client.store.close()


_DESKS = {"agent": desks.Desk, "async": desks.AsyncDesk, "server": desks.ServerDesk}


@pytest.fixture(
    params=[
        *("agent-memory", "agent-sqlite", "agent-postgres", "async-sqlite"),
        *("server-memory", "server-sqlite", "server-postgres"),
        pytest.param("workers-postgres", marks=pytest.mark.temporal),
    ]
)
def desk(request, tmp_path):
    """Each runner, on each store that it can use."""
    runner, store = request.param.split("-")
    location = tmp_path / "runs.db" if store == "sqlite" else None
    if store == "postgres":
        location = request.getfixturevalue("postgres_url")
    if runner == "workers":
        desk = desks.WorkersDesk(location, request.getfixturevalue("temporal_address"))
    else:
        desk = _DESKS[runner](location)
    yield desk
    desk.close()
