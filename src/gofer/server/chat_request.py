"""A Chat Completions request, and the inputs of the run that answers it."""

from base64 import b64decode
from typing import Any, Literal

from pydantic import BaseModel, field_validator

from gofer.core.messages import AIMessage, File, HumanMessage, Message, SystemMessage
from gofer.server.errors import HTTPError


class Picture(BaseModel, extra="allow"):
    url: str


class Document(BaseModel):
    file_data: str
    filename: str | None = None


class Part(BaseModel):
    type: Literal["text", "image_url", "file", "refusal"]
    text: str = ""
    image_url: Picture | None = None
    file: Document | None = None

    def as_file(self) -> File | None:
        if self.type in ("file", "image_url") and not getattr(self, self.type):
            raise HTTPError(400, f"A part of type {self.type} needs that field.", "messages")
        if self.file:
            return decoded_file(self.file.file_data, self.file.filename)
        url = self.image_url.url if self.image_url else ""
        return decoded_file(url, None) if url.startswith("data:") else None


def decoded_file(data_url: str, name: str | None) -> File:
    """Some clients send a file as bare base64, with no `data:` in front."""
    head, _, data = data_url.rpartition(",")
    media_type = head.removeprefix("data:").partition(";")[0] or "application/octet-stream"
    try:
        if head and not head.startswith("data:"):
            raise ValueError
        content = b64decode(data, validate=True)
    except ValueError:
        raise HTTPError(400, "A file must be a data: URL in base64.", "messages") from None
    return File(content, media_type, name)


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: list[Part] = []
    """Text, or a list of parts."""

    @field_validator("content", mode="before", json_schema_input_type=str | list[Part] | None)
    @staticmethod
    def _as_parts(content: object) -> object:
        return [{"type": "text", "text": content}] if isinstance(content, str) else content or []

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.content if part.text)

    @property
    def files(self) -> tuple[File, ...]:
        return tuple(filter(None, (part.as_file() for part in self.content)))

    @property
    def links(self) -> list[dict[str, Any]]:
        """Pictures given by address. The model's provider fetches those, and gofer never does."""
        pictures = (part.image_url for part in self.content if part.image_url)
        linked = (picture for picture in pictures if not picture.url.startswith("data:"))
        return [{"type": "image_url", "image_url": picture.model_dump()} for picture in linked]


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    """Fields such as `temperature` and `tools` are ignored: the agent has its own."""

    messages: list[ChatMessage]
    model: str = ""
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None

    def read(self, with_system: bool) -> tuple[dict[str, Any], tuple[File, ...]]:
        """Give the run's inputs, and the question's files."""
        rules = [m.text for m in self.messages if m.role in ("system", "developer") and m.text]
        turns = [m for m in self.messages if m.role not in ("system", "developer")]
        if not (turns and turns[-1].role == "user"):
            raise HTTPError(400, "The last message must be the user's.", "messages")
        *earlier, question = turns
        text, files = question.text if question.text.strip() else "", question.files
        if not (text or files or question.links):
            raise HTTPError(400, "The last message must hold text or a file.", "messages")
        history: list[Message] = (
            [SystemMessage("\n\n".join(rules))] if rules and with_system else []
        )
        history += filter(None, map(_remembered, earlier))
        if question.links:
            history.append(HumanMessage(question.links))
            text = text or "[The picture above was sent with no words.]"
        return {"input": text, "chat_history": history}, files


def _remembered(message: ChatMessage) -> Message | None:
    """Keep what was said. Calls of the client's own tools mean nothing to the agent."""
    if message.role == "assistant" and message.text:
        return AIMessage(message.text)
    if message.role != "user" or not (message.text or message.links or message.files):
        return None
    words = [{"type": "text", "text": message.text}] if message.text else []
    content = [*words, *message.links] if message.links else message.text
    return HumanMessage(content, files=message.files)
