"""An evaluation's cases: reading them, and adding a stored run to their file."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gofer.batch.questions import COLUMNS, JSON_SUFFIXES, Questions, Row, digest, from_json
from gofer.core.errors import UsageError
from gofer.core.messages import as_messages, text_of
from gofer.core.run import Run
from gofer.core.text import as_text, to_jsonable
from gofer.reading import decode
from gofer.reading.tables import csv_line, read_tables

FIELDS = {
    "expected": (
        "expected_output", "expected_answer", "expected_result", "expected_response", "answer",
        "correct_answer", "reference_answer", "ground_truth",
        "期望", "期望结果", "期望输出", "预期", "预期结果", "预期输出",
        "答案", "标准答案", "参考答案", "正确答案",
    ),
    "must_call": ("必须调用",),
    "must_not_call": ("禁止调用",),
    "rubric": ("评分标准",),
    "history": (),
    "context": (),
    "user": (),
    "files": (),
}  # fmt: skip
"""The columns that gofer reads besides the question, and their other names."""

_FIELD_NAMES = {name: main for main, others in FIELDS.items() for name in (main, *others)}
_OPTIONS = ("history", "context", "user", "files")
_LIKE_A_CHECK = re.compile(
    r"(?i)expect|must|should|forbid|rubric|answers?\b|期望|预期|必须|禁止|答案"
)
_FORMULA_GUARD = re.compile(r"^'(?=[-=+@])")


@dataclass(frozen=True, kw_only=True)
class Case(Row):
    """One attempt at a case. Its `cells` are the case as it was written."""

    identity: str
    """The same for the same question and checks, in any file."""
    attempt: int
    options: dict[str, Any]
    """The run's `history`, `context`, `user` and `files`."""
    expected: Any = None
    must_call: list[str] = field(default_factory=list)
    must_not_call: list[str] = field(default_factory=list)
    rubric: str = ""

    @property
    def arguments(self) -> dict[str, Any]:
        options = dict(self.options)
        inputs = {"input": self.question}
        if history := options.pop("history", None):
            inputs["chat_history"] = history
        return {"question": inputs, **options}

    @property
    def digest(self) -> str:
        return digest(self.cells)

    @property
    def has_checks(self) -> bool:
        return self.expected is not None or bool(
            self.must_call or self.must_not_call or self.rubric
        )


@dataclass(frozen=True)
class Cases(Questions):
    """Each case comes `repeat` times. A bad one refuses the file: it is no agent's fault."""

    repeat: int = 1

    def __post_init__(self) -> None:
        if self.repeat < 1:
            raise UsageError(f"repeat is {self.repeat}. Give a whole number from 1 up.")

    @property
    def name(self) -> str:
        return self.source.name if isinstance(self.source, Path) else "cases"

    def __iter__(self) -> Iterator[Case]:
        seen: Counter[str] = Counter()
        for row in super().__iter__():
            if row.problem:
                raise UsageError(row.problem)
            question, fields = _FORMULA_GUARD.sub("", row.question), _fields(row)
            identity = digest([question, sorted(fields.items())])
            seen[identity] += 1
            checks: dict[str, Any] = {
                "expected": fields.get("expected"),
                "must_call": _names(fields.get("must_call")),
                "must_not_call": _names(fields.get("must_not_call")),
                "rubric": as_text(fields.get("rubric", "")),
            }
            options = self._options(row, fields)
            for attempt in range(1, self.repeat + 1):
                yield Case(
                    number=(row.number - 1) * self.repeat + attempt,
                    cells=row.cells,
                    question=question,
                    place=row.place,
                    options=options,
                    identity=f"{identity}-{seen[identity]}",
                    attempt=attempt,
                    **checks,
                )

    def unread_columns(self, needs_checks: bool) -> list[str]:
        """Name the columns that only a scorer could read. Refuse any that was meant as a check."""
        headings: dict[str, None] = {}
        for case in self:
            headings |= dict.fromkeys(name for name in case.cells if not self.is_question(name))
            needs_checks &= not case.has_checks
        unread = [heading for heading in headings if not _field_of(heading)]
        if needs_checks:
            meant = [heading for heading in headings if _field_of(heading) not in _OPTIONS]
        else:
            meant = [heading for heading in unread if _LIKE_A_CHECK.search(heading)]
        if meant:
            raise UsageError(
                f"Nothing would be checked against {', '.join(meant)} in {self}. Put the checks "
                "under expected, must_call, must_not_call or rubric, or give a scorer to read them."
            )
        return unread

    def _options(self, row: Row, fields: dict[str, Any]) -> dict[str, Any]:
        options = {name: value for name, value in fields.items() if name in ("context", "history")}
        if "user" in fields:
            options["user"] = str(fields["user"])
        if "files" in fields:
            folder = self.source.parent if isinstance(self.source, Path) else Path()
            options["files"] = [folder / name for name in _names(fields["files"], ",，\n")]
        try:
            if not isinstance(history := options.get("history", []), list):
                raise TypeError("It is not a list")
            options["history"] = as_messages(history)
        except (TypeError, ValueError, KeyError) as error:
            raise UsageError(
                f"{row.place} has a history that cannot be read. {str(error).rstrip('.')}. Write "
                'it as [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hi"}].'
            ) from None
        return options


