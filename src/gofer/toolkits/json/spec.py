"""A JSON document, and the three ways to look into it."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gofer.core.errors import ToolException, UsageError
from gofer.toolkits.bounds import cut, note
from gofer.toolkits.json.paths import CONTAINERS, follow, outline, start_of
from gofer.toolkits.json.search import search


@dataclass
class JsonSpec:
    """A document, and how much of one value a model is shown. A bad path gives advice as text."""

    dict_: Any = field(repr=False)
    max_value_length: int = 200

    @classmethod
    def from_file(cls, path: str | Path, max_value_length: int = 200) -> JsonSpec:
        try:
            return cls(json.loads(Path(path).expanduser().read_bytes()), max_value_length)
        except OSError as error:
            problem = error.strerror
        except UnicodeDecodeError:
            problem = "it is not UTF-8 or UTF-16 text. Save it as UTF-8"
        except RecursionError:
            problem = "it is nested too deeply"
        except ValueError as error:
            problem = f"it is not one JSON value, free of comments and trailing commas. {error}"
        raise UsageError(f"Cannot read {path}: {problem}.")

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
        limit = self.max_value_length
        text = value if isinstance(value, str) else start_of(value, limit)
        if len(text) <= limit:
            return text
        advice = outline(keys, value) if isinstance(value, CONTAINERS) else ""
        return f"{text[:limit]}...\n{note(f'it is over {limit:,} characters', advice)}"

    def search(self, words: str) -> str:
        return search(self.dict_, words, self.max_value_length)
