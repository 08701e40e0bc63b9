"""`gofer run`."""

from argparse import ArgumentParser, Namespace

from gofer.cli import temporal
from gofer.cli.options import (
    add_agent_options,
    add_json_option,
    add_verbose_option,
    agent_from,
    json_object,
)
from gofer.cli.piped import piped_lines
from gofer.cli.report import Report, progress_for, run_here
from gofer.cli.saved_options import origin_of
from gofer.cli.status import Action
from gofer.core.errors import UsageError
from gofer.runtime.base import first_event
from gofer.runtime.inputs import new_run_id


def run(parser: ArgumentParser) -> Action:
    """Answer one question. The answer goes to standard output, and progress to standard error."""
    parser.add_argument("question", help="in quotes, or - to read it from standard input")
    parser.add_argument("--conversation", metavar="ID", help="remember earlier turns under this id")
    parser.add_argument("--replaces", metavar="RUN", help="take back that turn and those after it")
    parser.add_argument(
        "--file",
        action="append",
        default=[],
        metavar="PATH",
        help="attach an image, a PDF or a document",
    )
    parser.add_argument("--user", metavar="NAME", help="whom the run serves")
    parser.add_argument("--context", type=json_object, metavar="JSON", help="for tools and hooks")
    parser.add_argument("--run-id", metavar="ID", help="name the run; if it exists, continue it")
    add_verbose_option(parser)
    add_json_option(parser)
    add_agent_options(parser)
    temporal.add_temporal_options(parser)
    parser.epilog = "Exit status: 0 finished, 1 failed, 2 misuse, 3 stopped, 4 paused, 130 Ctrl-C."
    return _answer


def _answer(args: Namespace) -> int:
    question = "".join(piped_lines()).strip("\n") if args.question == "-" else args.question
    if not question.strip():
        raise UsageError('The question is empty. Ask one, as in: gofer run "What is 17 * 23?"')
    run_id = new_run_id() if args.run_id is None else args.run_id
    options = {
        name: getattr(args, name) for name in ("conversation", "replaces", "user", "context")
    }
    if temporal.uses_workers(args):
        return temporal.ask(args, run_id, question, files=args.file, **options)
    origin, agent = origin_of(args), agent_from(args)
    started = first_event(agent, question, run_id=run_id, origin=origin, files=args.file, **options)
    outcome = Report(args, agent.store, run_id)
    with outcome.resumable():
        run = run_here(agent, started, progress_for(args, agent))
    return outcome.report(run)
