"""gofer installs from a wheel, and works outside the checkout with no extra."""

import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_a_wheel_with_no_extras_runs_and_says_how_to_get_one(tmp_path, chat_server, monkeypatch):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    def succeed(*command):
        done = run(*command)
        assert done.returncode == 0, done.stderr
        return done.stdout

    succeed(sys.executable, "-m", "venv", "venv")
    pip, gofer = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/gofer"
    succeed(pip, "wheel", "--no-deps", ROOT)
    [wheel] = tmp_path.glob("gofer-*.whl")
    succeed(pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", wheel)
    files = succeed(pip, "show", "--files", "gofer")
    assert all(name in files for name in ("py.typed", "__init__.pyi", "index.html"))
    succeed(tmp_path / "venv/bin/python", "-c", "from gofer import *")

    for name, value in chat_server("Hello.").env.items():
        monkeypatch.setenv(name, value)
    options = ["--model", "openai:m", "--tools", "calculator", "--verbose"]
    assert succeed(gofer, "run", "Hi", *options) == "Hello.\n"

    refused = run(gofer, "run", "Hi")
    assert "Traceback" not in refused.stderr
    [command] = [line for line in refused.stderr.splitlines() if "pip install" in line]
    assert "xllamacpp" in succeed(*shlex.split(command), "--dry-run")
