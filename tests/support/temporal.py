"""A real Temporal development server, started once for the session."""

import os
import subprocess
import time

import pytest

from support.ports import reserved_port
from support.programs import program


@pytest.fixture(scope="session")
def temporal_address(tmp_path_factory):
    """Its `HOST:PORT`. It has the namespaces `default` and `other`."""
    temporal, log = program("temporal"), tmp_path_factory.mktemp("temporal") / "log"
    port = reserved_port()
    address = f"127.0.0.1:{port}"
    start = f"server start-dev --headless --ip 127.0.0.1 --port {port} --namespace other"
    for side in ("Read", "Write"):  # Temporal keeps to priorities only within a partition
        start += f" --dynamic-config-value matching.numTaskqueue{side}Partitions=1"
    probe = f"operator namespace describe --address {address} --namespace other"
    env = {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")}
    with log.open("w") as file:
        server = subprocess.Popen([temporal, *start.split()], stdout=file, stderr=file, env=env)
    try:
        deadline = time.monotonic() + 120
        while subprocess.run([temporal, *probe.split()], capture_output=True, env=env).returncode:
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.3)
        yield address
    finally:
        server.kill()
        server.wait()
