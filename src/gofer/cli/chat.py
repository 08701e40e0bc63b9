"""`gofer chat`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import nullcontext, suppress

from rich.console import Console
from rich.text import Text

from gofer.cli.approvals import is_embedded
from gofer.cli.live_reply import LiveReply
from gofer.cli.markdown import Answer
from gofer.cli.options import add_agent_options, add_verbose_option, agent_from
from gofer.cli.output import claim_stdout, one_line, quoted, report_error, say
from gofer.cli.piped import piped_lines
from gofer.cli.progress import Diffs
from gofer.cli.prompt import Prompt
from gofer.cli.report import Report, progress_for, totals
from gofer.cli.saved_options import origin_of
from gofer.cli.status import Action
from gofer.cli.turn import Turn, is_command
from gofer.core.errors import GoferError, UsageError
from gofer.core.messages import HumanMessage, text_of
from gofer.core.run import Run
from gofer.core.text import as_text, printable
from gofer.runtime.base import BaseAgent, first_event
from gofer.runtime.inputs import new_run_id
from gofer.store.store import Store
from gofer.toolkits.ask_user import ask_user

HELP = (
    "Enter sends, even while the agent works, and Alt-Enter adds a line.\n"
    "Ctrl-C stops a turn, /new starts afresh, and /exit or Ctrl-D leaves."
)


def chat(parser: ArgumentParser) -> Action:
    """Talk to an agent. The conversation is stored, so that you can come back to it."""
    add = parser.add_mutually_exclusive_group().add_argument
    add("--conversation", metavar="ID", help="start or continue the conversation with this id")
    add("--continue", dest="latest", action="store_true", help="continue the latest conversation")
    parser.add_argument("--user", metavar="NAME", help="whom the agent serves")
    add_verbose_option(parser)
    add_agent_options(parser)
    parser.epilog = HELP
    return lambda args: _Chat(args).run()


class _Chat:
    def __init__(self, args: Namespace) -> None:
        self.args = args
        self.prompt = Prompt() if sys.stdin.isatty() and claim_stdout().isatty() else None
        self.console = self.prompt.console if self.prompt else Console(file=claim_stdout())
        self.agent = agent_from(args)
        if self.prompt and sys.stderr.isatty():
            _offer_ask_user(args, self.agent)
        self.origin = origin_of(args)
        self.store, self.progress = self.agent.store, progress_for(args, self.agent)
        named = _latest(self.store, args.user) if args.latest else args.conversation
        self.conversation = named or _new_id()

    def run(self) -> None:
        self.greet()
        with self.prompt.shown(_history(self.store)) if self.prompt else nullcontext():
            for line in _typed_lines(self.prompt) if self.prompt else piped_lines():
                match line.strip():
                    case "":
                        pass
                    case "/exit" | "/quit":
                        break
                    case "/new":
                        self.conversation = _new_id()
                        self.note(f"This is a new conversation, {self.conversation}.")
                    case word if is_command(word):
                        self.note(HELP)
                    case question:
                        # A second one, while the first is handled.
                        with suppress(KeyboardInterrupt):
                            self.take_turn(question)
        if self.store.recall(self.conversation, self.args.user).turns:
            user = f" --user {quoted(self.args.user)}" if self.args.user else ""
            self.note(f"To come back, add: --conversation {quoted(self.conversation)}{user}")

    def greet(self) -> None:
        model, tools = self.agent.config.model, ", ".join(self.agent.config.tools) or "no tools"
        tools = "tools that it chooses for each turn" if callable(self.agent.tools) else tools
        self.note(f"{model.name if model else self.agent.name}, with {tools}.\n{HELP}")
        if messages := self.store.messages(self.conversation, self.args.user):
            asked = [message for message in messages if isinstance(message, HumanMessage)]
            self.note(f"\nContinuing {self.conversation}, which ended with:")
            self.note(f"you> {one_line(text_of(asked[-1]))}")
            self.console.print(Answer([text_of(messages[-1])]))

    def take_turn(self, question: str) -> None:
        about = {"conversation": self.conversation, "user": self.args.user, "origin": self.origin}
        started = first_event(self.agent, question, **about)
        turn = Turn(self.agent, started, self.prompt, self.note)
        diffs = Diffs(self.agent.config, sys.stderr)
        screen = LiveReply(self.console, self.prompt, self.progress, diffs)
        try:
            run = turn.run(screen)
        except KeyboardInterrupt:
            self.console.print(Answer([screen.clear()]))
            turn.cancel()
            self.note("Stopped this turn.")
        except GoferError as error:
            screen.clear()
            report_error(error)
            if turn.unread():
                turn.cancel()
        else:
            self.report(turn, run)

    def report(self, turn: Turn, run: Run) -> None:
        if run.finished:
            self.console.print(Answer([as_text(run.finished.output)]))
        advice = list(Report(self.args, self.store, turn.run_id).advice(run))
        if run.status == "paused" and turn.unread():
            advice.append("It reads what you have typed when it goes on.")
        elif turn.unread():  # were it left to be resumed, they would be read twice
            turn.cancel()
            advice = advice[:1]
        for line in advice:
            say(line)
        self.note(totals(run))

    def note(self, text: str) -> None:
        self.console.print(Text(printable(text), style="dim"))


def _new_id() -> str:
    return f"chat-{new_run_id()[:8]}"


def _latest(store: Store, user: str | None) -> str:
    for conversation in store.conversations(1, user=user):
        return conversation.id
    raise UsageError(f"There is no conversation to continue in {store.name}.")


def _offer_ask_user(args: Namespace, agent: BaseAgent) -> None:
    """An agent with no tools asks by answering, and the embedded model is best with few tools."""
    config = agent.config
    if args.agent or not config.tools or ask_user.name in config.tools:
        return
    if config.model and not is_embedded(config.model.name):
        agent.tools = [*agent.tools, ask_user]
        args.tools.append(ask_user.name)  # for a command that resumes one of its runs


def _history(store: Store) -> list[str]:
    """It comes from the store, so deleting a conversation leaves no copy of it in a file."""
    earlier = [run.question for run in store.runs(limit=200) if run.conversation]
    return [question for question in reversed(earlier) if len(question) < 200]


def _typed_lines(prompt: Prompt) -> Iterator[str]:
    while True:
        with suppress(KeyboardInterrupt):  # one that came just too late for its turn
            prompt.lines.first()
            yield prompt.lines.take()
