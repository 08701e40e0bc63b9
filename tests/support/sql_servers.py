"""A real MySQL server, and a real PgBouncer in front of PostgreSQL."""

import getpass
import os
import secrets
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.ports import reserved_port
from support.programs import program
from support.served import until


@contextmanager
def _listening(port, *command):
    def is_up():
        assert process.poll() is None, f"{command[0]} did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command) as process:
        try:
            until(is_up)
            yield
        finally:
            process.kill()


@pytest.fixture(scope="session")
def mysql_server(tmp_path_factory):
    """The URL of the server's root, with no database."""
    data, port = tmp_path_factory.mktemp("mysql") / "data", reserved_port()
    mysqld = [
        program("mysqld"),
        "--no-defaults",
        f"--datadir={data}",
        f"--user={getpass.getuser()}",
    ]
    mysqld += ["--innodb-flush-method=nosync", "--innodb-doublewrite=OFF", "--skip-log-bin"]
    subprocess.run([*mysqld, "--initialize-insecure"], check=True)
    where = ["--bind-address=127.0.0.1", f"--port={port}", "--socket=socket", "--mysqlx=OFF"]
    with _listening(port, *mysqld, *where):
        yield f"mysql+pymysql://root@127.0.0.1:{port}"


@pytest.fixture
def mysql_url(mysql_server):
    """The URL of an empty database."""
    import sqlalchemy

    name = f"test_{secrets.token_hex(6)}"
    with sqlalchemy.create_engine(mysql_server, poolclass=sqlalchemy.NullPool).connect() as root:
        root.exec_driver_sql(f"CREATE DATABASE {name}")
    return f"{mysql_server}/{name}"


@pytest.fixture
def pgbouncer_url(postgres_server, postgres_url):
    """The URL of an empty database, whose every transaction is on the same server connection."""
    port = reserved_port()
    # Not under pytest's folder, which only its owner may enter. PgBouncer refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="gofer-pgbouncer-") as folder:
        settings = Path(folder, "pgbouncer.ini")
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres_server.port} user=gofer "
            f"password={postgres_server.password}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        user = ["--user=nobody"] if os.geteuid() == 0 else []
        with _listening(port, program("pgbouncer"), *user, settings):
            yield postgres_url.replace(f":{postgres_server.port}/", f":{port}/")
