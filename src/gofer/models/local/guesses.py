"""Telling a value that the model made up from one that it was given."""

import re

from gofer.core.requests import ToolSpec
from gofer.models.local.notation import Call

NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
_NUMERALS = (
    "zero one two three four five six seven eight nine ten".split(),
    "零一二三四五六七八九十",
)
_STEM = re.compile(r"[a-z]{2,5}|[^\W\da-z_]")  # a piece of a word, or one character of Chinese
_ID = re.compile(r"(?:^|_)id$|[a-z]I[dD]$")
_SUM = re.compile(r"(?!\d+([-/])\d+\1\d+$)(?=.*[-+*/])[-+*/^%()., \d]+")  # but not a date
_ARITHMETIC = re.compile("calculat|math|arithmetic|expression|formula|计算|算式|表达式", re.I)


class Known:
    """What the user and the tools have said."""

    def __init__(self, text: str) -> None:
        self.text = text.casefold()
        words = set(re.findall(r"[a-z]+|\w", self.text))
        self.numbers = _numbers(text)
        self.numbers |= {n for names in _NUMERALS for n, name in enumerate(names) if name in words}
        if "%" in text:
            self.numbers |= {100, *(round(number / 100, 9) for number in self.numbers)}

    def has_numbers(self, text: str) -> bool:
        return _numbers(text) - {0, 1} <= self.numbers

    def supports(self, call: Call, tool: ToolSpec) -> bool:
        """Whether each argument that the model had to make up or copy could have come from here."""
        fields = tool.parameters.get("properties", {})
        return all(
            self._has_id(str(value)) if _ID.search(name) else self._has(value)
            for name, value in call.arguments.items()
            if name in tool.parameters.get("required", ()) and "'enum'" not in str(fields.get(name))
        )

    def _has_id(self, value: str) -> bool:
        return " " not in value and value.casefold() in self.text

    def _has(self, value: object) -> bool:
        match value:
            case list():
                return all(map(self._has, value))
            case dict():
                return all(map(self._has, value.values()))
            case str() if stems := _STEM.findall(value.casefold()):
                # One word is enough, since a query or a command is mostly the model's own.
                return self.has_numbers(value) and any(stem in self.text for stem in stems)
        return self.has_numbers(str(value))


def is_sum(call: Call) -> bool:
    return any(isinstance(v, str) and _SUM.fullmatch(v) for v in call.arguments.values())


def has_id(call: Call) -> bool:
    return any(map(_ID.search, call.arguments))


def is_calculator(tool: ToolSpec) -> bool:
    match list(tool.parameters.get("properties", {}).items()):
        case [(name, {"type": "string"})]:
            return bool(_ARITHMETIC.search(f"{tool.name} {name} {tool.description}"))
    return False


def _numbers(text: str) -> set[float]:
    return {float(number.replace(",", "")) for number in NUMBER.findall(text)}
