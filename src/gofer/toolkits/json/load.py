"""A file of JSON, JSON Lines or YAML, as Python's values."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from gofer.reading import UnreadableFile, decode, formats
from gofer.store.sqlite import is_store_file

MAX_DEPTH = 200
MAX_ALIASED_VALUES = 10_000_000

# YAML 1.2, as OpenAPI asks. PyYAML follows 1.1, where `no` is false and `12:30` is 750.
# A number that would lose a zero, such as the code 007 or the version 1.10, stays text.
_PLAIN_SCALARS = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(0|[1-9][0-9]*)\.(0|[0-9]*[1-9])",
    "merge": "<<",
}


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [
            (f"tag:yaml.org,2002:{tag}", re.compile(f"({pattern})$"))
            for tag, pattern in _PLAIN_SCALARS.items()
        ]
    }

    def construct_tagged(self, tag: str, node: yaml.Node) -> dict[str, Any]:
        """Show an application's own tag, such as CloudFormation's `!Ref`, as a key."""
        construct = getattr(self, f"construct_{node.id}")  # type: ignore[attr-defined]
        return {f"!{tag}": construct(node)}


_Loader.add_multi_constructor("!", _Loader.construct_tagged)


def load(path: Path) -> Any:
    if is_store_file(path):
        raise UnreadableFile(str(path), "it is a store of runs")
    with formats.reading(str(path)):
        text = decode(formats.read_bytes(path), str(path)).text.removeprefix("\ufeff")
    suffix = path.suffix.lower()
    is_json = suffix == ".json" or text.lstrip().startswith(("{", "["))
    try:
        if suffix in (".jsonl", ".ndjson"):
            return [json.loads(line) for line in text.split("\n") if line.strip()]
        return json.loads(text) if is_json and suffix not in (".yaml", ".yml") else _yaml(text)
    except RecursionError:
        problem = "it is nested too deeply"
    except json.JSONDecodeError as error:
        problem = f"it is not one JSON value, free of comments and trailing commas. {error}"
    except (yaml.YAMLError, ValueError) as error:
        problem = " ".join(str(error).replace('in "<unicode string>",', "at").split())
    raise UnreadableFile(str(path), problem)


def _yaml(text: str) -> Any:
    _check_size(text)
    documents = [each for each in yaml.load_all(text, _Loader) if each is not None]
    if not documents:
        raise ValueError("it is empty")
    return documents if len(documents) > 1 else documents[0]


def _check_size(text: str) -> None:
    """Deep nesting would crash the parser, and aliases can make a few lines vast or endless."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    total = aliased = 0
    for event in yaml.parse(text, _Loader):
        total += 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = total - start
        elif isinstance(event, yaml.AliasEvent):
            if any(event.anchor == anchor for anchor, _ in opened):
                raise ValueError(f"the alias *{event.anchor} is inside itself")
            total += sizes.get(event.anchor, 0)
            aliased += sizes.get(event.anchor, 0)
        if len(opened) > MAX_DEPTH:
            raise RecursionError
        if aliased > MAX_ALIASED_VALUES:
            raise ValueError(f"its aliases stand for over {MAX_ALIASED_VALUES:,} values")
