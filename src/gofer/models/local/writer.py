"""The three things that a model is asked to add to a transcript: a word, a call or the answer."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gofer.core.errors import ContextOverflow
from gofer.core.requests import Request, ToolSpec
from gofer.core.usage import NO_USAGE
from gofer.models.local.engine import Engine
from gofer.models.local.examples import EXAMPLES
from gofer.models.local.notation import Call, call_rules, json_rule, read_call, with_types_only
from gofer.models.local.transcript import CALL, Transcript
from gofer.models.wires.wire import stop_strings

_LABELS = [f"\n{CALL}", "\nResult:", "\nResult for ", "\nRequest:", "\nNote:", "\nUser:"]


class Writer:
    def __init__(
        self, engine: Engine, request: Request, transcript: Transcript, deadline: float | None
    ) -> None:
        self.engine, self.request, self.deadline = engine, request, deadline
        self.usage = NO_USAGE
        self.cut_off = False
        """Whether the last answer ran out of tokens."""
        chat = {
            "messages": transcript.chat(request.tools),
            "chat_template_kwargs": {"enable_thinking": False},
        }
        head = engine.ask("/apply-template", chat, deadline)["prompt"]
        engine.recall("".join(head.partition(EXAMPLES[-1][1])[:2]))
        self.prompt = head + transcript.so_far() + CALL

    def chances(self, after: str = "") -> dict[str, float]:
        """The likeliest next tokens, without their spaces and capitals."""
        chances: dict[str, float] = defaultdict(float)
        for chunk in self._write(after, [], max_tokens=1, n_probs=10):
            for position in chunk.get("completion_probabilities", ()):
                for token in position["top_logprobs"]:
                    chances[token["token"].strip().lower()] += math.exp(token["logprob"])
        return chances

    def call(self, tools: Sequence[ToolSpec], after: str = "") -> Call | None:
        """A valid call of one of these tools, unless it runs out of tokens."""
        # llama.cpp ignores a grammar that it cannot compile, as for a pattern with lookahead.
        for allowed in tools, list(map(with_types_only, tools)):
            chunks = list(
                self._write(after, ['start: " " call', *call_rules(allowed)], stop=["\n"])
            )
            with suppress(ValueError):
                return read_call("".join(chunk["content"] for chunk in chunks).strip(), tools)
            if chunks[-1]["stop_type"] == "limit":
                break
        return None

    def answer(self, opening: str = "") -> Iterator[str]:
        schema = self.request.output_schema
        # A grammar may bar the template's end-of-turn token, so a number needs another way to end.
        rules = ['start: " " answer "\\n"', json_rule("answer", schema)] if schema else []
        stop = [*_LABELS, *stop_strings(self.request.options)]
        yield opening
        for chunk in self._write(f" none\nAnswer: {opening}".rstrip(), rules, stop=stop):
            yield chunk["content"]
        self.cut_off = chunk["stop_type"] == "limit"

    def _write(self, after: str, rules: list[str], **settings: Any) -> Iterator[dict[str, Any]]:
        body = {**self.request.options, **settings, "prompt": self.prompt + after, "stream": True}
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
