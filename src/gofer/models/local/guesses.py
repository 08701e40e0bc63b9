"""Telling a value that the model made up from one that it was given."""

import re

from gofer.core.requests import ToolSpec
from gofer.models.local.notation import Call

_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
_WORD = re.compile(r"[a-z]{2,5}|[^\W\da-z_]")  # a word's stem, or one character of Chinese
_SUM = re.compile(r"(?!\d+([-/])\d+\1\d+$)(?=.*[-+*/])[-+*/^%()., \d]+")  # but not a date
_NUMERALS = "zero one two three four five six seven eight nine ten"


class Known:
    """What the user and the tools have said."""

    def __init__(self, text: str) -> None:
        self.text = text.casefold()
        spelt = set(re.findall(r"[a-z]+", self.text))
        given = _numbers(text) | {n for n, word in enumerate(_NUMERALS.split()) if word in spelt}
        given |= {n for n, sign in enumerate("零一二三四五六七八九十") if sign in text}
        shares = {round(number / 100, 9) for number in given} if "%" in text else set()
        self.numbers = {0, 1, *given, *shares}

    def has_numbers(self, text: str) -> bool:
        return _numbers(text) <= self.numbers

    def supports(self, call: Call, tool: ToolSpec) -> bool:
        """Whether each argument that the model had to give could have come from here."""
        fields, required = (
            tool.parameters.get("properties", {}),
            tool.parameters.get("required", ()),
        )
        return all(
            self._has(value)
            for name, value in call.arguments.items()
            if name in required
            and not (isinstance(fields.get(name), dict) and "enum" in fields[name])
        )

    def _has(self, value: object) -> bool:
        match value:
            case list():
                return all(map(self._has, value))
            case dict():
                return all(map(self._has, value.values()))
            case str():
                # One word is enough, since a query or a command is mostly the model's own.
                words = _WORD.findall(value.casefold())
                return self.has_numbers(value) and (not words or any(w in self.text for w in words))
        return self.has_numbers(str(value))


def is_sum(call: Call) -> bool:
    return any(isinstance(v, str) and _SUM.fullmatch(v) for v in call.arguments.values())


def _numbers(text: str) -> set[float]:
    return {float(number.replace(",", "")) for number in _NUMBER.findall(text)}
