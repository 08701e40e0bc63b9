"""The real `gofer` command, as a process with a folder and a data folder of its own."""

import os
import subprocess
import sys

import pytest

_NOT_INHERITED = ("GOFER_MODEL", "GOFER_STORE", "GOFER_TOKEN", "NO_COLOR", "FORCE_COLOR")


class Command:
    """Call it to run `gofer` to its end. `env` and `folder` apply to every later process."""

    def __init__(self, root):
        self.folder = root / "work"
        self.folder.mkdir()
        self.env = {
            name: value
            for name, value in os.environ.items()
            if name not in _NOT_INHERITED and not name.endswith(("_API_KEY", "_BASE_URL"))
        }
        self.env["XDG_DATA_HOME"] = self.env["WIN_PD_OVERRIDE_LOCAL_APPDATA"] = str(root / "data")
        if os.name == "nt":  # where a pipe would get the system's code page
            self.env["PYTHONIOENCODING"] = "utf-8"
        self._started = []

    def __call__(self, *words, input="", timeout=120, **options):
        process = self.start(*words, stdin=subprocess.PIPE, **options)
        stdout, stderr = process.communicate(input, timeout)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def start(self, *words, env=None, **options):
        """Start `gofer` and return its `Popen`. It is killed when the test ends."""
        usual = {
            "cwd": self.folder,
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "encoding": "utf-8",
        }
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "gofer", *map(str, words)],
            env=self.env | (env or {}),
            **usual | options,
        )
        self._started.append(process)
        return process

    def write(self, name, text):
        """Save a file in the command's folder, and return its path."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def close(self):
        for process in self._started:
            with process:
                process.kill()


@pytest.fixture
def command(tmp_path):
    command = Command(tmp_path)
    yield command
    command.close()
