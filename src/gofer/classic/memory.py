"""Chat histories, and the memories that put one in an executor's prompt."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field, replace
from functools import partial
from typing import Any

from pydantic.dataclasses import dataclass

from gofer.classic.templates import last_messages
from gofer.core.errors import UsageError, WrongUser
from gofer.core.messages import AIMessage, HumanMessage, Message
from gofer.core.text import as_text
from gofer.drivers.jobs import Flow, Job, wait
from gofer.pipes.messages import read_messages, to_langchain, transcript
from gofer.tools.langchain import is_langchain

_OWNER = "gofer_user"


class BaseChatMessageHistory:
    """A subclass has `messages` and `clear`, and either `add_message` or `add_messages`."""

    messages: list[Message]

    def get_messages(self) -> list[Message]:
        return self.messages

    def add_user_message(self, message: str | HumanMessage) -> None:
        self.add_message(HumanMessage(message) if isinstance(message, str) else message)

    def add_ai_message(self, message: str | AIMessage) -> None:
        self.add_message(AIMessage(message) if isinstance(message, str) else message)

    def add_message(self, message: Message) -> None:
        if type(self).add_messages is BaseChatMessageHistory.add_messages:
            raise NotImplementedError(f"Give {type(self).__name__} add_message or add_messages.")
        self.add_messages([message])

    def add_messages(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self.add_message(message)

    def clear(self) -> None:
        raise NotImplementedError(f"Give {type(self).__name__} a clear method.")

    async def aget_messages(self) -> list[Message]:
        return self.messages

    async def aadd_message(self, message: Message) -> None:
        await self.aadd_messages([message])

    async def aadd_messages(self, messages: Iterable[Message]) -> None:
        self.add_messages(messages)

    async def aclear(self) -> None:
        self.clear()

    def __str__(self) -> str:
        return transcript(self.messages)


class ChatMessageHistory(BaseChatMessageHistory):
    """A history in a list."""

    def __init__(self, messages: Iterable[Message] = (), *, session_id: str | None = None) -> None:
        self.messages = read_messages(messages)

    def add_messages(self, messages: Iterable[Message]) -> None:
        self.messages += read_messages(messages)

    def clear(self) -> None:
        self.messages = []


InMemoryChatMessageHistory = ChatMessageHistory


def open_history(history: Any, user: str | None) -> Flow[Sequence[Any]]:
    """Give a history's messages. Like a conversation, it belongs to the first user who has it.

    The object is marked, and so is each question, for a stored history outlives its objects.
    """
    read = Job(lambda: getattr(history, "messages", ()), twin_of(history, "aget_messages"))
    messages: Sequence[Any] = yield from wait(read)
    owners = {getattr(each, "additional_kwargs", {}).get(_OWNER) for each in messages}
    marks = getattr(history, "__dict__", {})
    if user is not None and owners <= {None, user}:
        marks.setdefault(_OWNER, user)
    if not owners | {marks.get(_OWNER)} <= {None, user}:
        raise WrongUser(
            "This memory or history belongs to another user. Give each user one of their own, "
            "or leave it out and pass conversation= with each call."
        )
    return messages


def claim_memory(memory: Any, user: str | None) -> Flow[None]:
    """Refuse a memory that is another user's, or that is made of one."""
    if is_langchain(memory, "CombinedMemory"):
        for part in memory.memories:
            yield from claim_memory(part, user)
    elif is_langchain(memory, "ReadOnlySharedMemory"):
        yield from claim_memory(memory.memory, user)
    else:
        yield from open_history(getattr(memory, "chat_memory", memory), user)


def twin_of(history: Any, method: str, *args: Any) -> Callable[[], Any] | None:
    """Return a history's async method, if its database allows no other."""
    is_async = getattr(history, "async_mode", False)
    return partial(getattr(history, method), *args) if is_async else None


def for_history(history: object, messages: Iterable[Any]) -> list[Any]:
    """Give messages a history's owner, and the classes that it holds: gofer's, or LangChain's."""
    converted = read_messages(messages)
    if owner := getattr(history, _OWNER, None):
        converted = [
            replace(each, additional_kwargs={**each.additional_kwargs, _OWNER: owner})
            if isinstance(each, HumanMessage)
            else each
            for each in converted
        ]
    return list(map(to_langchain, converted)) if is_langchain(history) else converted


def answer_of(output: Any) -> AIMessage:
    """Turn an executor's output into the message that a history keeps of it."""
    is_blocks = isinstance(output, list) and all(
        isinstance(b, dict) and "type" in b for b in output
    )
    return AIMessage("".join(b.get("text", "") for b in output) if is_blocks else as_text(output))


@dataclass
class ConversationBufferMemory:
    """Gives a prompt every question and answer so far, as `memory_key`.

    As in classic, other options are ignored, such as the `k` and `llm` of other memories.
    """

    memory_key: str = "history"
    return_messages: bool = False
    """Give a list of messages, for a `MessagesPlaceholder`, in place of a transcript."""
    chat_memory: Any = field(default_factory=ChatMessageHistory)
    input_key: str | None = None
    output_key: str | None = None
    human_prefix: str = "Human"
    ai_prefix: str = "AI"

    @property
    def memory_variables(self) -> list[str]:
        return [self.memory_key]

    @property
    def buffer(self) -> list[Message] | str:
        return self.buffer_as_messages if self.return_messages else self.buffer_as_str

    @property
    def buffer_as_messages(self) -> list[Message]:
        return read_messages(self.chat_memory.messages)

    @property
    def buffer_as_str(self) -> str:
        return transcript(self.buffer_as_messages, self.human_prefix, self.ai_prefix)

    def load_memory_variables(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        return {self.memory_key: self.buffer}

    def save_context(self, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
        asked = {name: value for name, value in inputs.items() if name != self.memory_key}
        question = pick(asked, self.input_key, "input", "input_key")
        answer = pick(outputs, self.output_key, "output", "output_key")
        turn = [HumanMessage(as_text(question)), answer_of(answer)]
        self.chat_memory.add_messages(for_history(self.chat_memory, turn))

    def clear(self) -> None:
        self.chat_memory.clear()


@dataclass
class ConversationBufferWindowMemory(ConversationBufferMemory):
    """Keeps everything, and gives a prompt the last `k` questions and answers."""

    k: int = 5

    @property
    def buffer_as_messages(self) -> list[Message]:
        return last_messages(self.chat_memory.messages, 2 * self.k)


def pick(values: Mapping[str, Any], chosen: str | None, usual: str, option: str) -> Any:
    """Pick the value to remember: the chosen one, the only one, or the one with the usual name."""
    name = chosen or (next(iter(values)) if len(values) == 1 else usual)
    if name not in values:
        raise UsageError(f"Set {option} to the one to remember, among {', '.join(values)}.")
    return values[name]
