"""What a command starts with: its shell, its variables and the project's virtual environment."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gofer.reading import UnreadableFile
from gofer.toolkits.opening import read

# Found once, so that a command cannot put its own in a folder that comes earlier on PATH.
BWRAP, GIT, NSENTER = map(shutil.which, ("bwrap", "git", "nsenter"))

# A list of what may pass, since a secret can have any name.
_PASSED_ON = """PATH LANG LC_ALL LC_CTYPE TZ USER HOME TMPDIR
GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL"""
_ON_WINDOWS = """SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT TEMP TMP USERNAME USERPROFILE
HOMEDRIVE HOMEPATH APPDATA LOCALAPPDATA PROGRAMDATA PROGRAMFILES PROGRAMFILES(X86) PROGRAMW6432
PROCESSOR_ARCHITECTURE NUMBER_OF_PROCESSORS"""

# The script comes in a variable, so that even its syntax errors are printed in UTF-8.
_POWERSHELL_START = (
    "$OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new($false); "
    "$ProgressPreference = 'SilentlyContinue'; $GoferStatus = 1; "
    "$PSDefaultParameterValues['Out-File:Encoding'] = 'utf8'; "
    ". ([scriptblock]::Create($env:GOFER_SCRIPT)) | Out-Default; exit $GoferStatus"
)
# By itself, PowerShell turns every program's failure into 1.
_POWERSHELL_END = "\n\n$GoferStatus = if ($?) {0} elseif ($LASTEXITCODE) {$LASTEXITCODE} else {1}"


class Shell(NamedTuple):
    name: str
    program: str

    def command(self, script: str, background: bool) -> tuple[list[str], dict[str, str]]:
        """Give the words that run a script, and the variables that they need."""
        if "PowerShell" not in self.name:
            # A model often adds `&` too, and the shell's end would be the end of that process.
            return [self.program, "-c", "trap wait EXIT; " * background + script], {}
        words = [self.program, "-NoProfile", "-NonInteractive", "-Command", _POWERSHELL_START]
        return words, {"GOFER_SCRIPT": script + _POWERSHELL_END, "PYTHONIOENCODING": "utf-8"}


def find_shell() -> Shell:
    if os.name != "nt":
        bash = shutil.which("bash", path=os.defpath)
        return Shell("Bash", bash) if bash else Shell("sh", "/bin/sh")
    # Not `shutil.which`, which would look in the working folder first.
    for folder in map(Path, os.get_exec_path()):
        if folder.is_absolute() and os.access(folder / "pwsh.exe", os.F_OK):
            return Shell("PowerShell 7", str(folder / "pwsh.exe"))
    program = Path(os.environ["SYSTEMROOT"], "System32/WindowsPowerShell/v1.0/powershell.exe")
    return Shell("Windows PowerShell 5.1 (no && or ||)", str(program))


def variables(venv: Path | None) -> dict[str, str]:
    names = f"{_PASSED_ON} {_ON_WINDOWS if os.name == 'nt' else ''}".split()
    env = {name: os.environ[name] for name in names if name in os.environ}
    if venv:
        scripts = str(venv / ("Scripts" if os.name == "nt" else "bin"))
        env["PATH"] = os.pathsep.join([scripts, *os.get_exec_path()])
        env["VIRTUAL_ENV" if (venv / "pyvenv.cfg").exists() else "CONDA_PREFIX"] = str(venv)
    return env


def find_venv(folder: Path) -> Path | None:
    """Find the folder's own virtual environment, or else the one that the user has activated."""
    for config in folder / ".venv/pyvenv.cfg", *sorted(folder.glob("*/pyvenv.cfg")):
        if os.access(config, os.R_OK):
            return config.parent.resolve()
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    return Path(active) if active else None


def needed_by(venv: Path) -> Iterator[Path]:
    """Yield what must be readable for a virtual environment to run.

    A command can rewrite the environment to point anywhere. So only the programs and libraries of a
    Python installation are ever given, and never a whole folder.
    """
    pythons = [venv / "bin/python"]
    with suppress(OSError, UnreadableFile, ValueError):
        if home := re.search(r"(?m)^home *= *(.+)", read(str(venv / "pyvenv.cfg")).decode()):
            pythons += Path(home[1].strip()).glob("python*")
    with suppress(OSError, RuntimeError):
        link, pythons = pythons[0], [*pythons, pythons[0].resolve(strict=True)]
        while link.is_symlink():
            pythons.append(link := link.parent / link.readlink())
    for python in dict.fromkeys(Path(os.path.normpath(path)) for path in pythons):
        if python.parent.name == "bin" and python.name.startswith("py") and python.is_file():
            parts = "bin", "lib", "lib64", "include", "ssl", "pyvenv.cfg"
            yield from filter(Path.exists, map(python.parent.parent.joinpath, parts))
