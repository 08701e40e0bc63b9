import datetime
import subprocess
import sys
from typing import Literal

import pytest
from pydantic import BaseModel, Field
from support.running import last_text

from gofer import Agent, GoferError, ScriptedModel


class City(BaseModel):
    name: str
    people: int = Field(gt=0)


@pytest.mark.parametrize(
    ("output_type", "reply", "output"),
    [
        (City, 'Here:\n```json\n{"name": "北京", "people": 9}\n```', City(name="北京", people=9)),
        (list[int], "[1, 2]", [1, 2]),
        (int, "42", 42),
        (bool, "false", False),
        (Literal["yes", "no"], "yes", "yes"),
        (Literal["1", "2"], "1", "1"),
        (datetime.date, "2024-02-29", datetime.date(2024, 2, 29)),
        (City | None, "null", None),
    ],
)
def test_the_answer_has_the_type_asked_for(run, output_type, reply, output):
    assert run(Agent(ScriptedModel([reply]), output_type=output_type), "Go").output == output


def test_errors_go_back_and_the_type_survives_the_store(tmp_path):
    model = ScriptedModel(
        ["Paris!", '{"name": "Paris", "people": 0}', '{"name": "Paris", "people": 2}']
    )
    agent = Agent(model, output_type=City, store=tmp_path / "runs.db")
    result = agent.run("Go")
    assert '"people"' in model.requests[0].messages[0].content
    assert "people: Input should be greater than 0" in last_text(model.requests[2])
    assert result.output == agent.resume(result.run_id).output == City(name="Paris", people=2)


def test_a_type_that_cannot_be_described_is_refused():
    with pytest.raises(GoferError, match="cannot be an output_type"):
        Agent(ScriptedModel([]), output_type=subprocess.Popen)


def test_mypy_knows_the_outputs_type(tmp_path):
    (tmp_path / "program.py").write_text("""
from typing import assert_type
from gofer import Agent

assert_type(Agent("local").run("Hi").answer, str)
assert_type(Agent("local", output_type=list[int], max_cost=1).run("Hi").answer, list[int])
assert_type(Agent("local", output_type=list[int]).run("Hi").output, list[int] | None)
""")
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    checked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


def test_a_list_may_come_as_json_text():
    class Fleet(BaseModel):
        boats: list[str]

    model = ScriptedModel([r'{"boats": "[\"Tern\", \"Auk\"]"}'])
    assert Agent(model, output_type=Fleet).run("Which?").output == Fleet(boats=["Tern", "Auk"])
