"""`gofer migrate`."""

import difflib
from argparse import ArgumentParser, Namespace
from pathlib import Path

from gofer.cli.output import say, show
from gofer.cli.status import Action, Status
from gofer.extras import install_command


def migrate(parser: ArgumentParser) -> Action:
    """Move a LangChain program to gofer by rewriting its imports. It is never run."""
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="a .py file, a notebook or a folder"
    )
    parser.add_argument("--write", action="store_true", help="apply the changes that are shown")
    return _migrate


def _migrate(args: Namespace) -> Status:
    from gofer.classic.migrate import files, plan

    migration = plan(args.paths)
    written = 0
    for source in migration.changed:
        for piece in source.pieces:
            before, after = piece.before.splitlines(), piece.after.splitlines()
            for line in difflib.unified_diff(before, after, piece.place, piece.place, lineterm=""):
                show(line)
        if args.write:
            try:
                files.write(source)
                written += 1
            except OSError as error:
                migration.skip(str(source.path), error)
    for note in sorted({*migration.notes, *migration.unreadable}):
        say(str(note))

    if not migration.changed:
        say("Nothing to change.")
    elif args.write:
        say(f"Changed {_files(written)}.")
    else:
        say(f"Would change {_files(len(migration.changed))}. Add --write to do so.")
    if migration.packages or migration.extras:
        say("The program needs:")
    if migration.packages:
        say(f"  pip install -U {' '.join(sorted(migration.packages))}")
    if migration.extras:
        say(f"  {install_command(','.join(sorted(migration.extras)))}")
    return Status.FAILED if migration.unreadable else Status.FINISHED


def _files(count: int) -> str:
    return f"{count} file{'' if count == 1 else 's'}"
