"""The route that parses Markdown for the page, which makes elements of the tree that it gets."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import APIRouter, Body, Response
from markdown_it.token import Token

from gofer.parsing.markdown import MAX_DEPTH, parse_markdown
from gofer.server.responses import Json

MAX_CHARACTERS = 200_000
"""For all the texts of one request. The page shows a text that does not fit as it was written."""

router = APIRouter(include_in_schema=False)


@dataclass
class Node:
    tag: str
    attributes: dict[str, object] = field(default_factory=dict)
    children: list["Node | str"] = field(default_factory=list)


@router.post("/markdown")
def read_markdown(texts: Annotated[list[str], Body(embed=True, max_length=100)]) -> Response:
    trees, room = [], MAX_CHARACTERS
    for text in texts:
        fits = len(text) <= room
        trees.append(_tree(text) if fits else None)
        room -= len(text) * fits
    return Json(trees)


def _tree(text: str) -> list[Node | str] | None:
    path = [Node("")]
    for token in _flat(parse_markdown(text)):
        if token.nesting < 0:
            path.pop()
        elif token.type == "text":
            path[-1].children.append(token.content)
        else:
            tag = "pre" if token.type in ("fence", "code_block") else token.tag
            node = Node(tag, dict(token.attrs), [token.content] if token.content else [])
            if token.info and tag == "pre":
                node.attributes["language"] = token.info
            path[-1].children.append(node)
            if token.nesting:
                path.append(node)
        if len(path) > MAX_DEPTH:
            return None
    return path[0].children


def _flat(blocks: Iterable[Token]) -> Iterator[Token]:
    for block in blocks:
        if block.type == "inline":
            yield from block.children or ()
        else:
            yield block
