"""`gofer chat`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.output import create_output
from rich.console import Console
from rich.text import Text

from gofer.cli.live_reply import LiveReply
from gofer.cli.markdown import Answer
from gofer.cli.options import add_agent_options, add_verbose_option, agent_from
from gofer.cli.output import claim_stdout, one_line, quoted, report_error, say
from gofer.cli.piped import piped_lines
from gofer.cli.progress import Diffs
from gofer.cli.report import Report, progress_for, run_here, totals
from gofer.cli.saved_options import origin_of
from gofer.cli.status import Action
from gofer.core.errors import GoferError, StoreError, UsageError
from gofer.core.messages import HumanMessage, text_of
from gofer.core.text import printable
from gofer.runtime.base import first_event
from gofer.runtime.inputs import new_run_id
from gofer.store.store import Store

HELP = (
    "Enter sends, Alt-Enter adds a line, and Ctrl-C stops a turn.\n"
    "/new starts afresh, and /exit or Ctrl-D leaves."
)


def chat(parser: ArgumentParser) -> Action:
    """Talk to an agent. The conversation is stored, so that you can come back to it."""
    add = parser.add_mutually_exclusive_group().add_argument
    add("--conversation", metavar="ID", help="start or continue the conversation with this id")
    add("--continue", dest="latest", action="store_true", help="continue the latest conversation")
    add_verbose_option(parser)
    add_agent_options(parser)
    parser.epilog = HELP
    return lambda args: _Chat(args).run()


class _Chat:
    def __init__(self, args: Namespace) -> None:
        self.args, self.console = args, Console(file=claim_stdout())
        self.origin, self.agent = origin_of(args), agent_from(args)
        self.store, self.progress = self.agent.store, progress_for(args, self.agent)
        self.conversation = _latest(self.store) if args.latest else args.conversation or _new_id()

    def run(self) -> None:
        self.greet()
        for line in _lines(self.store):
            match line.strip():
                case "":
                    pass
                case "/exit" | "/quit":
                    break
                case "/new":
                    self.conversation = _new_id()
                    self.note(f"This is a new conversation, {self.conversation}.")
                case word if word.startswith("/") and word[1:].isalpha():
                    self.note(HELP)
                case question:
                    with suppress(KeyboardInterrupt):  # a second one, while the first is handled
                        self.take_turn(question)
        if self.store.recall(self.conversation).turns:
            self.note(f"To come back, add: --conversation {quoted(self.conversation)}")

    def greet(self) -> None:
        model, tools = self.agent.config.model, ", ".join(self.agent.config.tools)
        self.note(
            f"{model.name if model else self.agent.name}, with {tools or 'no tools'}.\n{HELP}"
        )
        if messages := self.store.messages(self.conversation):
            asked = [message for message in messages if isinstance(message, HumanMessage)]
            self.note(f"\nContinuing {self.conversation}, which ended with:")
            self.note(f"you> {one_line(text_of(asked[-1]))}")
            self.console.print(Answer([text_of(messages[-1])]))

    def take_turn(self, question: str) -> None:
        started = first_event(
            self.agent, question, conversation=self.conversation, origin=self.origin
        )
        outcome = Report(self.args, self.store, started.run_id)
        screen = LiveReply(self.console, self.progress, Diffs(self.agent.config, sys.stderr))
        try:
            run = run_here(self.agent, started, screen, stream_tokens=True)
        except KeyboardInterrupt:
            self.console.print(Answer([screen.clear()]))
            with suppress(StoreError):
                self.agent.cancel(outcome.run_id)
            self.note("Stopped this turn.")
        except GoferError as error:
            screen.clear()
            report_error(error)
        else:
            for line in outcome.advice(run):
                say(line)
            self.note(totals(run))

    def note(self, text: str) -> None:
        self.console.print(Text(printable(text), style="dim"))


def _new_id() -> str:
    return f"chat-{new_run_id()[:8]}"


def _latest(store: Store) -> str:
    for conversation in store.conversations(1):
        return conversation.id
    raise UsageError(f"There is no conversation to continue in {store.name}.")


def _lines(store: Store) -> Iterator[str]:
    """Yield what the user types, with editing and history if that is at a terminal."""
    if not (sys.stdin.isatty() and claim_stdout().isatty()):
        yield from piped_lines()
        return
    # History comes from the store, so deleting a conversation leaves no copy of it in a file.
    earlier = [run.question for run in store.runs(limit=200) if run.conversation]
    whole = [question for question in reversed(earlier) if len(question) < 200]
    keys = KeyBindings()
    keys.add("escape", "enter")(lambda event: event.current_buffer.newline(copy_margin=False))
    session: PromptSession[str] = PromptSession(
        [("bold", "\nyou> ")],
        history=InMemoryHistory(whole),
        key_bindings=keys,
        output=create_output(claim_stdout()),
    )
    while True:
        try:
            yield session.prompt()
        except KeyboardInterrupt:  # drops the line, as in a shell
            continue
        except EOFError:
            return
