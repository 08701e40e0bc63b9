"""The tool with which a model reads on in a result that was cut. It is offered once one is."""

from pydantic import NonNegativeInt, TypeAdapter
from typing_extensions import TypedDict

from gofer.core.errors import ToolException
from gofer.core.requests import ToolSpec
from gofer.core.run import Run
from gofer.core.text import as_text
from gofer.core.view import READER, page_of
from gofer.tools.tool import Tool

SPEC = ToolSpec(
    READER,
    "Read more of a tool's result that was cut.",
    {
        "type": "object",
        "properties": {"result": {"type": "integer"}, "start": {"type": "integer"}},
        "required": ["result", "start"],
    },
)


class _Place(TypedDict):
    result: NonNegativeInt
    start: NonNegativeInt


def reader(run: Run) -> Tool:
    def read(result: int, start: int) -> str:
        if result >= len(run.calls) or (ended := run.calls[result].ended) is None:
            raise ToolException(f"There is no result {result}. Use the number in the cut's notice.")
        text = as_text(ended.result)
        if start >= len(text):
            raise ToolException(f"Result {result} has only {len(text)} characters.")
        return page_of(text, result, start, run.view.bounds.page)

    return Tool(READER, read, args_schema=TypeAdapter(_Place), idempotent=True)
