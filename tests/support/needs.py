"""Marks each test by what it needs, so that `make test` can leave out those that take long.

A test's fixtures, parameters and place say what that is. If they do not, mark the test itself.
"""

import pytest

NEEDS = {
    "postgres": "a PostgreSQL server",
    "mysql": "a MySQL server",
    "temporal": "a Temporal server",
    "browser": "Chromium",
    "model": "a real model, which the first use downloads",
    "sandbox": "bubblewrap or Landlock",
    "powershell": "PowerShell",
    "node": "Node.js, with the chat clients that npm installs",
    "process": "Python or the gofer command, in processes of their own",
}
_BY_FIXTURE = {
    "postgres_server": "postgres",
    "mysql_server": "mysql",
    "temporal_address": "temporal",
    "browser": "browser",
    "small_gguf": "model",
    "checkpoint": "model",
    "node": "node",
    "command": "process",
    "shop": "process",
}
_BY_PLACE = {
    "tests/local/test_model.py": "model",
    "tests/models/test_llama_server.py": "model",
    "tests/toolkits/test_shell.py": "sandbox",
    "tests/cli/test_code.py": "sandbox",
    "tests/toolkits/test_shell_on_windows.py::test_powershell": "powershell",
    "tests/toolkits/test_mcp.py": "process",
    "tests/store/test_crashes.py": "process",
    "tests/classic/test_conformance.py": "process",
    "tests/test_benchmarks.py": "process",
    "tests/test_install.py": "process",
    "tests/toolkits/test_shell_on_windows.py": "process",
    "tests/runtime/test_typed_output.py::test_mypy": "process",
    "tests/server/test_support.py": "process",
}


def pytest_configure(config):
    for name, what in NEEDS.items():
        config.addinivalue_line("markers", f"{name}: needs {what}")
    config.addinivalue_line("markers", "slow: has one of the marks above, or takes seconds")


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(items):
    for item in items:
        needs = {need for name, need in _BY_FIXTURE.items() if name in item.fixturenames}
        needs |= {need for place, need in _BY_PLACE.items() if item.nodeid.startswith(place)}
        if hasattr(item, "callspec") and "postgres" in item.callspec.id.replace("_", "-").split(
            "-"
        ):
            needs.add("postgres")  # a fixture asks for the server only once it has this parameter
        for need in needs:
            item.add_marker(need)
        if any(map(item.get_closest_marker, NEEDS)):
            item.add_marker("slow")
