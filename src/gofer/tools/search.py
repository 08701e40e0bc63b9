"""Choosing which of many tools to offer a model, and the tool with which it loads others."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import chain, count
from typing import TYPE_CHECKING, Any

from gofer.core.messages import AIMessage, HumanMessage, Message, ToolMessage, text_of
from gofer.core.requests import Request, ToolSpec
from gofer.core.text import estimate_tokens
from gofer.parsing.coerce import find_tool, words_of
from gofer.tools.tool import Tool

if TYPE_CHECKING:
    from gofer.index import Index

NAME = "search_tools"
THRESHOLD = 10_000
"""The tokens of schemas past which tools are searched."""
MOST_TOOLS = 125
"""Many providers refuse a request with over 128, and a few are added to the agent's own."""
FOR_A_QUESTION, FOR_A_SENTENCE, FOR_A_SEARCH = 10, 2, 5
MAX_SENTENCES = 4
SURE = 3
"""So many of the best matches are offered whatever their size."""

_SENTENCE_END = re.compile(r"(?<=[.?!;])\s+|[。？！；\n]")
# Words that say nothing about a tool. Left in, they would make small talk load some.
_FILLER = re.compile(
    r"\b(?:a|about|again|also|am|an|and|are|as|at|be|but|by|can|could|do|does|for|from|great|have"
    r"|hello|hi|how|i|if|in|is|it|its|just|like|me|more|my|need|no|now|of|ok|okay|on|one|or|other"
    r"|our|please|same|should|so|thanks?|that|the|them|then|there|this|to|too|us|want|was|we|what"
    r"|which|will|with|would|yes|you|your)\b"
    r"|(?<=\w)['’](?:s|m|d|ll|ve|re)\b|请问|帮我|一下|谢谢|好的|[的了吗呢吧]",
    re.I,
)


