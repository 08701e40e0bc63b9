"""Helping a small model to use a calculator."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

from gofer.core.requests import ToolSpec
from gofer.models.local.guesses import NUMBER, numbers_in
from gofer.models.local.notation import Call

MOST_OPERANDS = 5  # the grammar lists every order of them

_SUM = re.compile(r"(?!\d+([-/])\d+\1\d+$)(?=.*[-+*/])[-+*/^%()., \d]+")  # but not a date
_EXAMPLE = re.compile(
    r"\W*(?:such as|for example|for instance|e\.g\.|like|examples?:|例如|比如).*\d.*", re.I
)
_ARITHMETIC = re.compile("calculat|math|arithmetic|expression|formula|计算|算式|表达式", re.I)
# "3 kg" or "3个", but not a year, a time, a percentage or a part of a code
_QUANTITY = re.compile(
    r"(?<![-:.,a-z\d])\d{1,3}(?:\.\d+)?(?= (?![ap]m\b|per ?cent)[a-z]|(?![年月日号点折])[一-鿿])",
    re.I,
)


def is_sum(call: Call) -> bool:
    return any(isinstance(v, str) and _SUM.fullmatch(v) for v in call.arguments.values())


def is_calculator(tool: ToolSpec) -> bool:
    match list(tool.parameters.get("properties", {}).items()):
        case [(name, {"type": "string"})]:
            return bool(_ARITHMETIC.search(f"{tool.name} {name} {tool.description}"))
    return False


def without_sample_sum(tool: ToolSpec) -> ToolSpec:
    """Cut the example from a calculator's description, or the model works out that sum instead."""
    if not is_calculator(tool):
        return tool
    return replace(tool, description=_EXAMPLE.sub(".", tool.description))


def unused_quantities(question: str, calls: Sequence[Call]) -> list[str]:
    used = {"1", *NUMBER.findall(" ".join(map(str, calls)))}
    return [number for number in _QUANTITY.findall(question) if number not in used]


def held_to(
    tool: ToolSpec, draft: Call, quantities: list[str], results: list[str]
) -> ToolSpec | None:
    """If a sum leaves out any of these, the calculator with a pattern that needs them all."""
    [(name, expression)] = draft.arguments.items()
    written = numbers_in(expression)
    needed = set(map(float, quantities + results))
    operands = quantities + results + [written[number] for number in written.keys() - needed]
    if needed <= written.keys() or len(operands) > MOST_OPERANDS:
        return None
    # Once it has begun with a result, it tacks the quantities on at the end.
    orders = (order for order in permutations(operands) if order[0] in (quantities or operands))
    sums = {r"\)? [-+*/] \(?".join(map(re.escape, order)) for order in orders}
    field = {"type": "string", "pattern": rf"^\(?({'|'.join(sorted(sums))})\)?$"}
    return replace(tool, parameters={"properties": {name: field}, "required": [name]})


def lone_numbers(results: Sequence[str]) -> list[str]:
    """The number in each result that has just one."""
    return [found[0].replace(",", "") for found in map(NUMBER.findall, results) if len(found) == 1]
