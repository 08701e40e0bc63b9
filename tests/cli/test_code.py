"""An agent works on a project's code, from the command and in the sandbox."""

import json
import socket
import subprocess
import sys
from importlib.util import find_spec

import pytest
from support.chat_server import call
from support.programs import lacking, posix_only, program

from gofer import ShellTool

pytestmark = posix_only("Windows has no sandbox")


@pytest.fixture(autouse=True)
def sandbox():
    if ShellTool().sandbox != "bubblewrap":
        lacking("bubblewrap does not work here")


def results(server):
    return [m["content"] for m in server.requests[-1]["messages"] if m["role"] == "tool"]


def test_an_agent_fixes_a_planted_bug_and_runs_the_tests(command, model):
    source = command.write("shop/prices.py", "def total(prices):\n    return sum(prices[1:])\n")
    command.write(
        "test_prices.py",
        "from shop.prices import total\n\ndef test_total():\n    assert total([2, 3]) == 5\n",
    )
    command.write(".env", "TOTAL_KEY=hunter2")
    subprocess.run([program("git"), "init", "-q", command.folder], check=True)
    venv = command.folder / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    packages = next(venv.glob("lib/*/site-packages"))
    # Installing pytest would need the network, so it is copied in.
    for name in "pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py":
        spec = find_spec(name)
        [place] = spec.submodule_search_locations or [spec.origin]
        subprocess.run(["cp", "-r", place, packages], check=True)
    server = model(
        call("terminal", commands="python -m pytest -q"),
        call("search_files", text="^(def )?total", regex=True),
        call("view_file", path="shop/prices.py", line=2, end_line=2),
        call("edit_file", path="shop/prices.py", old="prices[1:]", new="prices"),
        call("terminal", commands="python -m pytest -q"),
        "Fixed.",
    )
    done = command("run", "Fix the failing test.", "--tools", "files,shell")
    assert (done.returncode, done.stdout) == (0, "Fixed.\n"), done.stderr
    before, found, viewed, _, after = results(server)
    assert "assert 3 == 5" in before and "1 failed" in before
    assert found == "shop/prices.py:1: def total(prices):"
    assert viewed == "2\t    return sum(prices[1:])"
    assert "1 passed" in after and after.endswith("[Exit status 0.]")
    assert source.read_text() == "def total(prices):\n    return sum(prices)\n"


def test_flags_widen_the_sandbox_and_hold_when_a_run_is_resumed(command, model, effects, tmp_path):
    (tmp_path / "data.txt").write_text("outside\n")
    (tmp_path / "out").mkdir()
    command.write(".env", "allowed\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"echo > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        script = f"set -e; cat ../data.txt .env | tee ../out/copy; {connect}"
        server = model(call("pay", amount=1), call("terminal", commands=script), "Done.")
        flags = "--readable ../data.txt --writable ../out --allow .env --network"
        paused = command("run", "Go.", "--tools", "shell,office.py", "--json", *flags.split())
        command("runs", "approve", json.loads(paused.stdout)["run_id"])
    assert results(server)[-1] == "outside\nallowed\n[Exit status 0.]"
    assert (tmp_path / "out/copy").exists()
