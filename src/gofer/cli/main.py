"""Finding the command that was asked for, and turning how it ends into an exit status."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any, NoReturn

from gofer.cli.status import Action, Status
from gofer.core.errors import UsageError

COMMANDS = {
    "run": "answer one question",
    "chat": "talk to an agent",
    "check": "find out whether a model and its key work",
    "runs": "list, show, resume, approve, talk to and delete runs",
    "conversations": "list, read and delete conversations",
    "batch": "answer a file of questions",
    "eval": "score an agent on a file of cases",
    "evals": "list and compare evaluations, and turn runs into cases",
    "serve": "serve an agent over HTTP, with a web page",
    "ui": "look through a store in a web page",
    "mcp": "offer an agent or its tools as an MCP server",
    "migrate": "move a LangChain program to gofer, by its imports",
    "worker": "work on runs that are handed to Temporal",
}


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # A script that abbreviates an option would break when another option is added.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def main() -> int:
    words = sys.argv[1:] or ["--help"]
    try:
        args = _parse(words)
        from gofer.cli.output import claim_stdout

        claim_stdout()
        return args.action(args) or Status.FINISHED
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        return Status.FAILED
    except (Exception, KeyboardInterrupt) as error:
        from gofer.cli.output import report_error

        return report_error(error, as_json="--json" in words, verbose="--verbose" in words)


def _parse(words: list[str]) -> Namespace:
    chosen = next((word for word in words if word in COMMANDS), words[0])
    args, unknown = _parser(chosen).parse_known_args(words)
    if unknown:
        raise UsageError(
            f"Cannot place {' '.join(unknown)!r}. Put options after the command, and text with "
            f"spaces in quotes. See `gofer {chosen} --help`."
        )
    return args


def _parser(chosen: str) -> ArgumentParser:
    parser = _Parser(
        prog="gofer",
        description="Run an LLM agent: a model picks tools until it has an answer.",
        epilog='Try: gofer run "What is 17 * 23?" --tools calculator',
    )
    parser.set_defaults(store=None, json=False)
    version = _version() if chosen == "--version" else ""
    parser.add_argument("--version", action="version", version=version)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if name == chosen:
            declare = _declaration(name)
            command.description = declare.__doc__
            command.set_defaults(action=declare(command))
    return parser


def _declaration(command: str) -> Callable[[ArgumentParser], Action]:
    """Return the function that adds a command's arguments to a parser, and gives its `Action`.

    Only the chosen command is imported, so `gofer --help` loads next to nothing.
    """
    match command:
        case "run":
            from gofer.cli.run import run as declare
        case "chat":
            from gofer.cli.chat import chat as declare
        case "check":
            from gofer.cli.check import check as declare
        case "runs":
            from gofer.cli.runs import runs as declare
        case "conversations":
            from gofer.cli.conversations import conversations as declare
        case "batch":
            from gofer.cli.batch import batch as declare
        case "eval":
            from gofer.cli.eval import evaluate as declare
        case "evals":
            from gofer.cli.eval import evals as declare
        case "serve":
            from gofer.cli.serve import serve as declare
        case "ui":
            from gofer.cli.serve import ui as declare
        case "mcp":
            from gofer.cli.serve import mcp as declare
        case "migrate":
            from gofer.cli.migrate import migrate as declare
        case "worker":
            from gofer.cli.worker import worker as declare
    return declare


def _version() -> str:
    from importlib.metadata import version

    return f"gofer {version('gofer')}"
