"""Moving LangChain programs to gofer by their imports alone. No program is imported or run."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gofer.classic.migrate import files
from gofer.classic.migrate.files import Piece, Source
from gofer.classic.migrate.program import OLDER_CALLS, Note, Program
from gofer.classic.migrate.rewrite import rewrite_imports

_Parsed = list[tuple[Piece, str, ast.Module]]


@dataclass
class Migration:
    """What is to change. Nothing has been written yet."""

    changed: list[Source] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    unreadable: list[Note] = field(default_factory=list)
    packages: set[str] = field(default_factory=set)
    extras: set[str] = field(default_factory=set)

    def skip(self, place: str, error: Exception) -> None:
        line, why = (error.lineno, error.msg) if isinstance(error, SyntaxError) else (1, error)
        advice = "Mend it, and migrate again."
        self.unreadable.append(Note(place, line or 1, f"Left as it is: {why}. {advice}"))


def plan(paths: Iterable[Path]) -> Migration:
    """Work out the new imports of these files, and of those in these folders."""
    migration = Migration()
    parsed = dict(_parse(files.find(paths), migration))
    for sources in _programs(parsed):
        pieces = [each for source in sources for each in parsed[source]]
        program = Program((piece.place, tree) for piece, _, tree in pieces)
        for source in sources:
            _rewrite(parsed[source], program, migration)
        migration.notes += program.notes()
        migration.packages |= program.packages()
        migration.extras |= program.extras()
    migration.changed = [s for s in parsed if any(p.after != p.before for p in s.pieces)]
    return migration


def _rewrite(pieces: _Parsed, program: Program, migration: Migration) -> None:
    """Rewrite one file. Of a notebook's cells, only the first needs the older calls imported."""
    lacks = program.needs_older_calls and not any(OLDER_CALLS in code for _, code, _ in pieces)
    for piece, code, _ in pieces:
        if "langchain" in code:
            try:
                piece.update(rewrite_imports(code, program.route, OLDER_CALLS if lacks else None))
            except (SyntaxError, RecursionError) as error:
                migration.skip(piece.place, error)
            lacks = lacks and OLDER_CALLS not in piece.after


def _parse(paths: list[Path], migration: Migration) -> Iterator[tuple[Source, _Parsed]]:
    """Parse what can be parsed. The rest is reported, if it has to do with LangChain."""
    for path in paths:
        data = b"langchain"
        try:
            data = path.read_bytes()
            source = files.read(path, data)
        except (OSError, SyntaxError, ValueError) as error:
            if b"langchain" in data.replace(b"\0", b""):
                migration.skip(str(path), error)
            continue
        pieces = []
        for piece in source.pieces:
            try:
                pieces.append((piece, *piece.parse()))
            except (SyntaxError, ValueError, RecursionError) as error:
                if "from langchain" in piece.before:
                    migration.skip(piece.place, error)
        yield source, pieces


def _programs(parsed: dict[Source, _Parsed]) -> Iterator[list[Source]]:
    """Group the files that import one another, since one may hand another's model to a chain."""
    by_module = defaultdict(list)
    for source in parsed:
        path = source.path.resolve()
        if path.suffix == ".py":
            by_module[path.parent.name if path.stem == "__init__" else path.stem].append(source)
    linked = defaultdict(list)
    for source, pieces in parsed.items():
        for name in {name for _, _, tree in pieces for name in _local_names(tree)}:
            # Lessons in neighbouring folders each have a `tools.py` of their own.
            beside = [s for s in by_module[name] if s.path.parent == source.path.parent]
            for other in beside or by_module[name]:
                linked[source].append(other)
                linked[other].append(source)
    seen: set[Source] = set()
    for first in parsed:
        if first not in seen:
            seen.add(first)
            group = [first]
            for source in group:
                group += [other for other in dict.fromkeys(linked[source]) if other not in seen]
                seen.update(linked[source])
            yield group


def _local_names(tree: ast.Module) -> Iterator[str]:
    """Yield every word of an import that could be the name of one of the user's modules."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", None) or ""
            if not module.startswith(("langchain", "gofer")):
                yield from module.split(".")
                yield from (word for alias in node.names for word in alias.name.split("."))
