"""What a caller gives to start a run, checked and turned into its first event."""

from __future__ import annotations

import json
import mimetypes
import os
from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import Any, TypedDict, get_args

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from gofer.core.errors import Conflict, UsageError
from gofer.core.events import Started
from gofer.core.messages import MAX_FILE_BYTES, File
from gofer.core.text import json_bytes
from gofer.tools.caller import read_specs

LONGEST_ID = 200


class RunOptions(TypedDict, total=False):
    conversation: str | None
    run_id: str | None
    """Given the id of a run of the same question, that run is continued."""
    user: str | None
    """Whom the run serves. A conversation belongs to the user of its first run."""
    context: Any
    """Data for tools, hooks and instructions. It is stored with the run."""
    files: Iterable[File | str | os.PathLike[str]]
    replaces: str | None
    """The id of an earlier run. Its turn and those after it leave the conversation."""


def new_run(
    question: str | dict[str, Any],
    *,
    conversation: str | None = None,
    run_id: str | None = None,
    user: str | None = None,
    context: Any = None,
    files: Iterable[File | str | os.PathLike[str]] = (),
    replaces: str | None = None,
    caller_tools: Iterable[dict[str, Any]] = (),
    origin: dict[str, Any] | None = None,
    context_type: Any = None,
) -> Started:
    """Make the event that starts a run. `question` is a text, or a dict of all the inputs."""
    inputs = question if isinstance(question, dict) else {"input": check_question(question, files)}
    run_id = new_run_id() if run_id is None else run_id
    ids = {"run_id": run_id, "conversation": conversation, "user": user, "replaces": replaces}
    for name, value in ids.items():
        if value is not None:
            check_id(name, value)
    if replaces is not None and conversation is None:
        raise UsageError("replaces= takes a turn out of a conversation. Pass conversation= too.")
    files = [files] if isinstance(files, File | str | os.PathLike) else files
    return Started(
        run_id,
        inputs,
        conversation=conversation,
        origin=origin or {},
        user=user,
        context=None if context is None else _dump_context(context, context_type or type(context)),
        files=tuple(map(_as_file, files or ())),
        replaces=replaces,
        caller_tools=read_specs(caller_tools) if caller_tools else (),
    )


def new_run_id() -> str:
    return os.urandom(8).hex()


def check_question(question: object, files: object = None) -> str:
    """A question that has files needs no words."""
    if not (isinstance(question, str) and (question.strip() or files)):
        raise UsageError(f"The question is {question!r:.100}. Give it as text.")
    return question if question.strip() else ""  # providers refuse a text that is only space


def check_id(name: str, value: object) -> None:
    if not (isinstance(value, str) and 0 < len(value) <= LONGEST_ID and value.isprintable()):
        raise UsageError(
            f"{name} is {value!r:.50}. Give a text of 1 to {LONGEST_ID} printable characters."
        )


def check_same_question(new: Started, old: Started) -> None:
    same_owner = (new.conversation, new.user) == (old.conversation, old.user)
    same_owner &= new.replaces == old.replaces
    same_context = new.context in (None, old.context)
    same = (
        checksum(new) == checksum(old)
        if new.checksum or old.checksum
        else _asked(new) == _asked(old)
    )
    if not (same_owner and same_context and same):
        raise Conflict(
            f"Run {old.run_id} exists, with another question, conversation, user or context. "
            "Choose a new run id, or resume that run."
        )


def checksum(started: Started) -> str:
    """Kept short, so that redacted text cannot be guessed from it."""
    asked = json_bytes([started.run_id, _asked(started)])
    return started.checksum or blake2b(asked, digest_size=3).hexdigest()


def _asked(started: Started) -> object:
    """What a run was asked, less the inputs that a store does not give back as they were."""
    simple = {k: v for k, v in started.inputs.items() if type(v) in (str, int, float, bool)}
    return started.question, sorted(simple.items()), [file.digest for file in started.files]


def load_context(stored: Any, context_type: Any) -> Any:
    if stored is None:
        return None
    try:
        return _adapter(context_type or Any).validate_json(json.dumps(stored))
    except ValidationError as error:
        raise _misfit(error) from None


def accepts_none(context_type: Any) -> bool:
    return context_type in (Any, object) or type(None) in get_args(context_type)


def _dump_context(context: object, context_type: Any) -> Any:
    try:
        adapter = _adapter(context_type)
        value = adapter.validate_python(context)
        text = adapter.dump_json(value, by_alias=True, round_trip=True, warnings="error")
        if adapter.validate_json(text) == value:
            return json.loads(text)
    except ValidationError as error:
        raise _misfit(error) from None
    except (PydanticUserError, ValueError):  # it has no schema, or no JSON form
        pass
    raise UsageError(
        f"The context, a {type(context).__name__}, cannot be stored as JSON and read back the "
        "same. Keep plain data in it, and let tools reach live objects and secrets, such as "
        "connections and keys, through closures."
    )


def _misfit(error: ValidationError) -> UsageError:
    first = error.errors()[0]
    where = ".".join(map(str, first["loc"])) or "context"
    return UsageError(f"The context does not fit {error.title}. {where}: {first['msg']}.")


@lru_cache(64)
def _adapter(context_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(context_type)


def _as_file(given: object) -> File:
    if isinstance(given, File):
        return given
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"{given!r:.50} is not a file. Give a path, or File(data, media_type).")
    from gofer.store.sqlite import is_store_file

    path = Path(given).expanduser()
    if is_store_file(path):
        raise UsageError(f"{path} belongs to a store of runs, so it cannot be attached.")
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot attach {path}: {error.strerror}.") from None
    # Python's own table, since Windows' registry calls a CSV file an Excel workbook.
    media_type = mimetypes.MimeTypes().guess_type(path.name)[0]
    return File(data, media_type or "application/octet-stream", path.name)
