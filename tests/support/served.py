"""A real `gofer serve` or `gofer ui` process, and a client for it."""

import json
import socket
import time
from pathlib import Path
from urllib.parse import quote

import pytest

from support.ports import reserved_port

SHOP = Path(__file__).parents[1] / "server" / "shop.py"
STUDIO = f"{SHOP.with_name('studio.py')}:studio"


class Served:
    def __init__(self, command, *words, port=0, env=None):
        import httpx

        self.log = command.folder / f"log-{time.monotonic_ns()}"
        with self.log.open("w") as log:
            self.process = command.start(
                *words, "--port", port or reserved_port(), env=env, stderr=log
            )
        until(lambda: " at http" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        self.port = int(self.log.read_text().split(" at http")[1].split()[0].rpartition(":")[2])
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self.get, self.post = self.http.get, self.http.post
        assert self.get("/health").status_code == 200

    def openai(self, api_key="unused"):
        import openai

        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=api_key)

    def start(self, question="Go.", **more):
        response = self.post("/runs", json={"input": question, **more})
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def follow(self, run_id, after=None):
        """Yield `(id, event)` until the stream ends. A token's id is None."""
        headers = {} if after is None else {"Last-Event-ID": str(after)}
        with self.http.stream("GET", f"/runs/{quote(run_id, '')}/events", headers=headers) as lines:
            assert lines.status_code in (200, 204)
            position = None
            for line in lines.iter_lines():
                if line.startswith("id: "):
                    position = int(line[4:])
                elif line.startswith("data: "):
                    yield position, json.loads(line[6:])
                    position = None

    def settled(self, run_id):
        """Wait for a run to end or pause, and read it."""
        list(self.follow(run_id))
        return self.get(f"/runs/{quote(run_id, '')}").json()


class Gate:
    """A file that the shop's `wait` and `send` tools wait for."""

    def __init__(self, folder):
        self.file = str(folder / "gate")

    def calls(self):
        log = Path(f"{self.file}.calls")
        return len(log.read_text().split()) if log.exists() else 0

    def open(self):
        Path(self.file).touch()


def refuses(server):
    try:
        socket.create_connection(("127.0.0.1", server.port)).close()
    except ConnectionError:
        return True
    return False


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return value


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path)
    yield gate
    gate.open()
