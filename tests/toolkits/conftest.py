import pytest
from support.programs import lacking

from gofer import GoferError, ShellTool


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A working folder inside a home that holds a secret."""
    home = tmp_path / "home"
    (home / "work").mkdir(parents=True)
    (home / "secret").write_text("hunter2")
    monkeypatch.setenv("HOME", str(home))
    return home / "work"


@pytest.fixture(params=["bubblewrap", "landlock"])
def shell(request, folder):
    try:
        ShellTool(folder, sandbox=request.param)
    except GoferError as error:
        lacking(str(error))
    return lambda **options: ShellTool(folder, sandbox=request.param, **options)
