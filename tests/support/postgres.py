"""A real PostgreSQL server, started once for the session, and a fresh database for each test."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.ports import reserved_port
from support.programs import program


def _programs():
    """The folder of PostgreSQL's server programs. Debian keeps them off PATH."""
    if os.name == "nt":
        pytest.skip("the tests do not start PostgreSQL on Windows")
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = shutil.which("initdb") or (debian[-1] if debian else program("initdb"))
    return Path(initdb).resolve().parent


class PostgresServer:
    def __init__(self, folder):
        self.programs, self.data, self.log = _programs(), folder / "data", folder / "log"
        self.password = secrets.token_hex(12)
        # PostgreSQL refuses to run as root.
        user = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
        self.how = {"cwd": folder, **user}
        if user:
            shutil.chown(folder, "nobody")
        (folder / "password").write_text(self.password)
        (folder / "password").chmod(0o644)
        options = "-U gofer --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
        command = [self.programs / "initdb", "-D", self.data, *options.split()]
        made = subprocess.run(command, capture_output=True, text=True, **self.how)
        assert made.returncode == 0, made.stderr
        self.port = reserved_port()

    def url(self, database="postgres"):
        return f"postgresql://gofer:{self.password}@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    def start(self, durable=False):
        import psycopg

        options = f"-h 127.0.0.1 -p {self.port} -c unix_socket_directories= -c fsync={durable}"
        command = [self.programs / "postgres", "-D", self.data, *options.split()]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **self.how)
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                return self.execute("SELECT 1")
            except psycopg.OperationalError:
                time.sleep(0.05)
        raise RuntimeError(f"PostgreSQL did not start:\n{self.log.read_text()}")

    def stop(self):
        self.process.send_signal(signal.SIGINT)  # a fast shutdown, which waits for no client
        self.process.wait()

    def new_database(self):
        name = f"test_{secrets.token_hex(6)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)


@contextmanager
def running_postgres(durable=False):
    """Run a server. Unless it is `durable` it never waits for the disk, which tests do not need."""
    # Not under pytest's folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="gofer-postgres-") as folder:
        server = PostgresServer(Path(folder))
        try:
            server.start(durable)
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres_server():
    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    """The URL of an empty database."""
    url = postgres_server.new_database()
    yield url
    postgres_server.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")