def _field_of(heading: str) -> str | None:
    return _FIELD_NAMES.get(re.sub(r"[\s_-]+", "_", heading.strip().lower()))


def _fields(row: Row) -> dict[str, Any]:
    """The cells that gofer reads and that have a value, by their main names."""
    fields: dict[str, Any] = {}
    for heading, cell in row.cells.items():
        value = from_json(_FORMULA_GUARD.sub("", cell.strip()) if isinstance(cell, str) else cell)
        if (name := _field_of(heading)) and value not in (None, "", []):
            if name in fields:
                raise UsageError(f"{row.place} has two columns for {name}. Rename {heading}.")
            fields[name] = value
    return fields


def _names(value: object, separators: str = ",;，；、\n") -> list[str]:
    items = (
        value if isinstance(value, list | tuple) else re.split(f"[{separators}]", str(value or ""))
    )
    return [name for item in items if (name := str(item).strip())]


# Adding a run


def case_of(run: Run, checks: Mapping[str, Any]) -> dict[str, Any]:
    """Make a case that asks what a run was asked. Without `checks`, it expects what the run did."""
    started = run.started
    if started.files:
        raise UsageError("The run had files attached. Write its case yourself, with `files`.")
    if not checks:
        if not run.finished:
            raise UsageError("The run has no answer to expect. Say what to, as with --expected.")
        called = dict.fromkeys(step.action.tool for step in run.steps() if not step.failed)
        checks = {"expected": to_jsonable(run.finished.output), "must_call": list(called)}
    earlier = run.recalled.messages if run.recalled else started.inputs.get("chat_history", ())
    roles = {"human": "user", "ai": "assistant", "system": "system"}
    history = [
        {"role": roles[message.type], "content": text_of(message)}
        for message in as_messages(earlier)
        if message.type in roles and text_of(message)
    ]
    case = {"question": started.question, **checks, "history": history}
    case |= {"context": started.context, "user": started.user}
    return {name: value for name, value in case.items() if value not in (None, "", [])}


def add_case(path: Path, case: dict[str, Any]) -> None:
    """Put a case at the end of a file, which is made if need be and keeps its encoding."""
    is_json = path.suffix.lower() in JSON_SUFFIXES
    if not is_json and path.suffix.lower() not in (".csv", ".tsv"):
        raise UsageError(f"A case cannot be added to {path}. Name a .csv or .jsonl file.")
    text, encoding = "", "utf-8" if is_json else "utf-8-sig"
    if path.exists() and path.stat().st_size:
        list(Cases(path))  # a file that is not of cases is left alone
        text, encoding = decode(path.read_bytes(), str(path))
    try:
        data = (_with_json(text, case) if is_json else _with_row(path, text, case)).encode(encoding)
    except UnicodeEncodeError:
        raise UsageError(f"{path} cannot hold this text in {encoding}. Save it as UTF-8.") from None
    draft = path.with_name(f".{path.name}.new")
    draft.write_bytes(data)
    draft.replace(path.resolve())


def _with_json(text: str, case: dict[str, Any]) -> str:
    if text.lstrip().startswith("["):
        return json.dumps([*json.loads(text), case], ensure_ascii=False, indent=2) + "\n"
    gap = "\n" if text and not text.endswith(("\n", "\r")) else ""
    return f"{text}{gap}{json.dumps(case, ensure_ascii=False)}\n"


def _with_row(path: Path, text: str, case: dict[str, Any]) -> str:
    """The table is written again, since the case may need columns that it lacks."""
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    rows, at = [[COLUMNS[0]]], 0
    if text:
        [table] = read_tables(path, is_heading=Questions(path).is_question)
        separator = table.separator.strip("\0") or separator
        rows, at = [cells for _, cells in table.all_rows()], table.rows_above - 1
    names = [COLUMNS[0] if name.lower() in COLUMNS else _field_of(name) for name in rows[at]]
    added = [name for name in case if name not in names]
    rows[at] += added
    csv.writer(out := io.StringIO(), delimiter=separator).writerows(rows)
    return out.getvalue() + csv_line((case.get(name or "") for name in names + added), separator)
