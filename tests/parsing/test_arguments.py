from datetime import date
from typing import Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, ValidationError, computed_field

from gofer import Tool, tool
from gofer.core.errors import ArgumentError
from gofer.parsing.coerce import find_tool
from gofer.tools.arguments import read_arguments


class Guest(BaseModel):
    name: str
    age: int = 30


@tool
def book(day: date, guests: list[Guest], room: Literal["single", "double"] = "single"):
    """Book a room."""


@tool
def multiply(a: int, b: int):
    """Multiply."""


@tool
def clean(folder: str = ".", dry_run: bool = False):
    """Delete old files."""


SERVED = Tool(
    "served",
    dict,
    args_schema={
        "properties": {"id": {"type": "string"}, "size": {"type": ["integer", "null"]}},
        "required": ["id"],
    },
)


def refusal(a_tool, given):
    with pytest.raises(ArgumentError) as raised:
        read_arguments(a_tool, given)
    return raised.value


def test_arguments_come_back_as_json_and_as_the_tools_types():
    given = {"day": "2026-03-01", "guests": '[{"name": 7, "age": null}]', "room": "Double"}
    as_json, validated = read_arguments(book, given)
    assert as_json == {"day": "2026-03-01", "guests": [{"name": "7"}], "room": "double"}
    assert validated == {"day": date(2026, 3, 1), "guests": [Guest(name="7")], "room": "double"}


def test_a_refusal_names_each_field_and_what_it_wants():
    error = refusal(book, {"guests": [{"name": "李", "age": "老"}]})
    assert str(error) == (
        "Invalid arguments for book. day: Field required. guests.0.age: Input should be a valid "
        'integer, unable to parse string as an integer (got "老"). Call it again with a JSON '
        'object: {"day": string, "guests": array, "room": "single" or "double" (optional)}'
    )
    assert isinstance(error.__cause__, ValidationError)


def test_a_refusal_stays_short_however_much_is_wrong():
    assert len(str(refusal(book, {"day": "x" * 9999, "guests": [{}] * 999}))) < 1000


@pytest.mark.parametrize(
    "given",
    [
        "3, 4",
        "(3, 4)",
        "3, b=4",
        "a=3 b=4",
        "a: 3\nb: 4",
        "{'A': 3, 'B': 4}",
        '{"args": {"a": 3, "b": 4}}',
    ],
)
def test_several_arguments_from_text(given):
    assert read_arguments(multiply, given) == ({"a": 3, "b": 4},) * 2


@pytest.mark.parametrize("given", ["3", "3, 4, 5", "3, a=4", "3 times 4", {"a": True, "b": 4}])
def test_values_are_never_guessed(given):
    assert '{"a": integer, "b": integer}' in str(refusal(multiply, given))


def test_a_name_may_be_spelt_another_way():
    assert read_arguments(clean, {"dryRun": True})[1]["dry_run"] is True


class Card(BaseModel):
    model_config = ConfigDict(populate_by_name=True)
    last_four: str = Field(alias="digits")

    @computed_field
    def shown(self) -> str:
        return f"*{self.last_four}"


class Cheque(BaseModel):
    bank: str


class Notes(BaseModel, extra="allow"):
    title: str = ""


@tool
def pay(by: Card | Cheque, notes: Notes | None = None, tags: dict[str, str] | None = None):
    """Pay."""


def served(**schema):
    return Tool("served", dict, args_schema=schema)


ROWS = {"rows": {"type": "array", "items": {"$ref": "#/$defs/row"}}}
NESTED = served(properties=ROWS, **{"$defs": {"row": {"properties": {"id": {}}}}})


