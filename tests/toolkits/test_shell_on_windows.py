"""The shell's parts for Windows. PowerShell does not start under Wine, so its scripts are tried on
PowerShell 7 for Linux, and the handling of processes under Wine with Python as the command."""

import asyncio
import os
import subprocess
import sys
import time
from contextlib import nullcontext, suppress

import psutil
import pytest
from support.programs import posix_only, program

from gofer import ShellTool
from gofer.toolkits.shell import environment, process


@posix_only("PowerShell does not start under Wine")
@pytest.mark.parametrize(
    ("script", "printed", "status"),
    [
        ("echo '你好 \"a b\"' # a remark", '你好 "a b"', 0),
        ("[pscustomobject]@{名字='螺栓'}\nsh -c 'exit 7'", "螺栓", 7),
        ("sh -c 'exit 7'; echo 好; exit 3", "好", 3),
        ("Get-Item 没有", "没有", 1),
        ("echo '没有", "terminator", 1),
    ],
    ids=["quotes", "table", "exit", "error", "syntax"],
)
def test_powershell_prints_chinese_and_gives_the_status(
    tmp_path, monkeypatch, script, printed, status
):
    shell = environment.Shell("PowerShell 7", program("pwsh"))
    monkeypatch.setattr(environment, "find_shell", lambda: shell)
    # .NET takes its default encoding from the locale, as it does from the code page on Windows.
    env = {"LC_ALL": "en_US.ISO-8859-1", "HOME": str(tmp_path), "POWERSHELL_TELEMETRY_OPTOUT": "1"}
    tool = ShellTool(tmp_path, sandbox="none", env=env)
    output = tool.invoke(script)
    assert "PowerShell" in tool.description
    assert printed in output
    assert output.endswith(f"[Exit status {status}.]")


@pytest.mark.parametrize(("last", "seconds", "status"), [("", 60, 0), ("child.wait()", 5, None)])
def test_a_selector_loop_runs_a_command_and_ends_its_processes(tmp_path, last, seconds, status):
    script = f"""import subprocess, sys
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])
print(child.pid, flush=True)
{last}"""
    launch = process.Launch([sys.executable, "-c", script], tmp_path, dict(os.environ))
    running = process.Process(nullcontext(launch), seconds)
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        runner.run(running.wait())
    printed = running.output.text()
    assert running.status == status
    check_it_ends(int(printed))


def test_a_command_ends_when_gofer_is_killed():
    script = """import os, pathlib, sys, time
from contextlib import nullcontext
from gofer.toolkits.shell.process import Launch, Process
code = "import os, time; print(os.getpid(), flush=True); time.sleep(300)"
launch = Launch([sys.executable, "-c", code], pathlib.Path.home(), dict(os.environ))
running = Process(nullcontext(launch), 300)
while not running.output.text():
    time.sleep(0.02)
print(running.output.text(), flush=True)
os._exit(9)"""
    died = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    check_it_ends(int(died.stdout))


def check_it_ends(pid):
    deadline = time.monotonic() + 20
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(pid)
        while child.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
            time.sleep(0.02)
        assert child.status() == psutil.STATUS_ZOMBIE


@pytest.mark.skipif(os.name != "nt", reason="needs Windows")
def test_windows_programs_find_their_folders_and_no_key(tmp_path, monkeypatch):
    monkeypatch.setenv("INNOCENT_NAME", "hunter2")
    env = environment.variables(tmp_path)
    assert {"USERPROFILE", "APPDATA", "SYSTEMROOT"} <= env.keys()
    assert "INNOCENT_NAME" not in env
    assert env["PATH"].startswith(str(tmp_path / "Scripts"))
    tool = ShellTool(tmp_path)
    assert "PowerShell" in tool.description
    assert (tool.sandbox, tool.needs_approval) == ("none", True)
