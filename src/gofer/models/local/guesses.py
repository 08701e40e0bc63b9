"""Telling a value that the model made up from one that it was given."""

import re
from collections.abc import Sequence
from dataclasses import replace

from gofer.core.requests import ToolSpec
from gofer.models.local.notation import Call

NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
_NUMBER_NAMES = [
    "zero one two three four five six seven eight nine ten eleven twelve",
    "零 一 二 三 四 五 六 七 八 九 十",
    "- january february march april may june july august september october november december",
]
_WORD = re.compile(r"[a-z]{2,}|\d+|[^\W\da-z_]")  # or one character of Chinese
# These turn up in requests and tools of every kind, so they tell nothing.
_FILLER = re.compile(
    r"\b(?:the|an|and|or|of|in|on|at|to|by|as|for|from|with|is|are|was|be|it|its|this|that|me|my"
    r"|you|can|what|which|who|how|get|find|given|calculate)\b"
)
_ID = re.compile(r"(?:^|_)id$|[a-z]I[dD]$")
_CODE = re.compile(r"[A-Za-z]+[-_]?\d+")
_NAME = re.compile(r"[A-Z][a-z]+(?: [A-Za-z]+)*")


class Known:
    """What the user and the tools have said."""

    def __init__(self, text: str) -> None:
        self.text = text.casefold()
        words = set(re.findall(r"[a-z]+|\w", self.text))
        self.stems, self.numbers = _stems(text), set(numbers_in(text))
        for names in _NUMBER_NAMES:
            self.numbers |= {number for number, name in enumerate(names.split()) if name in words}
        if "%" in text:
            self.numbers |= {100, *(round(number / 100, 9) for number in self.numbers)}

    def has_numbers(self, text: str) -> bool:
        return numbers_in(text).keys() - {0, 1} <= self.numbers

    def supports(self, call: Call, tool: ToolSpec) -> bool:
        """Whether each value that the model had to supply could have come from here."""
        return all(
            self._has_id(str(value)) if _ID.search(name) else self._has(value)
            for name, value in _supplied(call, tool).items()
        )

    def misplaces(self, call: Call, tools: Sequence[ToolSpec]) -> bool:
        """Whether a code that came as "invoice N-5" is passed to anything but an `invoice`."""
        parameters = {name for tool in tools for name in tool.parameters.get("properties", ())}
        for name, value in call.arguments.items():
            if _CODE.fullmatch(code := str(value).casefold()) and code in self.text:
                before = self.text.partition(code)[0][-40:]
                label = "".join(re.findall(r"[a-z]{3,}", before)[-1:])
                if label not in name.casefold() and {label, f"{label}_id"} & parameters:
                    return True
        return False

    def lacks_a_name(self, call: Call, tool: ToolSpec) -> bool:
        """Whether a call is about someone or somewhere that nobody has mentioned."""
        values = _supplied(call, tool).values()
        names = [value for value in values if isinstance(value, str) and _NAME.fullmatch(value)]
        return self.text.isascii() and not self._has(names)  # or it may be a translation

    def quotes(self, call: Call) -> bool:
        """Whether each sentence in a call stands here. Any other may be about a result to come."""
        texts = [value.casefold() for value in call.arguments.values() if isinstance(value, str)]
        return all(text.partition(",")[0].strip(".") in self.text for text in texts if " " in text)

    def adds(self, text: str, to: str) -> bool:
        """Whether a text takes up a word from here that another leaves out."""
        return bool((_stems(text) & self.stems) - _stems(to))

    def with_its_options(self, tool: ToolSpec) -> ToolSpec:
        """Require each switch or choice that is named here, since the model tends to skip them."""
        required = list(tool.parameters.get("required", ()))
        for name, field in tool.parameters.get("properties", {}).items():
            match field:
                case {"type": "boolean"} if self.adds(name, to=tool.name):
                    required.append(name)
                case {"enum": choices} if self.adds(str(choices), to=tool.name):
                    required.append(name)
        return replace(tool, parameters={**tool.parameters, "required": required})

    def overlap(self, tool: ToolSpec) -> int:
        """Count the words that are both here and in what a tool says of itself."""
        names = " ".join([tool.name, *tool.parameters.get("properties", ())])
        return len(self.stems & _stems(f"{names} {tool.description}"))

    def lacks_a_number(self, call: Call, tool: ToolSpec) -> bool:
        return not self.has_numbers(str(list(_supplied(call, tool).values())))

    def _has_id(self, value: str) -> bool:
        return bool(value) and " " not in value and value.casefold() in self.text

    def _has(self, value: object) -> bool:
        match value:
            case list():
                return all(map(self._has, value))
            case dict():
                return all(map(self._has, value.values()))
            case str() if stems := _stems(NUMBER.sub(" ", value)):
                # One word is enough, since a query or a command is mostly the model's own.
                return self.has_numbers(value) and any(stem in self.text for stem in stems)
        return self.has_numbers(str(value))


def numbers_in(text: str) -> dict[float, str]:
    """Each number's value, with how it is written."""
    return {float(number.replace(",", "")): number for number in NUMBER.findall(text)}


def has_id(call: Call) -> bool:
    return any(map(_ID.search, call.arguments))


def _supplied(call: Call, tool: ToolSpec) -> dict[str, object]:
    """The arguments that have neither a default nor a list of choices."""
    supplied = {}
    for name in tool.parameters.get("required", ()):
        match tool.parameters.get("properties", {}).get(name):
            case {"enum": _} | {"const": _} | {"$ref": _} | {"type": "boolean"} | None:
                pass
            case _:
                supplied[name] = call.arguments.get(name)
    return supplied


def _stems(text: str) -> set[str]:
    """The start of each telling word, so that endings do not count."""
    return {word[:5] for word in _WORD.findall(_FILLER.sub("", text.casefold().replace("_", " ")))}
