"""Telling a value that the model made up from one that it was given."""

import re

from gofer.models.local.notation import Call

_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
_SUM = re.compile(r"(?!\d+([-/])\d+\1\d+$)(?=.*[-+*/])[-+*/^%()., \d]+")  # but not a date


def numbers(text: str) -> set[float]:
    return {float(number.replace(",", "")) for number in _NUMBER.findall(text)}


def guessed_numbers(text: str, known: str) -> set[float]:
    return numbers(text) - numbers(known)


def is_sum(value: object) -> bool:
    return isinstance(value, str) and bool(_SUM.fullmatch(value))


def is_guess(call: Call, known: str) -> bool:
    return any(is_sum(value) and guessed_numbers(value, known) for value in call.arguments.values())
