"""Agent Skills: folders of instructions that a model loads when a task calls for them."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from gofer.core.errors import ToolException, UsageError
from gofer.core.messages import File
from gofer.core.text import shorten
from gofer.parsing.coerce import closest
from gofer.toolkits.bounds import MAX_TEXT_CHARS, cut, cut_lines
from gofer.toolkits.contents import bytes_of, explained, picture, text_of
from gofer.toolkits.folder import SKILL_FILE, Folder, skills_in_use
from gofer.tools.decorator import tool
from gofer.tools.tool import Tool

MAX_BYTES = 1_000_000
MAX_DESCRIPTION = 2_048
"""Twice the specification's, which some published skills exceed."""

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_BARE_VALUE = re.compile(r"^([\w-]+):[ \t]+(?![\"'|>\s])", re.MULTILINE)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    compatibility: str
    body: str
    folder: Folder


class SkillToolkit:
    """The skills in `folder`: each of its folders that has a `SKILL.md`, or else itself.

    Their names and descriptions go in the prompt, and the model loads the rest when it needs it.
    """

    def __init__(self, folder: str | Path) -> None:
        self.root = Folder(folder).root
        self._skills: dict[str, Skill] = {}
        places = [each for each in sorted(self.root.iterdir()) if (each / SKILL_FILE).is_file()]
        if not (places or (self.root / SKILL_FILE).is_file()):
            raise UsageError(
                f"{folder} has no skills. Name the folder whose folders each have a {SKILL_FILE}."
            )
        for skill in map(_read, map(Folder, places or [self.root])):
            first = self._skills.setdefault(skill.name, skill)
            if first.folder.root != skill.folder.root:
                raise UsageError(
                    f"The skills in {first.folder.root} and {skill.folder.root} are both named "
                    f"{skill.name!r}. Give one another name."
                )
        skills_in_use.update([self.root, *(skill.folder.root for skill in self._skills.values())])

    def get_tools(self) -> list[Tool]:
        listed = (f"- {skill.name}: {skill.description}" for skill in self._skills.values())
        opening = "If one of these skills suits a task, call load_skill first and do as it says."
        catalog = "\n".join([opening, *listed])
        load = tool(
            "load_skill", idempotent=True, pinned=True, keep_result=True, instructions=catalog
        )
        return [load(self._load), tool("read_skill_file", idempotent=True, pinned=True)(self._file)]

    def _load(self, name: str) -> str:
        """Get a skill's instructions."""
        try:
            skill = _read(self._named(name).folder)  # it may have been edited since the start
        except UsageError as error:
            raise ToolException(str(error)) from None
        parts = [skill.body or skill.description]
        if skill.compatibility:
            parts.append(f"[This skill needs: {skill.compatibility}]")
        if others := [path for path, _ in skill.folder.scan() if path != SKILL_FILE]:
            parts.append(
                f"[Its paths start at {skill.folder.root}. Read its files with read_skill_file:]\n"
                + cut_lines(others, "read_skill_file also lists a folder.", 2_000)
            )
        return "\n\n".join(parts)

    def _file(self, name: str, path: str) -> str | File:
        """Read one of a skill's files."""
        folder = self._named(name).folder
        with explained(path, "load_skill lists the files."):
            file = folder.resolve(path)
            if file.is_dir():
                paths = (path for path, _ in folder.scan(file))
                return cut_lines(paths, "Name a folder in it.") or "It is empty."
            data = bytes_of(file)
            shown = picture(data, file.name) or cut(text_of(data, file.name), limit=MAX_TEXT_CHARS)
        return shown or "It is empty."

    def _named(self, name: str) -> Skill:
        if (skill := self._skills.get(name.strip())) is None:
            alike = closest(name, self._skills) if len(self._skills) > 12 else self._skills
            raise ToolException(f"There is no skill {name!r}. Try one of: {', '.join(alike)}.")
        return skill


def _read(folder: Folder) -> Skill:
    named = folder.root / SKILL_FILE
    try:
        with explained(str(named), "Mend it, or move its folder away."):
            data = bytes_of(folder.resolve(SKILL_FILE), MAX_BYTES)
            found = _FRONT_MATTER.match(text_of(data, SKILL_FILE).lstrip("\ufeff"))
        if not found:
            raise UsageError("Start it with its name and description, between two lines of ---.")
        fields = _fields(found[1].replace("\xa0", " "))  # as copied from a web page
        name, description, compatibility = (
            " ".join(value.split()) if isinstance(value := fields.get(key), str) else ""
            for key in ("name", "description", "compatibility")
        )
        if not description:
            raise UsageError("Give it a line such as `description: What it does, and when.`")
    except (ToolException, UsageError) as error:
        raise UsageError(f"The skill {named} cannot be used. {error}") from None
    description = shorten(description, MAX_DESCRIPTION)
    return Skill(name or folder.root.name, description, compatibility, found[2].strip(), folder)


def _fields(front_matter: str) -> dict[str, Any]:
    """Read YAML with every value as text, so that a skill can be named `404` or `no`."""
    try:
        try:
            fields = yaml.load(front_matter, yaml.BaseLoader)
        except yaml.YAMLError:
            # Many skills have a bare ": " in a value, which YAML allows only in a block.
            fields = yaml.load(_BARE_VALUE.sub(r"\1: >-\n ", front_matter), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        problem = getattr(error.__context__ or error, "problem", error)
        raise UsageError(f"Its front matter is not YAML: {problem}.") from None
    return fields if isinstance(fields, dict) else {}
