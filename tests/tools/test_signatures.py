import dataclasses
import functools
import inspect
from datetime import date, datetime, time
from decimal import Decimal
from typing import TYPE_CHECKING, NotRequired, TypedDict, Unpack

import pytest
from pydantic import BaseModel

from gofer import Agent, GoferError, ScriptedModel, Tool, tool
from gofer.core.errors import ArgumentError
from gofer.core.messages import RawCall
from gofer.core.requests import Request
from gofer.models.model import Reply
from gofer.models.parse_reply import read_reply
from gofer.tools.arguments import read_arguments

if TYPE_CHECKING:
    from fractions import Fraction

    from not_installed import Receipt


def told(made, /, **args):
    """What the model reads after one call."""
    model = ScriptedModel([ScriptedModel.call(made.name, **args), "Done."])
    Agent(model, [made]).run("Go.")
    return model.requests[-1].messages[-1].content


def taking(hint):
    def take(value: hint):
        """Take a value."""
        return repr(value)

    return tool(take)


def test_a_tool_is_still_its_function():
    @tool(idempotent=True)
    def add(a: int, b: int = 1) -> int:
        """Add."""
        return a + b

    assert (add(2), add(2, b=3), add.__name__, add.__doc__) == (3, 5, "add", "Add.")
    assert str(inspect.signature(add)) == "(a: int, b: int = 1) -> int"
    assert tool(needs_approval=True)(add).args == add.args


def test_an_unknown_option_is_ignored_unless_it_may_be_one_of_ours():
    with pytest.warns(UserWarning, match="no option 'verbose'"):
        Tool("shout", str.upper, verbose=True)
    for name in ("needs_aproval", "requires_approval", "returnDirect", "time_out"):
        with pytest.raises(GoferError, match=name):
            Tool("shout", str.upper, **{name: True})


def test_a_method_binds_to_each_instance():
    @dataclasses.dataclass
    class Till:
        rate: int

        @tool
        def convert(self, amount: int) -> int:
            """Convert."""
            return amount * self.rate

        @tool
        async def rate_now(self) -> int:
            """Give the rate."""
            return self.rate

    assert [told(Till(rate).convert, amount=5) for rate in (2, 3)] == ["10", "15"]
    assert (told(Till(4).rate_now), Till(2).convert(1), Till.convert(Till(3), 1)) == ("4", 2, 3)
    with pytest.raises(GoferError, match="is a method"):
        Agent(ScriptedModel([]), [Till.convert])


def test_a_callable_object_is_described_by_its_call_and_not_its_fields():
    @dataclasses.dataclass
    class Platform:
        key: str = "s3cret"

        async def __call__(self, train: int) -> int:
            """Give a train's platform."""
            return 4

    made = tool(Platform())
    assert (made.name, made.description) == ("Platform", "Give a train's platform.")
    assert made.coroutine and told(made, train=1) == "4"


def test_quoted_annotations_may_be_local_or_only_for_type_checkers():
    class Seat(BaseModel):
        row: int

    @tool
    def fare(seat: "Seat", share: "Fraction | None") -> "Receipt":
        """Give the fare."""
        return str(seat.row * share)

    def refund(receipt: "Receipt"):
        """Refund."""

    assert told(fare, seat={"row": 3}, share="1/2") == "3/2"
    with pytest.raises(GoferError, match="Receipt"):
        tool(refund)


class Node(TypedDict):
    day: date
    children: NotRequired[list["Node"]]


@dataclasses.dataclass
class Tree:
    root: Node | None


def test_a_typed_dict_from_typing_may_be_nested_and_recursive():
    leaf = {"day": "2031-01-02"}
    assert told(taking(Tree), value={"root": {**leaf, "children": [leaf]}}).count("date(2031") == 2
    assert "value.0.day: Field required" in told(taking(list[Node]), value=[{}])


def test_open_ended_parameters_get_their_values():
    def find(kind: str, key: str = "", **filters: int):
        """Find."""
        return [key, filters]

    def plant(**node: Unpack[Node]):
        """Plant."""
        return node["day"].year

    def total(unit: str, *numbers: int):
        """Add up."""
        return f"{sum(numbers)} {unit}"

    bound = tool(functools.partial(find, key="ours"))
    assert told(bound, kind="hat", size="7") == '["ours", {"size": 7}]'
    assert "key cannot be set" in told(bound, kind="hat", key=1)
    assert told(tool(lambda **given: given, description="Echo."), a="b") == '{"a": "b"}'
    assert told(tool(plant), day="2031-01-02") == "2031"
    assert (told(tool(total), unit="kg", numbers=[1, 2]), told(tool(total), unit="g")) == (
        "3 kg",
        "0 g",
    )


