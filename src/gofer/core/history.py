"""A conversation's earlier turns, and what a later turn must know of them besides their words."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from gofer.core.events import Recalled, Withheld
from gofer.core.messages import AIMessage, HumanMessage, Message, ToolMessage, text_of

Turn: TypeAlias = Sequence[Message]
Made: TypeAlias = list[Any]
"""A call, as its tool's name and its arguments."""

NOTES = "gofer"
"""The key of a turn's notes, in the `additional_kwargs` of its last message. They may hold the
fields of its `Withheld`, the calls that it left `in_doubt`, has `settled` or has made `unseen` in
its messages, the ids of those that ended in an error once they had `begun`, the places of the texts
that it was `sent`, and the `agent` that it was handed to."""
NO_ANSWER = ("[No answer", "[Stopped without an answer")
NO_RESULT, NOT_RUN = "[This call ", "[This call has not run"
"""How the texts begin that stand in for an answer or a result."""
_REFUSED = "left out, as a hook or the model's provider refused it.]"


def as_shown(recalled: Recalled, withheld: Withheld) -> Recalled:
    """Leave out what a later turn, or this one, found that it could not send."""
    ends = {*withheld.ends, *(n for turn in recalled.turns for n in _notes(turn, "ends"))}
    whole = {*withheld.whole, *(n for turn in recalled.turns for n in _notes(turn, "whole"))}
    if not (ends or whole):
        return recalled
    turns = list(recalled.turns)
    for at, number in enumerate(recalled.numbers):
        if number in whole or number in ends:
            turns[at] = (_without_words if number in whole else without_unread)(turns[at])
    return replace(recalled, turns=turns)


def guesses(recalled: Recalled, is_certain: bool) -> list[Withheld]:
    """Say what to leave out of a request that was refused. Each guess takes more than the last.

    A finished turn was accepted in its time. So it is suspected only after another has failed, or
    if it `is_certain` that the turns are the cause.
    """
    turns = {n: turn for n, turn in zip(recalled.numbers, recalled.turns, strict=False) if turn}
    answered = max((n for n, turn in turns.items() if _was_read(turn)), default=0)
    unread = tuple(n for n, turn in turns.items() if not _was_read(turn))
    latest = tuple(n for n in unread if n > answered)
    first = [Withheld(latest or unread), Withheld((), latest or unread)] if unread else []
    if not (answered and (latest or is_certain)):
        return first
    return [*first, Withheld((answered,), unread), Withheld((), (*turns,))]


def without_unread(turn: Turn) -> list[Message]:
    """Put notes in place of what a turn has after its last call, or of all if it made none."""
    *body, answer = turn
    start = max((n + 1 for n, each in enumerate(body) if isinstance(each, AIMessage)), default=0)
    if not text_of(answer).startswith(NO_ANSWER):
        answer = AIMessage(f"[This answer is {_REFUSED}")
    return [*body[:start], *map(_withheld, body[start:]), answer]


def in_doubt(turns: Iterable[Turn]) -> list[Made]:
    """List the calls that may have taken effect, and that nobody has had made again since."""
    found: list[Made] = []
    for turn in turns:
        found = [each for each in found if each not in _notes(turn, "settled")]
        found += _notes(turn, "in_doubt")
    return found


def agent_of(turns: Sequence[Turn]) -> str:
    """Name the agent that these turns were last handed to, if any."""
    return next((name for turn in reversed(turns) for name in _notes(turn, "agent")), "")


def said_in(turn: Turn) -> tuple[str, str]:
    """Give what the user wrote, and any answer. Results too can come as a user's messages."""
    asked = "\n".join(text_of(turn[at]) for at in (0, *_notes(turn, "sent")))
    return asked, "" if (answer := text_of(turn[-1])).startswith(NO_ANSWER) else answer


def made_without_an_answer(turns: Sequence[Turn]) -> list[Made]:
    """List the calls of turns that are unfinished or were taken back, until one is done anew."""
    found: list[Made] = []
    for turn in filter(None, turns):
        made = [each for each, _ in calls_made([turn])]
        is_answered = not text_of(turn[-1]).startswith(NO_ANSWER)
        found = [each for each in found if each not in made] if is_answered else found + made
    return found


def made_only_in(one: Recalled, other: Recalled) -> list[Made]:
    """List the calls that one reading of a conversation shows as made, and another does not."""
    shown = [made for made, _ in calls_made(t for t in other.turns if t not in one.turns)]
    others = calls_made(turn for turn in one.turns if turn not in other.turns)
    return [made for made, _ in others if made not in shown]


def calls_made(turns: Iterable[Turn]) -> Iterator[tuple[Made, str]]:
    """Give each with its result, if its turn shows that."""
    for turn in turns:
        yield from ((made, "") for made in _notes(turn, "unseen"))
        calls: dict[str, Made] = {}
        for message in turn:
            if isinstance(message, AIMessage):
                calls = {call["id"]: [call["name"], call["args"]] for call in message.all_calls}
            elif isinstance(message, ToolMessage) and message.tool_call_id in calls:
                has_run = message.status == "success" and not message.content.startswith(NOT_RUN)
                if has_run or message.tool_call_id in _notes(turn, "begun"):
                    yield calls[message.tool_call_id], message.content


def _notes(turn: Turn, name: str) -> Sequence[Any]:
    notes: Sequence[Any] = turn[-1].additional_kwargs.get(NOTES, {}).get(name, ()) if turn else ()
    return notes


def _was_read(turn: Turn) -> bool:
    """A result that is returned as the answer has been before no model either."""
    answer, results = text_of(turn[-1]), [m for m in turn[-2:] if isinstance(m, ToolMessage)]
    is_direct = any(answer[:100] == result.content[:100] for result in results)
    return not (is_direct or answer.startswith(NO_ANSWER))


def _without_words(turn: Turn) -> list[Message]:
    """Keep only which tools were called, so that the model does not take the work for undone."""
    names = [str(message.name) for message in turn if isinstance(message, ToolMessage)]
    called = f" It had calls of: {', '.join(names)}." if names else ""
    return [HumanMessage(f"[This turn is {_REFUSED}"), AIMessage(f"{NO_ANSWER[0]} here.{called}]")]


def _withheld(message: Message) -> Message:
    if not isinstance(message, ToolMessage):
        return HumanMessage(f"[This message is {_REFUSED}")
    if message.content.startswith(NO_RESULT):  # a sub-agent's results follow that line
        return replace(message, content=message.content.partition("\n")[0])
    outcome = "was made" if message.status == "success" else "ended in an error"
    return replace(message, content=f"{NO_RESULT}{outcome}. Its result is {_REFUSED}", files=())
