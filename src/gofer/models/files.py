"""Attached files: as text for a model that cannot take them, and as parts for one that can."""

import logging
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from gofer.core.errors import GoferError, ModelError
from gofer.core.messages import AIMessage, File, HumanMessage, Message, ToolMessage, attachments_of
from gofer.core.requests import Request
from gofer.tools.execute import LONG_PDF

IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""The types that every provider with vision takes."""
PDF = "application/pdf"

log = logging.getLogger("gofer.models")


def files_in(messages: Iterable[Message]) -> list[File]:
    return [file for message in messages for file in message.files]


def fit_files(request: Request, takes: Callable[[str], bool], model: str) -> Request:
    """Replace each file whose media type a model does not take with its text.

    A file with no text is an error in the question. In a tool's result or an earlier turn it
    becomes a note to the model, or one screenshot would end the run and its conversation.
    """
    messages, question = list(request.messages), question_start(request.messages)
    for index, message in enumerate(messages):
        if isinstance(message, HumanMessage | ToolMessage) and message.files:
            kept = tuple(file for file in message.files if takes(file.media_type))
            if len(kept) == len(message.files):
                continue
            key = ("fitted", *(file.media_type for file in kept))
            if key not in message.encoded:  # reading a PDF is too slow to repeat at each step
                message.encoded[key] = _with_text(message, kept, model)
            messages[index], problems = message.encoded[key]
            if problems and index >= question and isinstance(message, HumanMessage):
                raise ModelError(f"{model}: {' '.join(problems)}")
    return replace(request, messages=messages)


def by_name(message: Message, takes: Callable[[str], bool]) -> Message:
    """Only name the attachments that are long, or of a type that the model does not take.

    This is for a model whose tools can open them.
    """
    if not (isinstance(message, HumanMessage) and message.files):
        return message
    given = attachments_of(message)
    named = [f for f in given if not takes(f.media_type) or f.estimated_tokens > LONG_PDF]
    kept = tuple(file for file in message.files if file not in named)
    notes = [f"[In your working folder: {file.label}, {len(file.data):,} bytes]" for file in named]
    shown: Message = message.encoded.setdefault(("named", *notes), with_notes(message, kept, notes))
    return shown if named else message


def question_start(messages: Sequence[Message]) -> int:
    """Find where the latest turn begins, which is after the last answer."""
    answers = (n for n, m in enumerate(messages, 1) if isinstance(m, AIMessage) and not m.all_calls)
    return max(answers, default=0)


def _with_text(
    message: HumanMessage | ToolMessage, kept: tuple[File, ...], model: str
) -> tuple[Message, list[str]]:
    """Return a message that has only the kept files, and why any other gave no text."""
    texts, problems = [], []
    for file in message.files:
        if file in kept:
            continue
        try:
            # A file must not be able to close its tag, and go on as if it were the user.
            text = _text_of(file).replace("</file", r"<\/file")
            texts.append(f"<file name={file.name or file.media_type!r}>\n{text}\n</file>")
        except GoferError as error:
            log.info("%s is not shown a file. %s", model, error)
            texts.append(f"[A file cannot be shown to you. {error}]")
            problems.append(str(error))
    return with_notes(message, kept, texts), problems


def with_notes(
    message: HumanMessage | ToolMessage, kept: tuple[File, ...], texts: list[str]
) -> Message:
    if isinstance(message, HumanMessage) and isinstance(message.content, list):
        parts = [*message.content, *({"type": "text", "text": text} for text in texts)]
        return replace(message, content=parts, files=kept)
    content = "\n\n".join(filter(None, [str(message.content), *texts]))
    return replace(message, content=content, files=kept)


def _text_of(file: File) -> str:
    if file.media_type in IMAGES:
        raise ModelError(f"The model takes no images, so {file.label} needs a model with vision.")
    if file.media_type.startswith("image/") and "svg" not in file.media_type:
        raise ModelError(f"The model cannot take {file.label}. Save it as PNG or JPEG.")
    from gofer.reading import read_text

    return read_text(file.data, file.name or f"a file of type {file.media_type}")


def content_parts(message: HumanMessage | ToolMessage) -> list[dict[str, Any]]:
    """A message's text and files in the Chat Completions format, which the others convert."""
    if isinstance(message.content, list):
        return [*message.content, *_file_parts(message.files)]
    text = [{"type": "text", "text": message.content}] if message.content else []
    return [*text, *_file_parts(message.files)]


def _file_parts(files: Iterable[File]) -> Iterator[dict[str, Any]]:
    for file in files:
        url = f"data:{file.media_type};base64,{b64encode(file.data).decode()}"
        if file.name:  # a question may speak of a file by its name
            yield {"type": "text", "text": f"[File: {file.name}]"}
        if file.media_type.startswith("image/"):
            yield {"type": "image_url", "image_url": {"url": url}}
        else:
            name = file.name or f"file.{file.media_type.rpartition('/')[2]}"
            yield {"type": "file", "file": {"filename": name, "file_data": url}}


def with_files_from_user(messages: Sequence[Message]) -> list[Message]:
    """Repeat the files of tools' results in user messages, for formats whose results are only text.

    Those go after all the results of a turn, which nothing may separate.
    """
    arranged: list[Message] = []
    for _, group in groupby(messages, key=type):
        arranged += (neighbours := list(group))
        for result in neighbours:
            if isinstance(result, ToolMessage) and result.files:
                source = f"The tool returned these files in call {result.tool_call_id}:"
                message = HumanMessage(source, files=result.files)
                arranged.append(result.encoded.setdefault("files from user", message))
    return arranged