def test_a_strict_model_takes_what_json_can_give_and_no_more():
    class Stay(BaseModel, strict=True):
        day: date
        beds: tuple[int, int]

    assert "beds=(1, 2)" in told(taking(Stay), value={"day": "2031-01-02", "beds": [1, 2]})
    assert "Invalid" in told(taking(Stay), value={"day": "2031-01-02", "beds": [1.0, 2]})


@pytest.mark.parametrize(
    ("hint", "value", "expected"),
    [
        (datetime, "20240102", datetime(2024, 1, 2)),
        (list[date | None], [20240102, None], [date(2024, 1, 2), None]),
        (Tree, {"root": {"day": "20240102"}}, Tree({"day": date(2024, 1, 2)})),
        (datetime | int, "20240102", datetime(2024, 1, 2)),
        (Decimal, 19.99, Decimal("19.99")),
        (str, "NaN", "NaN"),
        (str | date, "20240102", "20240102"),
        (int | date, 20240102, 20240102),
        (bool | int, True, True),
    ],
)
def test_a_value_arrives_as_it_was_meant(hint, value, expected):
    assert told(taking(hint), value=value) == repr(expected)


@pytest.mark.parametrize(
    ("hint", "value", "advice"),
    [
        (datetime, "2024", "YYYY-MM-DD"),
        (datetime, "202401021530", "YYYY-MM-DD"),
        (date, 0, "YYYY-MM-DD"),
        (time, 930, "hh:mm"),
        (float, "NaN", "finite"),
        (float | None, "1e999", "finite"),
        (dict[str, float], {"a": "-inf"}, "value.a: Input should be a finite"),
        (list[float], '["nan"]', "finite"),
        (float, float("nan"), "finite"),
        (tuple[str, int], ["a", True], "a number"),
        (Decimal, 0.12345678901234568, "as a string"),
        (int, 1e17, "as a string"),
    ],
)
def test_a_value_that_would_be_misread_is_asked_for_again(hint, value, advice):
    with pytest.raises(ArgumentError, match=advice):
        read_arguments(taking(hint), {"value": value})


@pytest.mark.parametrize("kind", [Decimal, float])
@pytest.mark.parametrize("digits", ["0.123456789012345678", "1.000000000000000001"])
def test_a_long_number_keeps_the_digits_that_its_type_can_hold(kind, digits):
    made, written = taking(list[kind]), f'{{"value": [{digits}]}}'
    reply = read_reply(Reply(calls=[RawCall("take", written)]), Request(tools=(made.spec,)))
    for given in (written, reply.tool_calls[0]["args"]):
        assert read_arguments(made, given)[1] == {"value": [kind(digits)]}


def test_a_schema_keeps_only_what_informs():
    served = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "additionalProperties": False,
        "required": [],
        "properties": {
            "title": {"title": "Title", "type": "string", "default": {"title": "kept"}},
            "q": {"title": "Words to find", "description": ""},
            "page_size": {"type": "integer", "description": "Page size.", "maximum": 2**53 - 1},
            "to": {"type": "string", "format": "email", "pattern": "^.+@.+$"},
            "zone": {"anyOf": [{"$ref": "#/$defs/Zone"}, {"type": "null"}], "default": None},
            "limit": {"anyOf": [{"type": "number"}, {"type": "null"}], "default": float("inf")},
        },
        "$defs": {"Zone": {"$ref": "#/$defs/Name"}, "Name": {"pattern": "^Z"}, "Zo": {}},
    }
    assert Tool("find", print, args_schema=served).spec.parameters == {
        "type": "object",
        "properties": {
            "title": {"type": "string", "default": {"title": "kept"}},
            "q": {"title": "Words to find"},
            "page_size": {"type": "integer"},
            "to": {"type": "string", "format": "email"},
            "zone": {"$ref": "#/$defs/Zone"},
            "limit": {"anyOf": [{"type": "number"}, {"type": "null"}]},
        },
        "$defs": {"Zone": {"$ref": "#/$defs/Name"}, "Name": {"pattern": "^Z"}},
    }
