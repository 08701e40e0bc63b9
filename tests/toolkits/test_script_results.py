"""What a script gets from a tool: the same values, and all of them."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import count

import pytest
from pydantic import BaseModel, field_serializer
from support.running import results

from gofer import (
    Agent,
    FileToolkit,
    JsonSpec,
    JsonToolkit,
    PythonTool,
    ScriptedModel,
    SQLDatabase,
    SQLDatabaseToolkit,
    ToolException,
    tool,
)
from gofer.core.requests import LISTING_SEPARATOR

PRICE = Decimal("9.90")


class Bill(BaseModel):
    total: Decimal
    due: date
    card: str

    @field_serializer("card", when_used="json")
    def masked(self, card):
        return "****"


@dataclass
class Line:
    price: Decimal


@tool(needs_approval=True)
def confirm(amount: int = 0) -> Decimal:
    """Confirm."""
    return Decimal(amount)


def across_a_pause(code, tools, store, decide=lambda call: call.approve()):
    def agent(reply):
        return Agent(ScriptedModel([reply]), [PythonTool(tools=[*tools, confirm])], store=store)

    paused = agent(ScriptedModel.call("python", code=code)).run("Go.")
    return results(agent("Done.").resume(paused.run_id, decide(paused.pending[0])))[0]


SAME = [
    PRICE,
    date(2031, 1, 2),
    datetime(2031, 1, 2, 3, 4, 5, 6, UTC),
    time(3, 4),
    timedelta(days=-1, microseconds=5),
    b"\xff\x00",
    float("inf"),
    2**70,
    {7: 55, "7": True, None: 1.5, (1, "a"): [PRICE], date(2031, 1, 2): {}},
    {"$type": "Decimal", "$value": "1"},
]


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: SAME, SAME),
        (lambda: {"lines": map(Line, [PRICE])}, {"lines": [{"price": PRICE}]}),
        (lambda: Line(iter([PRICE])), {"price": [PRICE]}),
        (
            lambda: Bill(total=PRICE, due=date(2031, 1, 2), card="4111"),
            {"total": PRICE, "due": date(2031, 1, 2), "card": "****"},
        ),
    ],
    ids=["plain", "iterator", "iterator in an object", "model"],
)
def test_values_keep_their_types_also_after_a_resume(make, expected, tmp_path):
    get = tool("get", description="Get.")(make)
    code = "before = get(); confirm(); print(before); print(get())"
    assert across_a_pause(code, [get], tmp_path / "runs.db") == f"{expected}\n{expected}"


def test_a_signature_names_the_types_that_the_script_gets():
    def bills() -> dict[int, list[Bill]]:
        """Give the bills."""

    assert '-> dict[int, list[{"total": Decimal, "due": date, "card": str}]]:' in (
        PythonTool(tools=[bills]).description
    )


def test_a_result_that_a_person_gives_has_the_declared_type(tmp_path):
    told = across_a_pause("confirm() * 2", [], tmp_path / "runs.db", lambda call: call.use(PRICE))
    assert told == "19.80"


def test_an_edit_is_told_of_though_the_script_then_fails(tmp_path):
    def edit(call):
        return call.approve({"amount": 150})

    told = across_a_pause("confirm(600) / 0", [], tmp_path / "runs.db", edit)
    assert told.startswith('[A person changed the arguments of confirm from {"amount": 600} to {')


@pytest.fixture
def boats(tmp_path):
    with closing(sqlite3.connect(tmp_path / "boats.db")) as connection, connection:
        connection.execute("CREATE TABLE boat (id INT, log TEXT)")
        connection.executemany("INSERT INTO boat VALUES (?, ?)", enumerate(["x" * 500] * 400))
    return SQLDatabaseToolkit(SQLDatabase.from_uri(f"sqlite:///{tmp_path}/boats.db"))


def test_a_query_gives_all_its_rows_or_an_error(boats):
    python = PythonTool(tools=[boats])
    assert "def sql_db_query(query: str) -> list[dict]:" in python.description
    code = "rows = sql_db_query('SELECT *, -id AS id FROM boat'); len(rows), rows[-1]"
    assert python.invoke(code) == str((400, {"id": 399, "log": "x" * 500, "id_2": -399}))
    with pytest.raises(ToolException, match="over 100,000 rows"):
        python.invoke("sql_db_query('SELECT a.id FROM boat a, boat b')")


def test_a_model_that_a_scripts_tool_asks_still_gets_a_short_text(boats):
    def ask() -> str:
        """Ask."""
        query = ScriptedModel.call("sql_db_query", query="SELECT id FROM boat")
        return results(Agent(ScriptedModel([query, "Done."]), [boats]).run("Go."))[0]

    assert "[Cut: only the first 100" in PythonTool(tools=[ask]).invoke("ask()")


def test_other_toolkits_give_all_of_a_result(tmp_path):
    for number in range(300):
        (tmp_path / f"{number:050}").touch()
    document = JsonToolkit(JsonSpec({"ids": list(range(900)), "code": "007"}))
    python = PythonTool(tools=[FileToolkit(tmp_path), document])
    assert python.invoke("len(search_files().splitlines())") == "300"
    assert python.invoke("sum(json_spec_get_value('data[\"ids\"]'))") == "404550"
    assert python.invoke("json_spec_list_keys()") == "['ids', 'code']"


def test_an_endless_result_is_an_error():
    with pytest.raises(ToolException, match="over 1,000,000 items"):
        PythonTool(tools=[tool("get", description="Get.")(lambda: count())]).invoke("len(get())")


def test_a_script_views_all_of_a_file_or_gets_an_error(tmp_path):
    python = PythonTool(tools=[FileToolkit(tmp_path)])
    (tmp_path / "long").write_text(("x" * 99 + "\n") * 5_000)
    assert python.invoke("view_file('long').splitlines()[-1]") == "5000\t" + "x" * 99
    (tmp_path / "long").write_text(("x" * 99_999 + "\n") * 110)
    with pytest.raises(ToolException, match="Read it in parts"):
        python.invoke("len(view_file('long'))")
    assert python.invoke("view_file('long', 1, 3).count('x')") == str(3 * 99_999)


def test_a_script_gets_all_that_a_search_finds_as_a_regex_or_an_error(tmp_path, monkeypatch):
    python = PythonTool(tools=[FileToolkit(tmp_path)])
    for name in "abc":
        (tmp_path / name).write_text("order 12\n" * 1_000)
    assert python.invoke(r"search_files(r'order \d+').count('order 12')") == "3000"
    monkeypatch.setattr("gofer.toolkits.files.SEARCH_SECONDS", 0)
    with pytest.raises(ToolException, match="would be cut"):
        python.invoke("search_files('order')")


def test_a_spreadsheet_s_doubts_reach_the_model_whatever_a_script_prints(tmp_path):
    (tmp_path / "t.csv").write_text("day,n\n01/02/2024,1\n")
    python = PythonTool(tools=[SQLDatabaseToolkit(SQLDatabase.from_files(tmp_path / "t.csv"))])
    code = "sum(len(sql_db_query('SELECT day FROM t')) for _ in range(3))"
    model = ScriptedModel([ScriptedModel.call("python", code=code), "Done."])
    doubt, printed = Agent(model, [python]).run("Go.").steps[0].observation.splitlines()
    assert "day_first" in doubt and printed == "3"
    assert python.invoke("sql_db_query('SELECT n FROM t')") == "[{'n': 1}]"


def test_what_the_tools_list_comes_last_in_a_script_s_description(tmp_path):
    def described():
        return PythonTool(tools=[FileToolkit(tmp_path)]).description.partition(LISTING_SEPARATOR)

    fixed, _, _ = described()
    (tmp_path / "new.txt").touch()
    assert described() == (fixed, LISTING_SEPARATOR, "For list_files:\nnew.txt")
