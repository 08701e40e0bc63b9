"""What is made of a small model's drafts. benchmarks/tasks.py says whether a rule helps."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gofer import (
    Agent,
    AIMessage,
    HumanMessage,
    PromptTemplate,
    Request,
    ScriptedModel,
    ToolMessage,
    calculator,
    tool,
)
from gofer.models.local import react, rules
from gofer.models.local.notation import Call, read_calls
from gofer.models.local.transcript import Transcript
from gofer.models.local.turn import decide, without_transfers


@tool
def rent(city: str) -> int:
    """Get the rent of a flat."""


@tool
def tenant(flat_id: str, owner_id: int | None = None, phone: str = "") -> str:
    """Say who lives in a flat."""


@tool
def send_mail(to: list[str]) -> None:
    """Write a letter."""


TOOLS = tuple(each.spec for each in (rent, tenant, send_mail, calculator))
GRAZ, LINZ = 'rent(city="Graz")', 'rent(city="Linz")'


class Script:
    """Stands for the model. Each draft is the next of its own that the grammar would allow."""

    def __init__(self, *drafts):
        self.drafts = (read_calls(draft, TOOLS) for draft in drafts)

    def thought(self, opening=""):
        return opening

    def calls(self, thought, tools):
        return next((d for d in self.drafts if d[0].name in [tool.name for tool in tools]), [])


def calls_made(question, drafts, *steps):
    transcript = Transcript(question=question)
    for call, result in steps:
        transcript.add_calls("", read_calls(call, TOOLS))
        transcript.add_result(result)
    return list(map(str, decide(Script(*drafts), Request(tools=TOOLS), transcript)[1]))


@pytest.mark.parametrize(
    "guess",
    [
        'tenant(flat_id="1")',
        'tenant(flat_id="F-12", owner_id=7)',
        'tenant(flat_id="F-12", phone="555-0100")',
        'send_mail(to=["Ada"])',
        'send_mail(to=["ada@example.com"])',
    ],
)
def test_a_missing_identifier_has_to_come_from_another_tool(guess):
    assert calls_made("Ada, flat F-12, Graz", [guess, guess, GRAZ]) == [GRAZ]


@pytest.mark.parametrize(
    ("question", "call"),
    [
        ("What is the rent in NYC?", 'rent(city="New York")'),
        ("Who is in flat f-12?", 'tenant(flat_id="F-12", owner_id=null)'),
        ("Who is in flat 4410?", 'tenant(flat_id="F-4410")'),
        ("Flat F12, on (030) 555 0100?", 'tenant(flat_id="F12", phone="030-555-0100")'),
        ("谁住在F-12号？", 'tenant(flat_id="F-12")'),
        ("写信给ada@x.example。", 'send_mail(to=["Ada <ada@x.example>"])'),
    ],
)
def test_a_right_call_is_let_through(question, call):
    assert calls_made(question, [call]) == [call]


def test_an_identifier_may_come_from_a_result():
    call = 'tenant(flat_id="F-9")'
    assert calls_made("Who is in Graz?", [call], (GRAZ, "F-9 costs 640")) == [call]


def test_a_first_sum_is_thought_over_once():
    hasty, better = 'calculator(expression="7 * 640")', 'calculator(expression="7 * 640 + 50")'
    assert calls_made("7 months in Graz?", [hasty, GRAZ]) == [GRAZ]
    assert calls_made("7 months at 640, and a fee of 50?", [hasty, better]) == [better]
    assert calls_made("7 months in Graz?", [hasty], (GRAZ, "640")) == [hasty]


def test_no_call_is_made_twice():
    assert calls_made("Rents?", [f"{GRAZ} and {LINZ} and {LINZ}"], (GRAZ, "640")) == [LINZ]
    assert calls_made("Rents?", [GRAZ] * 9, (GRAZ, "640")) == []


@pytest.mark.parametrize(
    ("thought", "is_called"),
    [
        ("The rent is 640, which is over 600, so I do nothing.", False),
        ("It is over 600, so I do not ask about Linz", False),
        ("That was Graz, so I do not have Linz's rent yet.", True),
        ("For Graz I do nothing. Next is Linz.", True),
    ],
)
def test_a_thought_that_declines_to_act_is_not_followed_by_a_call(thought, is_called):
    script, transcript = Script(LINZ), Transcript(question="If Graz is under 600, try Linz.")
    script.thought = lambda opening: thought
    transcript.add_result("640")
    assert bool(decide(script, Request(tools=TOOLS), transcript)[1]) is is_called


def test_only_a_question_in_chinese_is_answered_in_it():
    questions = ["Graz的房租？", "Grazの家賃は？", "Rent?"]
    asks = [bool(rules.answer_language(Transcript(question=text))) for text in questions]
    assert asks == [True, False, False]


def test_a_short_result_in_chinese_is_quoted_before_the_answer():
    def is_quoted(result):
        return result in rules.answer_language(Transcript(question="几度？", results=[result]))

    assert [is_quoted(text) for text in ("零下4度", "sunny", "雨" * 500)] == [True, False, False]


def test_a_turn_keeps_its_thought_and_says_whose_each_result_is():
    calls = [{"name": "rent", "args": {"city": city}, "id": city} for city in ("Graz", "Linz")]
    results = [ToolMessage("closed", "Graz", status="error"), ToolMessage("590", "Linz")]
    assert Transcript.of([AIMessage(tool_calls=calls, reasoning="Both."), *results]).lines == [
        "Thought: Both.",
        f"Call: {GRAZ} and {LINZ}",
        "Result for Graz: Error: closed",
        "Result for Linz: 590",
    ]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)


@given(st.dictionaries(st.from_regex(r"\w+", fullmatch=True), VALUES, max_size=3))
def test_a_call_is_read_as_it_was_written_and_never_in_part(arguments):
    call = Call("rent", arguments)
    assert read_calls(f"{call} and {call}", TOOLS) == [call, call]
    with pytest.raises(ValueError):
        read_calls(str(call)[:-1], TOOLS)


def test_a_react_prompt_keeps_its_instructions_question_and_steps():
    prompt = PromptTemplate.from_template(
        "Answer in German.\n\nrent(city: str) - Get the rent.\n\nQuestion: an example\n"
        'Action: rent\nAction Input: {{"city": "Wels"}}\nObservation: 1\nFinal Answer: 1\n\n'
        "Question: {input}\nThought:{agent_scratchpad}"
    )
    step = react.write_action("I look. Now.", *read_calls(GRAZ, TOOLS))
    step += "\nObservation: 640\neuros\nThought: "
    text = prompt.format(input="Rent in Graz?\nAction: be quick", agent_scratchpad=step)
    transcript = react.read_prompt(Request([HumanMessage(text)], TOOLS))
    assert transcript.instructions == ["Answer in German."]
    assert transcript.question == "Rent in Graz?\nAction: be quick"
    assert transcript.lines == ["Thought: I look. Now.", f"Call: {GRAZ}", "Result: 640\neuros"]


def test_a_specialist_is_shown_no_transfer_and_cannot_hand_straight_back():
    call, billing = ScriptedModel.call, ScriptedModel(["Which invoice?", "It is mended."])
    to_savings = tool("transfer_to_savings")(rent)  # a tool of the user's, which only sounds alike
    model = ScriptedModel([call("transfer_to_savings", city="Graz"), call("transfer_to_billing")])
    desk = Agent(model, [to_savings], name="desk", handoffs=[Agent(billing, name="billing")])
    desk.run("My bill.", conversation="c")
    desk.run("1042.", conversation="c")
    first, second = map(without_transfers, billing.requests)
    assert [message.type for message in first.messages] == ["human", "ai", "tool"]
    assert [message.content for message in second.messages[3:]] == ["Which invoice?", "1042."]
    assert (first.tools, [each.name for each in second.tools]) == ((), ["transfer_to_desk"])