def tokens_of(spec: ToolSpec) -> int:
    """No tool counts as so small that more than `MOST_TOOLS` would stay within the threshold."""
    tokens = spec.estimated_tokens * 3 // 4  # the estimate is meant to be on the high side
    return max(tokens, THRESHOLD // MOST_TOOLS)


class ToolSearch:
    """What is offered depends on the messages alone, so a resumed run is offered the same.

    Args:
        budget: The tokens of schemas that a conversation may gather before the unused ones go.
    """

    def __init__(
        self, specs: Iterable[ToolSpec], pinned: Collection[str] = (), budget: int = THRESHOLD
    ) -> None:
        self._specs = {spec.name: spec for spec in specs}
        self._pinned, self._budget = list(pinned), budget
        self._for_question = lru_cache(1024)(self._match_question)  # each step asks again
        names = (f"{NAME}_{number}" if number > 1 else NAME for number in count(1))
        name = next(name for name in names if not find_tool(name, self._specs))
        self.tool = Tool(
            name,
            self._search,
            f"Load more of the {len(self._specs)} tools, by keywords or names. Use it before you "
            f"say that you cannot do something. {self._overview()}",
            args_schema={"properties": {"query": {"type": "string"}}, "required": ["query"]},
            idempotent=True,
        )
        self._own_spec = self.tool.spec

    def narrow(self, request: Request, messages: Iterable[Message]) -> Request:
        """Leave in a request the tools that its messages call for, and those that are not ours."""
        given = {spec.name: spec for spec in request.tools}
        if request.react or not given.keys() >= self._specs.keys():  # its planner has chosen
            return request
        others = (name for name in given if name not in self._specs or name == request.tool_choice)
        fixed = dict.fromkeys(chain(others, self._pinned))
        wanted = [name for name in self._wanted(messages) if name not in fixed]
        names = [*fixed, *wanted[-max(MOST_TOOLS - len(fixed), FOR_A_QUESTION) :]]
        return replace(request, tools=(self._own_spec, *(given[name] for name in names)))

    def _wanted(self, messages: Iterable[Message]) -> Iterable[str]:
        """Name the tools for the request after these messages.

        Any change to the tools empties a provider's prompt cache. So the list grows only at its
        end, and a new question leaves it alone if its best matches are there.
        """
        offered, used = dict[str, None](), dict[str, None]()
        for message in messages:
            if isinstance(message, HumanMessage):
                matches = self._for_question(text_of(message))
                if not offered.keys() >= {*matches[:SURE]}:
                    if self._size(offered.keys() | matches) > self._budget:
                        offered = dict.fromkeys(self._within_budget(reversed(used)))
                    offered |= dict.fromkeys(matches)
            elif isinstance(message, AIMessage):
                for call in message.all_calls:
                    if name := find_tool(call["name"] or "", self._specs):
                        used.pop(name, None)
                        used[name] = offered[name] = None
            elif isinstance(message, ToolMessage) and message.name == self.tool.name:
                loaded = text_of(message).split("\n")
                offered |= dict.fromkeys(name for name in loaded if name in self._specs)
        return offered

    def find(self, query: str, limit: int = FOR_A_SEARCH) -> list[str]:
        """Name the best matches, the best first."""
        return [entry.source for entry in self._index.search(_FILLER.sub(" ", query), limit)]

    def _search(self, query: object) -> str:
        query = str(query)
        words = [query.strip()] if query.strip() in self._specs else re.findall(r"[^,\s]+", query)
        named = [word for word in words if word in self._specs]
        found = [] if named == words else self.find(query)
        names = self._within_budget(dict.fromkeys(chain(named, found)))
        if not names:
            return "No tool matches. Try other words, in the language of the tools."
        return "\n".join(["You can now call:", *names])

    def _match_question(self, question: str) -> Sequence[str]:
        """A question may ask for several things, so its first and last sentences have a say."""
        best = self.find(question, FOR_A_QUESTION)
        sentences = [each for each in _SENTENCE_END.split(question) if each.strip()]
        if len(sentences) > MAX_SENTENCES:
            del sentences[MAX_SENTENCES // 2 : -MAX_SENTENCES // 2]
        parts = [self.find(each, FOR_A_SENTENCE) for each in sentences if len(sentences) > 1]
        return self._within_budget(dict.fromkeys(chain(best[:SURE], *parts, best)))

    def _within_budget(self, names: Iterable[str]) -> list[str]:
        kept: list[str] = []
        for name in names:
            if len(kept) < SURE or self._size([*kept, name]) <= self._budget // 2:
                kept.append(name)
        return kept

    def _size(self, names: Iterable[str]) -> int:
        return sum(self._sizes[name] for name in names)

    def _overview(self) -> str:
        """Hint at what there is, for a question in other words or in another language."""
        names = ", ".join(self._specs)
        if estimate_tokens(names) <= self._budget // 5:
            return f"They are: {names}."
        counts = Counter(word for name in self._specs for word in words_of(_FILLER.sub(" ", name)))
        return f"They are about: {', '.join(word for word, _ in counts.most_common(30))}."

    @cached_property
    def _sizes(self) -> dict[str, int]:
        return {name: tokens_of(spec) for name, spec in self._specs.items()}

    @cached_property
    def _index(self) -> "Index":
        from gofer.index import Entry, Index

        return Index(
            Entry(name, name, " ".join([spec.description, *_texts(spec.parameters)]))
            for name, spec in self._specs.items()
        )


def _texts(schema: Any) -> Iterator[str]:
    """Yield a schema's own words: its arguments' names, descriptions and choices."""
    if isinstance(schema, list):
        for each in schema:
            yield from _texts(each)
    elif isinstance(schema, dict):
        for key, value in schema.items():
            if key in ("properties", "enum") and isinstance(value, dict | list):
                yield from map(str, value)
            yield from [value] if key == "description" and isinstance(value, str) else _texts(value)
