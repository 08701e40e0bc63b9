"""From what an MCP server sends back to a tool's result."""

from __future__ import annotations

import base64
import json
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from gofer.core.errors import GoferError
from gofer.core.messages import MAX_FILE_BYTES, File
from gofer.reading import read_text

if TYPE_CHECKING:
    from mcp import types

_ATTACHED = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")


def value_of(result: types.CallToolResult) -> Any:
    """Give the structured content, with any text that does not repeat it. Or give the text."""
    texts = [_text(block) for block in result.content if not _attachment(block)]
    data = result.structured_content
    attached = [_base64(found) for found in map(_attachment, result.content) if found]
    if attached and any(each in json.dumps(data) for each in attached):
        data = None  # it is the file over again
    if not data:
        return "\n".join(texts) if texts or data is None else data
    if not isinstance(data, dict):
        data = {"result": data}
    parts = [data, *data.values()]
    # A value that is not an object is sent in one, and a list's text comes an item at a time.
    value = data["result"] if data.keys() == {"result"} else data
    if isinstance(value, list) and len(value) == len(texts) and all(map(_repeats, texts, value)):
        return value
    rest = [text for text in texts if not any(_repeats(text, part) for part in parts)]
    if rest:
        return {"_text": "\n".join(rest), **data}
    is_only_text = len(data) == 1 and parts[1] in texts
    return parts[1] if is_only_text else value


def files_of(result: types.CallToolResult) -> list[File]:
    return [_file(found) for found in map(_attachment, result.content) if found]


def result_schema(listed: types.Tool) -> dict[str, Any]:
    """Describe what `value_of` gives for this tool."""
    schema = listed.output_schema or {}
    fields = schema.get("properties", {})
    only = next(iter(fields.values())) if len(fields) == 1 else None
    if not schema or (isinstance(only, dict) and only.get("type") == "string"):
        return {"type": "string"}
    is_wrapped = isinstance(only, dict) and "result" in fields
    return {"$defs": schema.get("$defs", {}), **fields["result"]} if is_wrapped else schema


def _attachment(block: types.ContentBlock) -> Any:
    """The image or PDF in a block, if it has one."""
    content = block.resource if block.type == "resource" else block
    fits = 0 < len(_bytes(content)) <= MAX_FILE_BYTES
    return content if fits and _file(content).media_type in _ATTACHED else None


def _file(content: Any) -> File:
    """A `File` knows a picture or a PDF by its bytes, whatever type the server gave it."""
    return File(_bytes(content), content.mime_type or "", _name(content))


def _name(content: object) -> str | None:
    return unquote(getattr(content, "uri", "").rpartition("/")[2]) or None


def _base64(content: object) -> str:
    return getattr(content, "data", "") or getattr(content, "blob", "")


def _bytes(content: object) -> bytes:
    try:
        return base64.b64decode(_base64(content) + "==")  # some servers leave the padding off
    except ValueError:
        return b""


def _repeats(text: str, value: object) -> bool:
    try:
        return text == value or json.loads(text) == value
    except (ValueError, RecursionError):
        return False


def _text(block: types.ContentBlock) -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        size = f"{block.size:,} bytes" if block.size else None
        about = "; ".join(filter(None, [block.title, block.description, block.mime_type, size]))
        return f"{block.name}: {block.uri}" + (f" ({about})" if about else "")
    if block.type != "resource":
        return f"[Left out: {block.mime_type} content, which a model cannot be shown.]"
    content = block.resource
    try:
        text = getattr(content, "text", None)
        if text is None:
            text = read_text(base64.b64decode(_base64(content) + "=="), _name(content) or "")
    except (GoferError, ValueError) as error:
        return f"[Left out: {content.uri} ({content.mime_type or 'binary'}). {error}]"
    return f"[{content.uri}]\n{text}"
