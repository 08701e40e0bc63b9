"""Prompt templates: `{name}` is a variable, `{{` is a brace, and values stay as given.

Programs edit a template after making it, so its variables are read from its text at each use.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from itertools import dropwhile
from string import Formatter
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

from gofer.core.errors import MissingVariable, UsageError
from gofer.core.messages import ROLES, BaseMessage, HumanMessage, Message, as_message
from gofer.pipes.messages import as_gofer, read_messages, transcript
from gofer.pipes.runnable import Transform
from gofer.tools.langchain import is_langchain

Output = TypeVar("Output")

_LITERAL_BRACES = "For a literal brace, write it twice: {{ or }}."


class PromptText(str):
    """A formatted prompt, with the methods of classic's `PromptValue`."""

    @property
    def text(self) -> str:
        return str(self)

    def to_string(self) -> str:
        return str(self)

    def to_messages(self) -> list[Message]:
        return [HumanMessage(str(self))]


class PromptMessages(list[Message]):
    """The same for a chat prompt."""

    @property
    def messages(self) -> list[Message]:
        return list(self)

    def to_string(self) -> str:
        return transcript(self)

    def to_messages(self) -> list[Message]:
        return list(self)


class Template(Transform[Output]):
    partial_variables: dict[str, Any]

    @property
    @abstractmethod
    def required(self) -> frozenset[str]:
        """The variables that need a value, from the caller or from `partial`."""

    @property
    def input_variables(self) -> list[str]:
        return sorted(self.required - self.partial_variables.keys())

    @input_variables.setter
    def input_variables(self, names: Sequence[str]) -> None:
        """Classic needs to be told after an edit. Here the text is what counts."""

    @property
    def optional_variables(self) -> list[str]:
        return []

    @property
    def placeholders(self) -> list[str]:
        """The variables that take a list of messages."""
        return []

    @property
    def variables(self) -> frozenset[str]:
        return self.required.union(self.optional_variables)

    def partial(self, **values: Any) -> Self:
        """Return a copy with some values filled in. A function is called anew for each prompt."""
        filled = copy(self)
        filled.partial_variables = self.partial_variables | values
        return filled

    def format_prompt(self, **values: Any) -> Output:
        return self.transform(values)

    @abstractmethod
    def pretty_repr(self) -> str: ...

    def pretty_print(self) -> None:
        print(self.pretty_repr())

    def _values(self, given: Any) -> dict[str, Any]:
        if type(given) is not dict and not isinstance(given, Mapping):
            given = dict.fromkeys(self.input_variables[:1], given)
        values = {name: v() if callable(v) else v for name, v in self.partial_variables.items()}
        values.update(given)
        if missing := self.required - values.keys():
            raise MissingVariable(
                f"The prompt needs a value for {', '.join(map(repr, sorted(missing)))}, "
                f"and was given {sorted(given)}. {_LITERAL_BRACES}"
            )
        return values


class PromptTemplate(Template[PromptText]):
    """A template for one text. `input_variables` is accepted, but the text is what counts."""

    def __init__(
        self,
        template: str,
        *,
        input_variables: Sequence[str] = (),
        partial_variables: Mapping[str, Any] | None = None,
        validate_template: bool = False,
    ) -> None:
        _variables(template)
        self.template = template
        self.partial_variables = dict(partial_variables or {})

    @classmethod
    def from_template(cls, template: str, **options: Any) -> Self:
        return cls(template, **options)

    @property
    def required(self) -> frozenset[str]:
        return _variables(self.template)

    def format(self, **values: Any) -> str:
        return str(self.transform(values))

    def transform(self, input: Any) -> PromptText:
        values = self._values(input)
        return PromptText(self.template.format_map({n: _as_text(values[n]) for n in self.required}))

    def pretty_repr(self) -> str:
        return self.template

    def __add__(self, after: PromptTemplate | str) -> PromptTemplate:
        after = PromptTemplate(after) if isinstance(after, str) else after
        known = self.partial_variables | after.partial_variables
        return PromptTemplate(self.template + after.template, partial_variables=known)

    def __repr__(self) -> str:
        return f"PromptTemplate({self.template!r})"


@dataclass
class MessagesPlaceholder:
    """The place in a chat prompt for a list of messages, or for at most its last `n_messages`."""

    variable_name: str
    optional: bool = False
    n_messages: int | None = None

    @property
    def input_variables(self) -> list[str]:
        return [] if self.optional else [self.variable_name]

    def format_messages(self, **values: Any) -> list[Message]:
        given = values.get(self.variable_name, [])
        if not isinstance(given, list | tuple):
            raise UsageError(
                f"{self.variable_name!r} fills a MessagesPlaceholder, so it must be a list of "
                f"messages, not {given!r:.100}. A memory gives one with return_messages=True."
            )
        return last_messages(given, self.n_messages) if self.n_messages else read_messages(given)

    def pretty_repr(self) -> str:
        return f"{{{self.variable_name}}}"


