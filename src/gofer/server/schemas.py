"""What the runs API takes and gives. These classes are its OpenAPI description."""

from dataclasses import dataclass, fields
from typing import Annotated, Any

from pydantic import AfterValidator, Base64Bytes, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from gofer.core.calls import Decision, Pending
from gofer.core.events import Reason, Status
from gofer.core.usage import Usage
from gofer.runtime.inputs import LONGEST_ID
from gofer.store.store import RunInfo


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("an id cannot hold control characters")
    return text


Id = Annotated[str, Field(min_length=1, max_length=LONGEST_ID), AfterValidator(_printable)]


class Body(BaseModel):
    # A misspelt `call` must not approve every call.
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Camel(BaseModel):
    """A part of a JavaScript client's request."""

    model_config = ConfigDict(alias_generator=to_camel, use_attribute_docstrings=True)


class Upload(Body):
    data: Base64Bytes
    media_type: str = Field("application/octet-stream", pattern=r"^[\w.+-]+/[\w.+-]+$")
    name: str | None = Field(None, max_length=255)


class NewRun(Body):
    input: str
    """The question."""
    conversation: Id | None = None
    run_id: Id | None = None
    """Choose one to make the request safe to repeat."""
    files: list[Upload] = []
    replaces: Id | None = None
    """The run whose turn leaves the conversation, with those after it."""


class Approval(Body):
    call: str | None = None
    """The id of a pending call. Without one, all of them."""
    args: dict[str, Any] | None = None
    """Arguments to use in place of the model's."""


class Denial(Body):
    call: str | None = None
    """The id of a pending call. Without one, all of them."""
    reason: str = ""
    """The model is told this."""


class Text(Body):
    input: str
    id: Id | None = None
    """Choose one to make the request safe to repeat."""


class Answer(Body):
    answer: Any
    """Text or, if the question has a schema, any JSON value that fits it."""
    call: str | None = None
    """The id of the pending question. It is needed if there are several, and to repeat safely."""


class Resumption(Body):
    decisions: list[Decision] = []


@dataclass
class RunSummary:
    id: str
    agent: str
    question: str
    conversation: str | None
    status: Status
    reason: Reason | None
    started_at: float
    updated_at: float
    seconds: float
    steps: int
    usage: Usage
    user: str | None
    failed_calls: int
    queued: bool
    interrupted: bool
    uncertain: bool
    replaced: bool

    @staticmethod
    def of(info: RunInfo) -> "RunSummary":
        return RunSummary(**{each.name: getattr(info, each.name) for each in fields(RunSummary)})


@dataclass
class DeliveredFile:
    name: str | None
    media_type: str
    size: int
    digest: str
    """It is at `/runs/ID/files/DIGEST`."""


@dataclass
class RunDetail(RunSummary):
    output: Any = None
    files: tuple[DeliveredFile, ...] = ()
    answered_by: str | None = None
    """The agent that spoke last, if a hand-off made it another than `agent`."""
    attachments: tuple[DeliveredFile, ...] = ()
    """The files that came with the question."""
    error: str | None = None
    pending: tuple[Pending, ...] = ()
    limit: Reason | None = None
    """The limit that must be raised before a stopped run can resume."""
    refused_step: str | None = None
    """A failed workflow's last step, if it was denied or given up. No resume tries it again."""


@dataclass
class ModelRequest:
    """Messages and tools are in the store's format."""

    model: str
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]]
    tool_choice: str
    options: dict[str, Any]
    not_kept: list[str]
    """The other options that were sent. Their values might hold a key, and are never stored."""
    left_out: list[str] | None
    """What was not sent, as the server does not take it. It is null if no reply came."""


@dataclass
class Served:
    """`agent` is null if the server only shows a store."""

    agent: str | None
    model: str | None
    tools: list[str]


@dataclass
class ErrorDetail:
    message: str
    type: str
    param: str | None
    code: str | None
    run_id: str | None = None
    """That of a chat request, if one had begun."""


@dataclass
class Error:
    error: ErrorDetail
