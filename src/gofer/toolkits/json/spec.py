"""A JSON document, and the three ways to look into it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gofer.core.errors import ToolException
from gofer.toolkits.bounds import cut, most_chars, note
from gofer.toolkits.json.load import load
from gofer.toolkits.json.paths import CONTAINERS, entries, follow, outline, start_of
from gofer.toolkits.json.search import search


@dataclass
class JsonSpec:
    """A document, and how much of one value a model is shown. A bad path gives advice as text."""

    dict_: Any = field(repr=False)
    max_value_length: int = 200

    @classmethod
    def from_file(cls, path: str | Path, max_value_length: int = 200) -> JsonSpec:
        """Read JSON, JSON Lines or YAML, in any encoding."""
        return cls(load(Path(path).expanduser()), max_value_length)

    def keys(self, path: str) -> str:
        try:
            keys, value = follow(self.dict_, path)
        except ToolException as error:
            return str(error)
        if isinstance(value, dict):
            return cut(str(list(value)), "Find a key with json_spec_search.")
        return outline(keys, value)

    def value(self, path: str) -> str:
        try:
            keys, value = follow(self.dict_, path)
        except ToolException as error:
            return str(error)
        limit = most_chars(self.max_value_length)
        text = value if isinstance(value, str) else start_of(value, limit)
        if len(text) <= limit:
            return text
        advice = outline(keys, value) if isinstance(value, CONTAINERS) else ""
        return f"{text[:limit]}...\n{note(f'it is over {limit:,} characters', advice)}"

    def whole_value(self, path: str) -> Any:
        """Give the value itself, as for a script, or raise ToolException."""
        return follow(self.dict_, path)[1]

    def all_keys(self, path: str) -> list[Any]:
        keys, value = follow(self.dict_, path)
        if not isinstance(value, CONTAINERS):
            raise ToolException(outline(keys, value))
        return [key for key, _ in entries(value)]

    def search(self, words: str) -> str:
        return search(self.dict_, words, self.max_value_length)
