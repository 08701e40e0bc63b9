"""`gofer runs`."""

import json
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import get_args

from gofer.cli import resuming, temporal
from gofer.cli.options import (
    AgentOptions,
    add_agent_options,
    add_json_option,
    add_store_option,
    add_verbose_option,
    json_object,
    store_from,
)
from gofer.cli.output import (
    claim_stdout,
    local_time,
    one_line,
    say,
    show,
    show_json,
    show_json_text,
    show_table,
)
from gofer.cli.progress import Timeline
from gofer.cli.report import Report, totals
from gofer.cli.status import Action
from gofer.core.errors import UsageError
from gofer.core.events import Status
from gofer.core.run import Run
from gofer.drivers.blocking import run_sync
from gofer.observe.tokens import split_input
from gofer.runtime.client import Runs
from gofer.runtime.replay import begun, export
from gofer.runtime.result import Result
from gofer.store import codec
from gofer.store.store import RunInfo

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PAGE = 20


def runs(parser: ArgumentParser) -> Action:
    """Look at stored runs, talk to them, resume and delete them. With no command, list them."""
    add_store_option(parser)
    add_json_option(parser)
    parser.set_defaults(status=None, search="", tool_failed=False, user=None, limit=_PAGE)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def command(name: str, action: Action, summary: str, resumes: bool = False) -> ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(action=action)
        if resumes or name in ("list", "show"):
            add_json_option(sub)
        if resumes:
            sub.add_argument("id", metavar="ID", nargs="?" if name == "resume" else None)
            add_verbose_option(sub)
            add_agent_options(sub)
        else:
            add_store_option(sub)
        if resumes or name == "cancel":
            temporal.add_temporal_options(sub)
        return sub

    def decision(name: str, action: Action, summary: str) -> ArgumentParser:
        sub = command(name, action, f"{summary}, and resume", resumes=True)
        sub.add_argument(
            "--call", metavar="N", help="the call that is meant (default: all but waits)"
        )
        return sub

    add = command("list", _list, "list runs, newest first").add_argument
    add("--status", choices=[*get_args(Status), "interrupted"])
    add("--search", default="", metavar="WORDS", help="in questions, answers, tools and errors")
    add("--user", metavar="NAME", help="only this user's")
    add("--tool-failed", action="store_true", help="only runs in which a tool failed")
    add("--limit", type=int, default=_PAGE, metavar="N", help=f"(default: {_PAGE})")
    add = command("show", _show, "show a run's steps, time, tokens and cost").add_argument
    add("id", metavar="ID")
    summary = "continue after a crash, a failure, a limit or a wait"
    add = command("resume", resuming.resume, summary, resumes=True).add_argument
    add("--due", action="store_true", help="every run whose wait is over, or whose server has gone")
    add = decision("approve", resuming.approve, "run the calls that wait").add_argument
    add("--args", type=json_object, metavar="JSON", help="in place of all the model's arguments")
    add = decision("deny", resuming.deny, "skip the calls that wait").add_argument
    add("--reason", default="", metavar="TEXT", help="for the model to read")
    add = decision("use", resuming.use, "give the result of a call that waits").add_argument
    add("--result", required=True, metavar="TEXT")
    summary = "answer the question that waits, and resume"
    add = command("answer", resuming.answer, summary, resumes=True).add_argument
    add("--call", metavar="N", help="the question that is meant, if several wait")
    add("text", metavar="TEXT", help="or JSON, if the question has a schema")
    add = command("send", _send, "tell a run something, while it runs or waits").add_argument
    add("id", metavar="ID")
    add("text", metavar="TEXT")
    add("--id", dest="text_id", metavar="KEY", help="texts with one key count once")
    add = command("reply", _reply, "give its result to a call that waits for one").add_argument
    add("token", metavar="TOKEN")
    add("result", metavar="RESULT", help="JSON, or else text")
    add = command("cancel", _cancel, "end a run for good").add_argument
    add("id", metavar="ID")
    add = command("export", _export, "write a run to a file that a test can replay").add_argument
    add("id", metavar="ID")
    add("file", nargs="?", metavar="FILE", help="(default: standard output)")
    add = command("files", _files, "save the files that a run delivered").add_argument
    add("id", metavar="ID")
    add("folder", nargs="?", default=".", metavar="FOLDER", help="nothing in it is written over")
    add = command("delete", _delete, "delete runs").add_argument
    add("ids", nargs="*", metavar="ID")
    add("--user", metavar="NAME", help="all of this user's runs and conversations")
    add = command("prune", _prune, "delete old runs that have ended").add_argument
    add("--older-than", type=age, required=True, metavar="AGE", help="such as 12h, 30d or 2w")
    add("--conversations", action="store_true", help="old conversations and paused runs too")
    return _list


def age(text: str) -> float:
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) *([smhdw])", text.strip())):
        raise ArgumentTypeError("give a number and one of s, m (minutes), h, d or w, such as 30d")
    return float(found[1]) * _SECONDS[found[2]]