def last_messages(messages: Sequence[Any], count: int) -> list[Message]:
    """Keep at most so many, and no result whose call was cut: providers refuse that."""
    kept = read_messages(messages[-count:] if count > 0 else [])
    return list(dropwhile(lambda message: message.type == "tool", kept))


@dataclass
class MessageTemplate:
    """A template for one message: a text, or a list of parts such as `text` and `image_url`."""

    role: ClassVar[str]
    prompt: PromptTemplate | list[Any]

    @classmethod
    def from_template(cls, template: str | list[Any], **options: Any) -> Self:
        if isinstance(template, str):
            return cls(PromptTemplate(template, **options))
        return cls([_as_part(part) for part in template])

    @property
    def input_variables(self) -> list[str]:
        if type(self.prompt) is PromptTemplate:
            return self.prompt.input_variables
        return [name for text in _templates_in(self.prompt) for name in text.input_variables]

    def format(self, **values: Any) -> Message:
        if type(self.prompt) is PromptTemplate and not self.prompt.required:
            return _fixed_message(self.role, self.prompt.template)
        return ROLES[self.role](_filled(self.prompt, values))

    def format_messages(self, **values: Any) -> list[Message]:
        return [self.format(**values)]

    def pretty_repr(self) -> str:
        return f"{self.role}: " + "\n".join(text.template for text in _templates_in(self.prompt))


class SystemMessagePromptTemplate(MessageTemplate):
    role = "system"


class HumanMessagePromptTemplate(MessageTemplate):
    role = "human"


class AIMessagePromptTemplate(MessageTemplate):
    role = "ai"


_TEMPLATE_FOR = {ROLES[kind.role]: kind for kind in MessageTemplate.__subclasses__()}
_READY = {MessagesPlaceholder, *_TEMPLATE_FOR.values()}

_Entry: TypeAlias = Any
"""A message, a placeholder, or a message's template: gofer's or LangChain's."""


class ChatPromptTemplate(Template[PromptMessages]):
    """A template for messages, made of messages, placeholders and `(role, template)` pairs."""

    def __init__(
        self,
        messages: Iterable[object],
        *,
        input_variables: Sequence[str] = (),
        partial_variables: Mapping[str, Any] | None = None,
    ) -> None:
        self.messages: list[_Entry] = []
        self.extend(messages)
        self.partial_variables = dict(partial_variables or {})

    @classmethod
    def from_messages(cls, messages: Iterable[object]) -> Self:
        return cls(messages)

    @classmethod
    def from_template(cls, template: str, **options: Any) -> Self:
        return cls([("user", template)], **options)

    @property
    def required(self) -> frozenset[str]:
        found = [e.input_variables for e in self._entries() if not isinstance(e, BaseMessage)]
        return frozenset().union(*found)

    @property
    def optional_variables(self) -> list[str]:
        places = (each for each in self._entries() if isinstance(each, MessagesPlaceholder))
        return [place.variable_name for place in places if place.optional]

    @property
    def placeholders(self) -> list[str]:
        return [e.variable_name for e in self._entries() if isinstance(e, MessagesPlaceholder)]

    def append(self, message: object) -> None:
        self.extend([message])

    def extend(self, messages: Iterable[object]) -> None:
        for each in messages:
            self.messages += (
                each.messages if isinstance(each, ChatPromptTemplate) else [_entry(each)]
            )

    def format_messages(self, **values: Any) -> list[Message]:
        return list(self.transform(values))

    def format(self, **values: Any) -> str:
        return self.transform(values).to_string()

    def transform(self, input: Any) -> PromptMessages:
        values, messages = self._values(input), PromptMessages()
        for each in self._entries():
            if isinstance(each, (MessagesPlaceholder, MessageTemplate)):
                messages += each.format_messages(**values)
            elif isinstance(each, Message):
                messages.append(each)
            else:
                texts = {name: _as_text(values[name]) for name in each.input_variables}
                messages += read_messages(each.format_messages(**values | texts))
        return messages

    def pretty_repr(self) -> str:
        return "\n\n".join(
            transcript([each]) if isinstance(each, BaseMessage) else each.pretty_repr()
            for each in self._entries()
        )

    def _entries(self) -> list[_Entry]:
        """Programs put pairs and texts straight into `messages`."""
        return [each if type(each) in _READY else _entry(each) for each in self.messages]

    def __getitem__(self, index: int) -> _Entry:
        return self.messages[index]

    def __add__(self, after: object) -> ChatPromptTemplate:
        known = self.partial_variables | getattr(after, "partial_variables", {})
        added = after if isinstance(after, list) else [after]
        return ChatPromptTemplate([self, *added], partial_variables=known)

    def __repr__(self) -> str:
        return f"ChatPromptTemplate({self.messages!r})"


