"""One decision of a model that has no tool template: some calls, or the answer.

A grammar makes every draft well-formed. A draft with a value that the model seems to have made up
gets a second sample, which replaces it only if it has no such value.
"""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any

from gofer.core.errors import ContextOverflow
from gofer.core.events import Token
from gofer.core.requests import Request, ToolSpec
from gofer.core.usage import NO_USAGE
from gofer.models.local.engine import Engine
from gofer.models.local.examples import EXAMPLES
from gofer.models.local.guesses import Known, is_sum
from gofer.models.local.notation import Call, call_rules, json_rule, read_calls
from gofer.models.local.transcript import CALL, Transcript
from gofer.models.wires.wire import stop_strings

ENOUGH = 0.05
"""The chance of "none" at which no tool is called. Small models are far too eager to call one."""
RIVAL = 0.1
"""The chance at which another tool is worth a second sample."""
MOST_CALLS = 8


class Turn:
    def __init__(
        self, engine: Engine, request: Request, transcript: Transcript, deadline: float | None
    ) -> None:
        self.engine, self.request, self.deadline = engine, request, deadline
        self.tools = {tool.name: tool for tool in request.tools}
        self.made, self.known = transcript.calls, Known(transcript.known())
        self.usage, self.cut_off = NO_USAGE, False
        chat = {
            "messages": transcript.chat(request.tools),
            "chat_template_kwargs": {"enable_thinking": False},
        }
        head = engine.ask("/apply-template", chat, deadline)["prompt"]
        engine.recall("".join(head.partition(EXAMPLES[-1][1])[:2]))
        self.prompt = head + transcript.so_far() + CALL

    def take(self, preamble: str = "") -> Generator[Token, None, list[Call] | str]:
        """Decide, and yield the tokens of any answer. `preamble` is shown before them."""
        choice, tools = self.request.tool_choice, self.request.tools
        if choice == "none" or not tools:
            return (yield from self.answer(preamble))
        if choice != "auto":
            return self.draft([self.tools[choice]] if choice in self.tools else tools)
        chances = self.next_words()
        eager = chances.get("none", 0) < ENOUGH
        if eager and ((calls := self.calls(chances)) or self.cut_off):
            return calls
        text = yield from self.answer(preamble)
        if self.made and not eager and not self.known.has_numbers(text):
            # It worked a number out in its head, or made it up. A tool may do better.
            calls = self.calls(chances)
            if calls and self.is_sound(calls[0]):
                return calls
            self.cut_off = False
        return text

    def calls(self, chances: dict[str, float]) -> list[Call]:
        """Choose calls that have not been made yet. There are none if it only repeats itself."""
        if not (draft := self.draft(self.request.tools)):
            return []
        new = [call for call in draft if call not in self.made]
        if not (new and self.is_sound(new[0])):
            # Numbers that were made up for a sum are the commonest mistake: any look-up is better.
            least = 0 if new and is_sum(new[0]) else RIVAL
            if rivals := [
                t
                for t in self.request.tools
                if t.name != draft[0].name and _chance(t, chances) >= least
            ]:
                second = [call for call in self.draft(rivals) if call not in self.made]
                if second and second[0].arguments and self.is_sound(second[0]):
                    new = second
                self.cut_off = False
        return new[:1] + [call for call in new[1:] if self.can_join(new[0], call)]

    def is_sound(self, call: Call) -> bool:
        return self.known.supports(call, self.tools[call.name])

    def can_join(self, first: Call, call: Call) -> bool:
        """Whether a call can run now, or seems to need the result of one before it."""
        if call.name == first.name:
            return self.is_sound(call) or not self.is_sound(first)
        return self.is_sound(call) and not is_sum(call)

    def next_words(self) -> dict[str, float]:
        """The model's likeliest next tokens, with their chances."""
        chunks = list(self.write("", [], max_tokens=1, n_probs=10))
        chances: dict[str, float] = {}
        for token in chunks[0].get("completion_probabilities", [{}])[0].get("top_logprobs", ()):
            word = token["token"].strip().lower()
            chances[word] = chances.get(word, 0) + math.exp(token["logprob"])
        return chances

    def draft(self, tools: Sequence[ToolSpec]) -> list[Call]:
        more = "" if self.request.react else f'(", " call){{0,{MOST_CALLS - 1}}}'
        rules = [f'start: " " call {more} "\\n"', *call_rules(tools)]
        chunks = list(self.write("", rules, stop=["\n"]))
        self.cut_off = chunks[-1]["stop_type"] == "limit"
        return read_calls("".join(chunk["content"] for chunk in chunks).strip(), tools)

    def answer(self, preamble: str) -> Generator[Token, None, str]:
        schema = self.request.output_schema
        rules = ['start: " " answer', json_rule("answer", schema)] if schema else []
        stop = [f"\n{CALL}", "\nResult:", "\nRequest:", *stop_strings(self.request.options)]
        text = ""
        for chunk in self.write(" none\nAnswer:", rules, stop=stop):
            if piece := chunk["content"] if text else chunk["content"].lstrip():
                yield Token(piece if text else preamble + piece)
                text += piece
        self.cut_off = chunk["stop_type"] == "limit"
        return text

    def write(self, start: str, rules: list[str], **settings: Any) -> Iterator[dict[str, Any]]:
        """Have the model go on from the prompt and `start`, within a grammar."""
        body = {**self.request.options, **settings, "prompt": self.prompt + start, "stream": True}
        if rules:
            body["grammar"] = "\n".join(["%llguidance {}", *rules])
        for chunk in self.engine.stream("/completion", body, self.deadline):
            yield chunk
        if chunk["truncated"]:
            raise ContextOverflow("The model's context window filled up while it wrote.")
        if not self.usage.input_tokens:  # later samples share the prompt, which is read only once
            read, cached = chunk["tokens_evaluated"], chunk["timings"]["cache_n"]
            self.usage = replace(self.usage, input_tokens=read, cached_tokens=cached)
        self.usage += replace(NO_USAGE, output_tokens=chunk["tokens_predicted"])


def _chance(tool: ToolSpec, chances: dict[str, float]) -> float:
    return sum(p for word, p in chances.items() if word and tool.name.lower().startswith(word))
