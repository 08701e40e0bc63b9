"""A request as a small model follows it best: calls and results in one running assistant turn."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from gofer.core.messages import AIMessage, HumanMessage, Message, ToolMessage, text_of
from gofer.core.requests import ToolSpec
from gofer.core.text import as_text
from gofer.models.local.examples import EXAMPLES, INSTRUCTIONS
from gofer.models.local.notation import Call, describe
from gofer.models.local.sums import without_sample_sum

CALL = "Tool needed:"

# Chat templates mark turns with such tokens, which a tool's result must not be able to forge.
_CONTROL_TOKEN = re.compile(r"<(?=[|｜]|/?s>|(?:start|end)_of_turn>)|\[(?=/?INST\])")


@dataclass
class Transcript:
    instructions: list[str] = field(default_factory=list)
    earlier: list[str] = field(default_factory=list)
    question: str = ""
    lines: list[str] = field(default_factory=list)
    """The assistant's turn so far."""
    calls: list[Call] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    last_calls: Sequence[Call] = ()
    last_results: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, messages: Sequence[Message]) -> Self:
        transcript = cls()
        for before, message in zip([None, *messages], messages, strict=False):
            match message:
                case ToolMessage():
                    transcript.add_result(message.content, message.status == "error")
                case AIMessage() if message.all_calls:
                    transcript.add_calls(*(Call(c["name"], c["args"]) for c in message.all_calls))
                case AIMessage():
                    transcript.end_turn(message.content)
                case HumanMessage() if isinstance(before, ToolMessage):
                    transcript.lines.append(f"Note: {text_of(message)}")
                case HumanMessage():
                    transcript.question = f"{transcript.question}\n{text_of(message)}".strip()
                case _:
                    transcript.instructions.append(text_of(message))
        return transcript

    def add_calls(self, *calls: Call) -> None:
        self.calls += calls
        self.last_calls, self.last_results = calls, []
        self.lines.append(f"{CALL} {' and '.join(map(str, calls))}")

    def add_result(self, text: str, failed: bool = False) -> None:
        mark = "Error: " if failed and not text.lower().startswith("error") else ""
        label, at = "Result", len(self.last_results)
        if len(self.last_calls) > max(1, at):  # or it mixes up whose result is whose
            name, arguments = self.last_calls[at]
            label += f" for {as_text(next(iter(arguments.values()), name))[:40]}"
        self.results.append(text)
        self.last_results.append(f"{mark}{text.rstrip()}")
        self.lines.append(f"{label}: {self.last_results[-1]}")

    def end_turn(self, answer: str) -> None:
        self.earlier += [f"User: {self.question}", *self.lines, f"Assistant: {answer}"]
        self.question, self.lines, self.calls, self.results = "", [], [], []
        self.last_calls, self.last_results = (), []

    @property
    def just_failed(self) -> bool:
        return any(result.lower().startswith("error") for result in self.last_results)

    def known(self) -> str:
        """All that the user and the tools have said."""
        return "\n".join([*self.instructions, *self.earlier, self.question, *self.results])

    def chat(self, tools: Sequence[ToolSpec]) -> list[dict[str, str]]:
        """The messages before the assistant's turn. What changes least comes first."""
        parts = [
            "\n".join(["New tools:", *map(describe, map(without_sample_sum, tools))]),
            *self.instructions,
            "\n".join([*self.earlier, f"Request: {self.question}"]),
        ]
        turns = [("system", INSTRUCTIONS)]
        for request, work in EXAMPLES:
            turns += [("user", request), ("assistant", work)]
        turns.append(("user", _as_plain_text("\n\n".join(parts))))
        return [{"role": role, "content": content} for role, content in turns]

    def so_far(self) -> str:
        return _as_plain_text("".join(f"{line}\n" for line in self.lines))


def _as_plain_text(text: str) -> str:
    return _CONTROL_TOKEN.sub(r"\g<0> ", text)