@pytest.mark.parametrize(
    ("a_tool", "given", "stray"),
    [
        (clean, {"simulate": True}, "simulate"),
        (clean, {"folder": "a", "dry_run": False, "keep": None}, "keep"),
        (clean, {"action": "preview", "args": {"folder": "a"}}, "action"),
        (clean, {"id": 7, "args": {"folder": "a"}}, "id"),
        (multiply, "a=3, b=4, c=5", "c"),
        (multiply, {"a": 3, "c": 4}, "c"),
        (book, {"day": "2026-03-01", "guests": [{"name": "李", "cot": 1}]}, "guests.0.cot"),
        (book, {"day": "2026-03-01", "guests": '[{"name": "李", "cot": 1}]'}, "guests.0.cot"),
        (pay, {"by": {"digits": "4111", "bank": "Co-op"}}, "by.Card.bank"),
        (Tool("echo", str), {"tool_input": "hi", "loud": True}, "loud"),
        (Tool("guest", dict, args_schema=Guest), {"name": "李", "age": 3, "cot": 1}, "cot"),
        (SERVED, {"id": "7", "size": 2, "force": True}, "force"),
        (served(properties={}), {"force": True}, "force"),
        (NESTED, {"rows": [{"id": 1}, {"id": 2, "force": True}]}, "rows.1.force"),
    ],
)
def test_an_argument_that_the_tool_lacks_is_refused(a_tool, given, stray):
    assert f" {stray}: No such argument" in str(refusal(a_tool, given))


@pytest.mark.parametrize(
    ("a_tool", "given"),
    [
        (pay, {"by": {"last_four": "4111", "shown": "*4111"}}),
        (pay, {"by": {"bank": "Co-op"}, "notes": {"any": 1}, "tags": {"any": "a"}}),
        (served(type="object"), {"any": 1}),
        (served(properties={"id": {}}, additionalProperties={}), {"any": 1}),
        (served(properties={"id": {}}, patternProperties={"^a": {}}), {"any": 1}),
        (served(properties={"id": {}}, allOf=[{"properties": {"any": {}}}]), {"any": 1}),
        (served(properties={"body": {"type": "object", "properties": {}}}), {"body": {"any": 1}}),
    ],
)
def test_names_that_a_schema_leaves_room_for_are_taken(a_tool, given):
    assert read_arguments(a_tool, given)[0] == given


def test_a_tool_without_arguments_refuses_an_input():
    assert "takes no input" in str(refusal(tool(lambda: None, description="Clear."), "only images"))


def test_a_whole_call_in_place_of_its_arguments_is_unwrapped():
    given = {"id": "c1", "type": "function", "name": "clean", "arguments": {"folder": "a"}}
    assert read_arguments(clean, given)[0] == {"folder": "a"}


@pytest.mark.parametrize("given", ["", "None", "N/A", "{}", "无"])
def test_no_input_leaves_the_defaults(given):
    assert read_arguments(clean, given)[0] == {}


def test_a_tool_that_parses_json_itself_gets_the_text():
    @tool
    def weather(request: str):
        """Takes JSON with a city."""

    for a_tool in (weather, Tool("weather", str, "Takes a city.")):
        assert [*read_arguments(a_tool, '{"city": "Oslo"}')[1].values()] == ['{"city": "Oslo"}']


def test_a_tool_of_one_nameless_string_takes_it_under_any_name():
    assert read_arguments(Tool("echo", str), {"__arg1": "hi"})[1] == {"tool_input": "hi"}


def test_a_bare_json_schema_gets_the_same_repairs():
    assert read_arguments(SERVED, {"id": 7, "size": "2"})[1] == {"id": "7", "size": 2}
    assert "id: Field required" in str(refusal(SERVED, {"size": 2}))


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("get-issue", "get-issue"),
        ("`Get_Issue`", None),  # two tools are spelt so
        ("functions.readFile:0", "read_file"),
        ("【查价格】", "查价格"),
        ("read_files", None),
        ("other.read_file", None),
        ("", None),
    ],
)
def test_a_name_means_one_tool_or_none(name, meant):
    assert find_tool(name, ["get-issue", "Get Issue", "read_file", "查价格"]) == meant
