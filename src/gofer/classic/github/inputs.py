"""Read the one string that each of classic's GitHub tools takes."""

import re

from gofer.core.errors import ToolException

_EDIT = re.compile(
    r"(?P<path>[^\n]*?)\s*OLD <<<<(?P<old>.*?)>>>> OLD\s*NEW <<<<(?P<new>.*)>>>> NEW\s*", re.DOTALL
)


def bare(text: str) -> str:
    """Drop the spaces and quotes around a name."""
    return text.strip().strip("\"'`").strip()


def heading_and_body(text: str) -> tuple[str, str]:
    """Split off the first line, and the blank line after it if there is one."""
    heading, _, body = text.lstrip().partition("\n")
    if "\\n" in heading and not body:  # the whole text would become a title or a file's name
        raise ToolException("End the first line with a real blank line, and not with \\n.")
    return heading.strip(), re.sub(r"\A\r?\n", "", body)


def read_comment(text: str) -> tuple[int, str]:
    found = re.fullmatch(r"#?(\d{1,10})[\s:：,]+(\S.*)", text.strip(), re.DOTALL)
    if not found:
        raise ToolException("Give the issue's number, a blank line, and then the comment.")
    return int(found[1]), found[2]


def read_path(text: str) -> str:
    """Make a path relative to the repository's root, which is the empty path."""
    parts = [part for part in bare(text).split("/") if part not in ("", ".")]
    if ".." in parts:  # in a URL it would lead out of the contents, to any other endpoint
        raise ToolException("A path cannot contain '..'. Give it from the repository's root.")
    return "/".join(parts)


def read_ref(text: str) -> str:
    """Give a branch or a tag its one short name, so that the base branch has no second spelling."""
    name = re.sub(r"\A((refs/)?heads/)+", "", bare(text))
    if name in ("", "HEAD", "@") or re.search(
        r"[\x00-\x20~^:?*[\\]|\.\.|//|@{|(^|/)\.|^/|/$", name
    ):
        raise ToolException(
            f"{text!r:.100} cannot name a branch or a tag. Use letters, digits and hyphens."
        )
    return name


def read_edit(text: str) -> tuple[str, str, str]:
    """Return the path, the old text and the new text."""
    found = _EDIT.fullmatch(text.replace("\r\n", "\n").lstrip())
    if not found:
        raise ToolException(
            "Write the change in this form:\nthe path\n"
            "OLD <<<<\nthe text to replace\n>>>> OLD\nNEW <<<<\nthe new text\n>>>> NEW"
        )
    return read_path(found["path"]), _inside(found["old"]), _inside(found["new"])


def _inside(block: str) -> str:
    """Drop what belongs to the markers' own lines. Indentation is part of the text."""
    if "\n" not in block:
        return block.strip()
    return re.sub(r"\A *\n|\n *\Z", "", block)


def replace_once(content: str, old: str, new: str) -> str:
    """Replace the only occurrence of `old`, keeping the file's own line ends."""
    if "\r\n" in content and ("\n" not in old or old not in content):
        old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
    count = content.count(old)
    if count == 0:
        raise ToolException("The OLD text is not in the file. Read the file, and copy it exactly.")
    if count > 1:
        raise ToolException(
            f"The OLD text is in the file {count} times. Add the lines around it to single one out."
        )
    return content.replace(old, new)
