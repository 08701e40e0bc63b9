import sqlite3
import subprocess
import sys

import pytest

from gofer import GoferError
from gofer.cli.builtin_tools import builtin_tools


@pytest.mark.parametrize(
    ("spec", "first"),
    [
        ("calculator", "calculator"),
        ("Shell", "terminal"),
        ("terminal:.", "terminal"),
        ("files", "list_files"),
        ("python", "python"),
        ("sql:sqlite:///a.db", "sql_db_query"),
        ("web", "search"),
        ("sql:a.db", "sql_db_query"),
        ("sql:~/a.db", "sql_db_query"),
        ("json:a.json", "json_spec_list_keys"),
    ],
)
def test_a_name_gives_its_tools(tmp_path, monkeypatch, spec, first):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    sqlite3.connect("a.db").close()
    (tmp_path / "a.json").write_text("{}")
    assert builtin_tools(spec)[0].name == first


@pytest.mark.parametrize(
    ("spec", "cause"),
    [("abacus", "There are: calculator"), ("sql", "as sql:FILE"), ("web:x", "as web")],
)
def test_a_wrong_name_is_explained(spec, cause):
    with pytest.raises(GoferError, match=cause):
        builtin_tools(spec)


def test_no_extra_is_loaded_before_it_is_asked_for():
    code = """import sys
from gofer.cli.builtin_tools import builtin_tools
for name in "calculator", "shell", "files":
    builtin_tools(name)
assert not {"sqlalchemy", "pydantic_monty", "mcp", "githubkit"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)
