"""One decision of a model that has no tool template: some calls, or the answer.

A grammar makes every draft well-formed. A draft that shows one of a small model's usual mistakes
gets a second sample, with that mistake ruled out.
"""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gofer.core.errors import ContextOverflow
from gofer.core.events import Token
from gofer.core.requests import Request, ToolSpec
from gofer.core.usage import NO_USAGE, Usage
from gofer.models.local.engine import Engine
from gofer.models.local.examples import EXAMPLES
from gofer.models.local.guesses import guessed_numbers, is_guess
from gofer.models.local.notation import Call, call_rules, json_rule, read_call
from gofer.models.local.transcript import Transcript, is_error

MOST_CALLS = 8
MOST_ERRORS = 2


@dataclass
class Turn:
    engine: Engine
    request: Request
    transcript: Transcript
    deadline: float | None
    usage: Usage = NO_USAGE
    cut_off: bool = False

    def take(self, preamble: str = "") -> Generator[Token, None, list[Call] | str]:
        chat = {
            "messages": self.transcript.chat(self.request.tools),
            "chat_template_kwargs": {"enable_thinking": False},
        }
        head = self.engine.ask("/apply-template", chat, self.deadline)["prompt"]
        self.engine.recall("".join(head.partition(EXAMPLES[-1][1])[:2]), self.deadline)
        self.prompt = head + self.transcript.so_far()

        choice, tools = self.request.tool_choice, self.request.tools
        if choice == "none" or not tools:
            return (yield from self.answer())
        if choice != "auto":
            return self.sample([tool for tool in tools if choice in ("required", tool.name)])
        if self.wants_call() and (calls := self.calls(tools)):
            return calls
        text = yield from self.answer()
        if self.transcript.calls and guessed_numbers(text, self.transcript.known()):
            calls = self.calls(tools)
            if calls and not is_guess(calls[0], self.transcript.known()):
                return calls
        return text

    def wants_call(self) -> bool:
        results = self.transcript.results
        if results and is_error(results[-1]) and sum(map(is_error, results)) <= MOST_ERRORS:
            return True
        return "".join(
            self.write("", ['start: "Call" | "Answer"'], n_predict=1, n_probs=5)
        ).startswith("C")

    def calls(self, tools: Sequence[ToolSpec]) -> list[Call]:
        known = self.transcript.known()
        drafts = self.sample(tools)
        fresh = [call for call in drafts if call not in self.transcript.calls]
        if sound := [call for call in fresh if not is_guess(call, known)]:
            return sound
        if fresh and (others := [tool for tool in tools if tool.name != fresh[0].name]):
            second = [call for call in self.sample(others) if call not in self.transcript.calls]
            return [call for call in second if not is_guess(call, known)] or fresh
        return fresh

    def sample(self, tools: Sequence[ToolSpec]) -> list[Call]:
        start = f'start: " " call ("\\nCall: " call){{0,{0 if self.request.react else MOST_CALLS - 1}}} "\\nResult"'
        text = "".join(self.write("Call:", [start, *call_rules(tools)], stop=["\nResult"]))
        calls = []
        for line in text[1:].split("\nCall: "):
            try:
                call = read_call(line, tools)
            except ValueError:
                continue
            if call not in calls:
                calls.append(call)
        return calls

    def answer(self) -> Generator[Token, None, str]:
        schema = self.request.output_schema
        rules = ['start: " " answer', json_rule("answer", schema)] if schema else []
        text = ""
        for piece in self.write("Answer:", rules, stop=["\nCall:", "\nResult:", "\nRequest:"]):
            if piece := piece if text else piece.lstrip():
                text += piece
                yield Token(piece)
        return text

    def write(self, label: str, rules: list[str], **settings: Any) -> Iterator[str]:
        """Have the model go on from a label, within a grammar."""
        body = {**self.request.options, **settings, "prompt": self.prompt + label, "stream": True}
        if rules:
            body["grammar"] = "\n".join(["%llguidance {}", *rules])
        for chunk in self.engine.stream("/completion", body, self.deadline):
            yield chunk["content"]
        if chunk["truncated"]:
            raise ContextOverflow("The model's context window filled up while it wrote.")
        self.cut_off = chunk["stop_type"] == "limit"
        cached, read = chunk["timings"]["cache_n"], chunk["tokens_evaluated"]
        self.usage += Usage(read, chunk["tokens_predicted"], cached, cost=0)