def _list(args: Namespace) -> None:
    store = store_from(args)
    found = store.runs(
        status=args.status,
        search=args.search,
        tool_failed=args.tool_failed,
        user=args.user,
        limit=args.limit,
    )
    if args.json:
        show_json([asdict(info) | {"usage": info.usage.to_dict()} for info in found])
    elif found:
        heading = ("ID", "STARTED", "STATUS", "STEPS", "TIME", "TOKENS", "COST", "QUESTION")
        show_table(heading, map(_row, found))
        if any(info.interrupted for info in found):
            say("An interrupted run's process has gone. `gofer runs resume ID` continues it.")
        if any(info.uncertain for info in found):
            say("An uncertain run's call may have taken effect. See `gofer runs show ID`.")
    else:
        say(f"No runs were found in {store.name}.")


def _row(info: RunInfo) -> tuple[str, ...]:
    cost = "?" if info.usage.cost is None else f"${info.usage.cost:.4f}"
    return (
        info.id, local_time(info.started_at), _status(info), str(info.steps),
        f"{info.seconds:.1f} s", f"{info.usage.total_tokens:,}", cost, one_line(info.question, 40),
    )  # fmt: skip


def _status(info: RunInfo) -> str:
    if info.uncertain:
        return "uncertain"
    if info.reason == "cancelled":
        return "cancelled"
    return "interrupted" if info.interrupted else "queued" if info.queued else info.status


def _show(args: Namespace) -> None:
    store = store_from(args)
    events = store.events(args.id) or [store.load(args.id).started]
    if args.json:
        show_json(Result.of(store.load(args.id)).to_dict() | {"input_split": split_input(events)})
        return
    run = Run.of(events[:1])
    started = run.started
    within = "" if started.conversation is None else f", in conversation {started.conversation}"
    whose = started.agent or "the workers"
    show(f"Run {args.id} of {whose}, started {local_time(started.at)}{within}")
    options = AgentOptions(**started.origin.get("options", {}))
    if sources := options.agent or ", ".join(options.tools):  # what resuming it would import
        show(f"From {sources}, in {started.origin['folder']}")
    show(f"Question: {started.question or '(shown once the run has begun)'}\n")
    timeline = Timeline(file=claim_stdout())
    for event in events[1:]:
        run.apply(event)
        timeline(event, run)
    info, outcome = store.run(args.id), Report(args, store, args.id)
    show(f"\nStatus: {_status(info)}. Steps: {len(run.calls)}. {totals(run)}")
    if total := run.usage.input_tokens:
        parts = (f"{part} {n:,} ({n / total:.0%})" for part, n in split_input(events).items())
        show(f"Input tokens, about: {', '.join(parts)}.")
    if info.refusal:
        show(f"It could not begin: {info.refusal}")
    if info.queued:  # what its log waits for has come
        show(f"A server or a worker takes it up. Without one: {outcome.command('resume')}")
        return
    for line in outcome.advice(run):
        show(line)


def _send(args: Namespace) -> None:
    store = store_from(args)
    run_sync(Runs(store).send(args.id, args.text, args.text_id))
    show(f"Sent to run {args.id}.")
    if (status := _status(info := store.run(args.id))) != "running" and not info.is_final:
        say(f"The run is {status}, so its model reads this only when it goes on.")


def _reply(args: Namespace) -> None:
    result = args.result
    with suppress(RecursionError, ValueError):
        result = json.loads(result)
    run_sync(Runs(store_from(args)).reply(args.token, result))
    show("The reply is stored. Without a server or a worker, go on with `gofer runs resume --due`.")


def _cancel(args: Namespace) -> None:
    client = Runs(store_from(args))
    run_sync(client.cancel(args.id))
    try:
        run = run_sync(client.until_idle(args.id, timeout=2))
    except TimeoutError:
        show(f"Run {args.id} is cancelled, and ends once the call that it is in returns.")
        return
    if run.finished:
        raise UsageError(f"Run {args.id} has finished, so there is nothing to cancel.")
    show(f"Cancelled run {args.id}.")


def _export(args: Namespace) -> None:
    store = store_from(args)
    if args.file in (None, "-"):
        show_json_text(codec.dumps(begun(store, args.id)))
    else:
        export(store, args.id, args.file)
        say(f"Wrote {args.file}.")


def _files(args: Namespace) -> None:
    from gofer.toolkits.workspace import name_on_disk, unused

    if not (files := Result.of(store_from(args).load(args.id)).files):
        raise UsageError(f"Run {args.id} has delivered no file.")
    (folder := Path(args.folder).expanduser()).mkdir(parents=True, exist_ok=True)
    for file in files:
        with (path := unused(folder / name_on_disk(file))).open("xb") as stream:
            stream.write(file.data)
        show(str(path))


def _delete(args: Namespace) -> None:
    store = store_from(args)
    if bool(args.ids) == (args.user is not None):
        raise UsageError("Give the ids of the runs to delete, or else --user.")
    if args.user is not None:
        store.delete_user(args.user)
        show(f"Deleted the runs and conversations of {args.user}.")
    for run_id in args.ids:
        store.delete(run_id)
        show(f"Deleted run {run_id}.")


def _prune(args: Namespace) -> None:
    store = store_from(args)
    count = (store.expire if args.conversations else store.prune)(args.older_than)
    more = ", and the conversations that were as old" if args.conversations else ""
    show(f"Deleted {count:,} run{'' if count == 1 else 's'}{more}.")
