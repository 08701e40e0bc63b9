"""A run as one turn of its conversation, however far it has come.

An unfinished turn is shown too, with what it did and what still waits. Otherwise the model would
do again in the next turn what has been done.
"""

from collections.abc import Iterator
from typing import Any

from gofer.core.call_state import CallState
from gofer.core.calls import UNREADABLE
from gofer.core.history import NOTES, in_doubt, without_unread
from gofer.core.messages import AIMessage, HumanMessage, Message, text_of
from gofer.core.run import Run
from gofer.core.text import as_text, shorten
from gofer.core.window import exchange, naming_its_run, result_message

FAILED = "[No answer: this turn ended with an error.]"
_UNFINISHED = {
    "running": "[No answer yet: this turn was interrupted, or is still being worked on.]",
    "paused": "[No answer yet: this turn waits for a person's decision.]",
    "failed": FAILED,
}


def turn_of(run: Run) -> list[Message] | None:
    """The question, its calls with their results, and the answer. None outside a conversation.

    A run that ended before it read its conversation has none either, as that may be another user's.
    """
    started = run.started
    if started.conversation is None or (run.recalled is None and run.reason != "blocked"):
        return None
    messages = run.window.without_advice()
    if not started.is_workflow and run.open_calls and run.open_calls[0].planned.tool != UNREADABLE:
        results = [
            run.window.show(call).message if call.ended else result_message(call, _state(run, call))
            for call in run.current_calls
        ]
        messages += exchange(run.current_calls, results)
    messages += [HumanMessage(received.text) for received in run.texts]
    if run.finished:
        answer = as_text(run.finished.output)
    else:
        answer = _UNFINISHED.get(run.status, f"[Stopped without an answer: {run.reason}.]")
    texts = {*run.window.texts, *(received.text for received in run.texts)}
    sent = [n for n, m in enumerate(messages, 1) if m.type == "human" and text_of(m) in texts]
    messages = [naming_its_run(message, started.run_id) for message in messages]
    turn = [started.message, *messages, AIMessage(answer, additional_kwargs=_notes(run, sent))]
    # What a hook kept from the model must not reach it as the history of the next turn.
    is_unread = run.reason == "blocked" and run.recalled and not run.open_calls
    return without_unread(turn) if is_unread else turn


def _notes(run: Run, sent: list[int]) -> dict[str, Any]:
    """Give what later turns must know, in a form that outlasts this run's log."""
    calls = [call for call in _tool_calls(run) if call.started]
    made = [call.made for call in calls if call.ended and not call.ended.failed]
    settled = [each for each in made if each in run.in_doubt]
    doubts = [call.made for call in calls if call.is_in_doubt]
    if run.inherited and run.as_recalled:  # it takes over those of the turns that it summarised
        doubts += [each for each in run.inherited if each not in in_doubt(run.as_recalled.turns)]
    hidden = run.calls[: run.window.bounds.first]
    if run.started.is_workflow:
        hidden = [call for call in run.calls if call.number not in run.children]
    inner = (call for child in run.children.values() for call in _tool_calls(child))
    notes = {
        "ends": list(run.withheld.ends) if run.is_accepted else [],
        "whole": list(run.withheld.whole) if run.is_accepted else [],
        "in_doubt": [each for each in doubts if each not in settled],
        "settled": settled,
        "sent": sent,
        "unseen": [call.made for call in (*hidden, *inner) if call.started],
        "begun": [c.planned.id for c in run.calls if c.started and c.ended and c.ended.failed],
        "agent": [run.agent] if run.handoff else [],
    }
    return {NOTES: {k: v for k, v in notes.items() if v}} if any(notes.values()) else {}


def _tool_calls(run: Run) -> Iterator[CallState]:
    """A sub-agent's calls stand in place of the call that leads to them."""
    for call in run.calls:
        child = run.children.get(call.number)
        yield from _tool_calls(child) if child else [call]


def _state(run: Run, call: CallState) -> str:
    """Stand in for the result of a call that has none yet."""
    if child := run.children.get(call.number):
        lines = (
            f"{each.planned.tool} {as_text(each.input)}: "
            + (shorten(each.ended.text, 500) if each.ended else _state(child, each))
            for each in child.calls
        )
        return "\n".join(["[This call has not ended. Its own calls so far:]", *lines])
    if waiting := call.waiting:
        what = {"question": "the user's answer", "result": "its result", "timer": "its time"}
        return f"[This call was made, and was left waiting for {what[waiting.kind]}.]"
    if call.started:
        return "[This call began, and may have taken effect. Its result is not known.]"
    if call.asked and not call.decision and not run.lineage[-1].is_final:
        return "[This call has not run. It waits for a person's approval.]"
    return "[This call has not run.]"
