"""JSON and server-sent events that carry any text, even half a surrogate pair."""

import json
import time
from collections.abc import AsyncIterable, AsyncIterator
from dataclasses import is_dataclass
from urllib.parse import quote

from fastapi import Request
from fastapi.responses import JSONResponse, StreamingResponse

from gofer.core.messages import File
from gofer.core.packing import to_json
from gofer.core.text import to_jsonable
from gofer.runners.local import QUIET_SECONDS


class Json(JSONResponse):
    def render(self, content: object) -> bytes:
        text = json.dumps(content, ensure_ascii=False, default=_fields)
        return text.encode(errors="backslashreplace")


def _fields(value: object) -> object:
    return vars(value) if is_dataclass(value) else to_jsonable(value)


class EventStream(StreamingResponse):
    """Sends each text as it comes. An empty one becomes a comment if the line has been quiet."""

    media_type = "text/event-stream"

    def __init__(self, texts: AsyncIterable[str], status_code: int = 200) -> None:
        # Nobody passes `status_code`, but FastAPI reads its default to describe the route.
        super().__init__(_kept_alive(texts), status_code, {"X-Accel-Buffering": "no"})


def sse(data: object, id: int | None = None) -> str:
    return ("" if id is None else f"id: {id}\n") + f"data: {to_json(data)}\n\n"


def file_url(request: Request, run_id: str, file: File) -> str:
    """A whole address, since the page that shows it may be another site's."""
    path = f"{request.scope.get('root_path', '')}/runs/{quote(run_id, '')}/files/{file.digest}"
    return str(request.url.replace(path=path, query=""))


async def _kept_alive(texts: AsyncIterable[str]) -> AsyncIterator[str]:
    last = time.monotonic()
    async for text in texts:
        if text or time.monotonic() - last >= QUIET_SECONDS:
            yield text or ": still here\n\n"
            last = time.monotonic()
