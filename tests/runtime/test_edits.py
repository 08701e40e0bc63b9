"""A decision takes effect as it was shown, and nothing rewrites an argument twice."""

from datetime import date
from decimal import Decimal
from itertools import count
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from gofer import Agent, ScriptedModel, Tool, ToolException, UsageError, tool

call = ScriptedModel.call
Cents = Annotated[int, AfterValidator(lambda dollars: dollars * 100)]


class Line(BaseModel):
    price: Cents
    item: str


class Case:
    """A paused call, which each decision resumes in a new agent from a SQLite store."""

    def __init__(self, store, function, args, *hooks):
        self.store, self.tool, self.hooks = store, tool("pay", needs_approval=True)(function), hooks
        self.result = self.agent(call("pay", **args)).run("Go", run_id="r")

    def agent(self, *script):
        return Agent(ScriptedModel([*script]), [self.tool], hooks=self.hooks, store=self.store)

    @property
    def shown(self):
        return self.result.pending[0].args

    def approve(self, **changes):
        decision = self.result.pending[0].approve(self.shown | changes if changes else None)
        self.result = self.agent("Done.").resume("r", decision)
        return [step.observation for step in self.result.steps]


@pytest.fixture
def case(tmp_path):
    return lambda *args: Case(tmp_path / "runs.db", *args)


class Hook:
    def __init__(self, change):
        self.before_tool = lambda ctx, name, args: args | change(args)


def pay(amount: Cents, memo: str = "") -> tuple:
    """Pay."""
    return amount, memo


def plain(amount: int | None = None, memo: str = "", day: date | None = None) -> tuple:
    """Pay."""
    return amount, memo


@pytest.mark.parametrize(
    ("hooks", "changes", "paid"),
    [
        ([], {}, (500, "")),
        ([], {"memo": "x"}, (500, "x")),
        ([], {"amount": 400}, (400, "")),
        ([Hook(lambda args: {"memo": "hooked"})], {}, (500, "hooked")),
        ([Hook(lambda args: {"amount": args["amount"] + 10})], {}, (510, "")),
        ([Hook(lambda args: {"amount": args["amount"] + 10})], {"memo": "x"}, (510, "x")),
    ],
)
def test_what_was_shown_or_typed_is_what_is_paid(case, hooks, changes, paid):
    assert case(pay, {"amount": 5}, *hooks).approve(**changes) == [paid]


def test_a_hook_rewrites_once_without_an_approval_too():
    model = ScriptedModel([call("pay", amount=5), "Done."])
    result = Agent(model, [pay], hooks=[Hook(lambda args: {"memo": "m"})]).run("Go")
    assert result.steps[0].observation == (500, "m")


def test_an_edit_that_a_hook_would_change_is_asked_about_again(case):
    paused = case(plain, {"amount": 20}, Hook(lambda args: {"amount": min(args["amount"], 100)}))
    assert paused.approve(amount=5000) == [] and paused.shown["amount"] == 100
    assert paused.approve(memo="x") == [(100, "x")]


def test_a_validator_of_text_is_never_passed_by(case):
    def read(path: Annotated[str, AfterValidator(lambda path: f"/jail/{path.lstrip('/')}")]) -> str:
        """Read."""
        return path

    paused = case(read, {"path": "a"})
    assert paused.approve(path="/etc/passwd") == []
    assert paused.approve() == ["/jail/etc/passwd"]


def test_a_hook_can_deny_at_the_approval(case):
    closed = []

    def check(args):
        if closed:
            raise ToolException("The till is closed.")
        return {}

    paused = case(pay, {"amount": 5}, Hook(check))
    closed.append(True)
    assert paused.approve() == ["The till is closed."]


@pytest.mark.parametrize("changes", [{}, {"total": "7.50"}])
def test_defaults_secrets_and_nested_values_stay_as_shown(case, changes):
    numbers = count()

    def charge(
        card: SecretStr,
        total: Decimal,
        lines: list[Line],
        key: Annotated[int, Field(default_factory=numbers.__next__)],
    ) -> list:
        """Charge."""
        return [card.get_secret_value(), str(total), lines[0].price, lines[0].item, key]

    args = {"card": "4000", "total": "9", "lines": [{"price": 3, "item": "rope"}]}
    paused = case(charge, args, Hook(lambda args: {}))
    key, edit = (
        paused.shown["key"],
        changes and changes | {"lines": [{"price": 300, "item": "net"}]},
    )
    expected = ["7.50", 300, "net"] if changes else ["9", 300, "rope"]
    assert paused.approve(**edit) == [["4000", *expected, key]]


@pytest.mark.parametrize(
    "changes",
    [
        {"amount": ""},
        {"amount": "5 dollars"},
        {"amount": True},
        {"amout": 5},
        {"day": 12},
        {"Memo": "x"},
    ],
)
def test_an_edit_is_checked_strictly_in_words_for_a_person(case, changes):
    paused = case(plain, {"amount": 5})
    with pytest.raises(UsageError, match=f"still waits. {next(iter(changes))}: ") as refused:
        paused.approve(**changes)
    assert "JSON" not in str(refused.value)
    assert paused.approve() == [(5, "")]


def transfer(
    source: Annotated[str, Field(alias="account")],
    amount: Annotated[Cents, Field(alias="dollars")],
    key: Annotated[int, Field(default_factory=count().__next__)],
) -> tuple:
    """Transfer."""
    return source, amount, key


@pytest.mark.parametrize(
    ("hooks", "changes", "paid"),
    [
        ([], {}, ("a", 500)),
        ([], {"account": "b"}, ("b", 500)),
        ([], {"dollars": 400}, ("a", 400)),
        ([Hook(lambda args: {"source": "b"})], {}, ("b", 500)),
        ([Hook(lambda args: {"amount": args["amount"] + 10})], {"account": "b"}, ("b", 510)),
    ],
)
def test_arguments_with_aliases_are_paid_as_shown(case, hooks, changes, paid):
    paused = case(transfer, {"account": "a", "dollars": 5}, *hooks)
    shown = paused.shown | changes
    assert paused.approve(**changes) == [(*paid, shown["key"])] == [tuple(shown.values())]


@pytest.mark.parametrize("prices", [[500], [500, 400], [400, 500, 500]])
def test_items_that_stay_in_an_edited_list_are_not_converted_again(case, prices):
    def buy(prices: list[Cents]) -> list:
        """Buy."""
        return prices

    assert case(buy, {"prices": [4, 5]}).approve(prices=prices) == [prices]


@pytest.mark.parametrize("amount", ["", "all", None, 11])
def test_an_edit_is_checked_against_a_bare_json_schema(amount):
    schema = {"properties": {"amount": {"type": "integer", "maximum": 10}, "to": {"enum": ["a"]}}}
    refund = Tool("refund", lambda **args: args, "Refund.", args_schema=schema, needs_approval=True)
    agent = Agent(ScriptedModel([call("refund", amount=5, to="b"), "Done."]), [refund])
    [pending] = agent.run("Go", run_id="r").pending
    with pytest.raises(UsageError, match=r"still waits\. amount: "):
        agent.resume("r", pending.approve({"amount": amount, "to": "b"}))
    result = agent.resume("r", pending.approve({"amount": 7, "to": "b"}))
    assert result.steps[0].observation == {"amount": 7, "to": "b"}
