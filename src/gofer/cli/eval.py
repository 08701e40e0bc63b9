"""`gofer eval`, and `gofer evals` for the evaluations that a store has."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from pathlib import Path

from gofer.batch.cases import Cases, add_case, case_of
from gofer.batch.evaluator import Evaluator
from gofer.batch.scoring import Scorer, Scoring
from gofer.cli import batch
from gofer.cli.loading import import_file, split_agent
from gofer.cli.options import add_json_option, add_store_option, store_from
from gofer.cli.output import local_time, one_line, say, show, show_json, show_table
from gofer.cli.status import Action, Status
from gofer.core.errors import UsageError
from gofer.evaluation import Comparison, Evaluation, compare


def evaluate(parser: ArgumentParser) -> Action:
    """Run an agent on a file of cases, score its answers, and compare them with the last time's.
    A case has a question, and any of: expected, must_call, must_not_call, rubric."""
    batch.add_options(parser, "CASES", "eval")
    add = parser.add_argument_group("scoring").add_argument
    add(
        "--repeat",
        type=int,
        default=1,
        metavar="N",
        help="attempts at each case, to find flaky ones",
    )
    add("--min-score", type=_share, metavar="SHARE", help="fail unless so many pass, such as 0.9")
    add("--scorer", action="append", default=[], metavar="FILE.py:NAME", help="a function of yours")
    add("--judge", metavar="MODEL", help="grades rubrics, and answers worded unlike the expected")
    add("--name", help="of these cases, in the list of evaluations (default: their file's)")
    add("--against", metavar="ID", help="the evaluation to compare with (default: the last one)")
    add_json_option(parser)
    parser.epilog = "Exit status: 0 fine, 1 under --min-score or a run failed, 2 misuse, 3 budget."
    return _evaluate


def _share(text: str) -> float:
    with suppress(ValueError):
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        if 0 <= share <= 1:
            return share
    raise ArgumentTypeError("give a share from 0 to 1, such as 0.9, or 90%")


def _evaluate(args: Namespace) -> int:
    cases = Cases(args.questions, args.column, args.encoding, args.sheet, args.repeat)
    scoring = Scoring([_scorer(spec) for spec in args.scorer], args.judge)
    job = Evaluator(**batch.settings_from(args, cases), scoring=scoring, name=args.name)
    if args.against:
        job.store.evaluation(args.against)  # a mistyped id must fail before anything is paid for
    if not batch.run_batch(job):
        return Status.INTERRUPTED
    evaluation = job.evaluation
    _report(args, evaluation, job.store.comparison(evaluation, args.against))
    say(f"{batch.summary(job)} This is evaluation {evaluation.id}.")
    if job.unchecked:
        say(f"Cases that have nothing to check, and so pass by finishing: {job.unchecked:,}.")
    if job.unread:
        say(f"Columns that no check reads: {one_line(', '.join(job.unread), 200)}.")
    endings = [batch.ENDINGS[status] for status in ("failed", "skipped") if job.statuses[status]]
    for _, advice in endings:
        say(advice)
    if args.min_score is None:
        return endings[0][0] if endings else Status.FINISHED
    if evaluation.reaches(args.min_score):
        return Status.FINISHED
    say(f"That is under the --min-score of {args.min_score:.1%}.")
    return Status.FAILED


def _scorer(spec: str) -> Scorer:
    file, name = split_agent(spec)
    scorer: Scorer | None = getattr(import_file(file), name, None)
    if not callable(scorer):
        raise UsageError(f"{spec} is no function. Write --scorer FILE.py:NAME.")
    return scorer


def _report(args: Namespace, evaluation: Evaluation, comparison: Comparison | None) -> None:
    if args.json:
        show_json(evaluation.to_dict() | {"comparison": comparison and comparison.to_dict()})
    else:
        show(f"{evaluation}\n\n{comparison}" if comparison else str(evaluation))


def evals(parser: ArgumentParser) -> Action:
    """Look at stored evaluations, and turn runs into cases. With no command, list evaluations."""
    add_store_option(parser)
    add_json_option(parser)
    parser.set_defaults(limit=20)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def command(name: str, action: Action, summary: str) -> ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(action=action)
        add_store_option(sub)
        if name in ("list", "show", "compare"):
            add_json_option(sub)
        return sub

    add = command("list", _list, "list evaluations, newest first").add_argument
    add("--limit", type=int, default=20, metavar="N", help="(default: 20)")
    command("show", _show, "show an evaluation's report").add_argument("id", metavar="ID")
    add = command("compare", _compare, "show what was fixed and what broke").add_argument
    add("before", metavar="BEFORE")
    add("after", metavar="AFTER")
    add = command("add", _add, "add a stored run to a file of cases").add_argument
    add("id", metavar="RUN_ID")
    add("cases", type=Path, metavar="CASES")
    add("--expected", metavar="TEXT", help="(default: the run's answer, and the tools it called)")
    add("--must-call", metavar="TOOL,TOOL")
    add("--must-not-call", metavar="TOOL,TOOL")
    add("--rubric", metavar="TEXT")
    add = command("delete", _delete, "delete evaluations, but not their runs").add_argument
    add("ids", nargs="+", metavar="ID")
    return _list


def _list(args: Namespace) -> None:
    found = store_from(args).evaluations(args.limit)
    if args.json:
        show_json([info.to_dict() for info in found])
    elif not found:
        say("There are no evaluations. Make one with `gofer eval CASES`.")
    else:
        rows = (
            [
                info.id, local_time(info.at), one_line(info.name, 40), one_line(info.agent, 40),
                f"{info.passed:,} of {info.planned:,}" if info.is_complete else "unfinished",
            ]
            for info in found
        )  # fmt: skip
        show_table(["ID", "STARTED", "CASES", "AGENT", "PASSED"], rows)


def _show(args: Namespace) -> None:
    _report(args, store_from(args).evaluation(args.id), None)


def _compare(args: Namespace) -> None:
    comparison = compare(*map(store_from(args).evaluation, (args.before, args.after)))
    if args.json:
        show_json(comparison.to_dict())
    else:
        show(str(comparison))


def _add(args: Namespace) -> None:
    names = ("expected", "must_call", "must_not_call", "rubric")
    checks = {name: value for name in names if (value := getattr(args, name))}
    case = case_of(store_from(args).load(args.id), checks)
    add_case(args.cases, case)
    say(f"Added to {args.cases}: {one_line(case, 300)}")


def _delete(args: Namespace) -> None:
    store = store_from(args)
    for evaluation_id in args.ids:
        store.delete_evaluation(evaluation_id)