class _LangChainTemplate(Template[PromptMessages]):
    """Any other prompt of LangChain's, such as one with examples, or a program's own subclass."""

    def __init__(self, prompt: Any) -> None:
        self.prompt, self.partial_variables = prompt, dict(prompt.partial_variables)

    @property
    def required(self) -> frozenset[str]:
        return frozenset(self.prompt.input_variables)

    def transform(self, input: Any) -> PromptMessages:
        values = self._values(input)
        texts = {name: _as_text(values[name]) for name in self.required}
        return PromptMessages(read_messages(self.prompt.format_prompt(**texts).to_messages()))

    def pretty_repr(self) -> str:
        return repr(self.prompt)


def as_template(prompt: Any) -> Template[Any]:
    """Accept a prompt, gofer's or LangChain's."""
    if isinstance(prompt, Template):
        return prompt
    if is_langchain(prompt, "ChatPromptTemplate"):
        return ChatPromptTemplate(prompt.messages, partial_variables=prompt.partial_variables)
    if is_langchain(prompt, "BasePromptTemplate"):
        return _LangChainTemplate(prompt)
    raise UsageError(f"{prompt!r:.100} is not a prompt. Use PromptTemplate or ChatPromptTemplate.")


def escaped(text: str) -> str:
    """Make a text stand for itself in a template."""
    return text.replace("{", "{{").replace("}", "}}")


def _entry(item: Any) -> _Entry:
    match item:
        case MessagesPlaceholder() | MessageTemplate() | BaseMessage():
            return item
        case str():
            return HumanMessagePromptTemplate.from_template(item)
        case ("placeholder", str(name)):
            return MessagesPlaceholder(name.strip("{}"), optional=True)
        case (str(role), body) | {"role": str(role), "content": body} if role in ROLES and body:
            return _TEMPLATE_FOR[ROLES[role]].from_template(body)
    if is_langchain(item, "MessagesPlaceholder"):
        return MessagesPlaceholder(item.variable_name, item.optional, item.n_messages)
    if hasattr(item, "format_messages"):  # one of LangChain's, which works the same way
        return item
    return as_message(as_gofer(item))


def _as_part(part: Any, key: str = "") -> Any:
    """Turn the texts in a message's part into templates, and write it in its full form."""
    if isinstance(part, Mapping):
        return {name: _as_part(value, name) for name, value in part.items()}
    if not isinstance(part, str):
        return part
    shorthands = {"": {"type": "text", "text": part}, "image_url": {"url": part}}
    return _as_part(shorthands[key]) if key in shorthands else PromptTemplate(part)


def _templates_in(value: Any) -> Iterable[PromptTemplate]:
    if isinstance(value, PromptTemplate):
        yield value
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _templates_in(each)


def _filled(value: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(value, list):
        return [_filled(each, values) for each in value]
    if isinstance(value, dict):
        return {name: _filled(each, values) for name, each in value.items()}
    return str(value.transform(values)) if isinstance(value, PromptTemplate) else value


def _as_text(value: Any) -> Any:
    """Write a history in a text prompt as a transcript, not as Python would print the list."""
    is_history = isinstance(value, list) and value and isinstance(as_gofer(value[0]), BaseMessage)
    return transcript(value) if is_history else value


@lru_cache(128)
def _fixed_message(role: str, template: str) -> Message:
    """One with no variables is made once, and so is encoded once."""
    return ROLES[role](template.format())


@lru_cache(1024)
def _variables(template: str) -> frozenset[str]:
    try:
        names = {name for _, name, _, _ in Formatter().parse(template) if name is not None}
    except ValueError as error:
        raise UsageError(f"The template cannot be read: {error}. {_LITERAL_BRACES}") from None
    for name in names:
        # `{a.b}` and `{a[0]}` would let a template reach into the objects that it is given.
        if not name or name.isdigit() or "." in name or "[" in name:
            raise UsageError(f"{{{name}}} is not a variable's name. {_LITERAL_BRACES}")
    return frozenset(names)
