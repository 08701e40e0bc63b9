import pytest

from gofer import Agent, PythonTool, ScriptedModel, ToolException


def test_an_agent_works_on_a_file_and_corrects_its_code(tmp_path):
    (tmp_path / "sales.csv").write_text("item,sold\n苹果,3\n梨,4\n")
    code = "import csv\nsum({}(row['sold']) for row in csv.DictReader(open('sales.csv')))"
    calls = [ScriptedModel.call("python", code=code.format(kind)) for kind in ("integer", "int")]
    result = Agent(ScriptedModel([*calls, "7"]), [PythonTool(tmp_path)]).run("How many sold?")
    error, total = (step.observation for step in result.steps)
    assert "line 2" in error
    assert "NameError" in error
    assert total == "7"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("print('a')", "a"),
        ("```python\nx = '二'; (x,\n 2)  # a pair\n```", "('二', 2)"),
        ("  x = 1\n  x + 1", "2"),
        ("import time, asyncio; time.sleep(0.01); asyncio.run(asyncio.sleep(0.01)); 3", "3"),
        ("[id for id, max in [(1, 2)]], max(3, 4)", "([1], 4)"),
        ("x = 1", "The code ran and printed nothing. Print what you want to see."),
        ("print('a' * 200_999)", "a" * 200_000 + "\n[Cut: 1,000 more characters. Print less.]"),
    ],
    ids=lambda text: text[:20],
)
def test_results(code, expected):
    assert PythonTool().invoke(code) == expected


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("while True: pass", "quicker"),
        ("import time; time.sleep(9)", "quicker"),
        ("a = [1]\nfor _ in range(60): a = [a, a]\na", "quicker|less data"),
        ("'a' * 10**10", "less data"),
        ("import subprocess", "standard library"),
        ("import socket", "standard library"),
        ("import os; os.environ", "not supported"),
        ("print('so far'); 1 / 0", "(?s)so far.*ZeroDivisionError"),
        ("x = (", "SyntaxError"),
    ],
)
def test_limits_and_errors(code, cause):
    with pytest.raises(ToolException, match=cause):
        PythonTool(timeout=1 if "quicker" in cause else 60).invoke(code)


@pytest.mark.parametrize(
    "code",
    ["open('../secret').read()", "open('{}').read()", "open('link').read()", "open('new', 'w')"],
)
def test_nothing_is_written_and_nothing_outside_is_read(tmp_path, code):
    (secret := tmp_path / "secret").write_text("hunter2")
    (folder := tmp_path / "data").mkdir()
    (folder / "link").symlink_to("../secret")
    for tool in PythonTool(folder), PythonTool():
        with pytest.raises(ToolException):
            tool.invoke(code.format(secret))
    assert [path.name for path in folder.iterdir()] == ["link"]


@pytest.mark.parametrize("name", [".env", "sub/../.env", "alias", "runs.db"])
def test_secrets_and_stores_in_the_folder_are_hidden(tmp_path, name):
    (tmp_path / "sub").mkdir()
    (tmp_path / ".env").write_text("KEY=hunter2")
    (tmp_path / "alias").symlink_to(".env")
    code = f"import pathlib; pathlib.Path({name!r}).read_bytes()"
    model = ScriptedModel([ScriptedModel.call("python", code=code), "Done."])
    result = Agent(model, [PythonTool(tmp_path)], store=tmp_path / "runs.db").run("Go.")
    assert "is hidden" in result.steps[0].observation
    assert PythonTool(tmp_path, allow=".env").invoke("open('.env').read()") == "KEY=hunter2"
