"""`CheckSources`: a hook that holds an answer's links and quotations against what was read."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gofer.core import events as ev
from gofer.core.calls import READ_RESULT
from gofer.core.context import Context
from gofer.core.errors import Blocked, Retry, RunNotFound
from gofer.core.messages import AIMessage, File, Message, ToolMessage, text_of
from gofer.core.text import shorten, to_jsonable
from gofer.parsing import citations
from gofer.parsing.citations import Quotation, links_in, page_of, pages_of
from gofer.reading import text_in
from gofer.runtime.run_access import LiveRun

MOST_TRIES = 2
NOT_FOUND = "Your answer has these, which are not in the sources that were read:"
ADVICE = (
    "Read the source, or correct or remove each. Use quotation marks only for a source's exact "
    "words, in its own language. Then give your whole answer again."
)
UNVERIFIED = "Unverified, as no source that was read has them:"
UNVERIFIED_ZH = "未经核实（unverified），已读的来源中找不到以下内容："


class CheckSources:
    """Sends back an answer that cites a page which no call returned, or quotes words that are not
    in it. After two such tries, the answer ends with a list of what is unverified."""

    def on_answer(self, ctx: Context[Any], output: Any) -> Any:
        value = to_jsonable(output)
        texts = [citations.prose_of(text) for text in _texts_in(value)]
        links = [url for text in texts for url in links_in(text)]
        quotations = [each for text in texts for each in citations.quotations_in(text)]
        if not (links or quotations) or not isinstance(live := ctx._run, LiveRun):
            return None
        for source in _sources(live):
            links = [url for url in links if source.pages.isdisjoint(pages_of(url))]
            quotations = [each for each in quotations if not source.has(each)]
            if not (links or quotations):
                return None
        missing = [*links, *(f"“{shorten(each.text, 200)}”" for each in quotations)]
        listed, run = "".join(f"\n- {each}" for each in dict.fromkeys(missing)), live.run
        tries = sum((call.planned.error or "").startswith(NOT_FOUND) for call in run.calls)
        if tries < MOST_TRIES and not (run.must_answer or (run.warned and run.warned.last)):
            raise Retry(f"{NOT_FOUND}{listed}\n{ADVICE}")
        is_chinese = re.search(citations.CHINESE, "".join(texts))
        return _marked(value, (UNVERIFIED_ZH if is_chinese else UNVERIFIED) + listed)


@dataclass
class _Source:
    """A call that succeeded, or else somebody's own words."""

    result: Any
    args: Mapping[str, Any]
    files: Sequence[File] = ()

    @cached_property
    def text(self) -> str:
        return "\n".join([*_texts_in(self.result), *map(text_in, self.files)])

    @cached_property
    def pages(self) -> set[str]:
        # To search for an address does not show that there is such a page.
        given = list(_texts_in([value for name, value in self.args.items() if name != "query"]))
        urls = links_in("\n".join([self.text, *given]))
        return {*map(page_of, given), *(page for url in urls for page in pages_of(url, True))}

    @cached_property
    def words(self) -> str:
        return citations.words_of(self.text)

    def has(self, quotation: Quotation) -> bool:
        if not quotation.pages:
            given = citations.words_of("\n".join(_texts_in(self.args)))
            return quotation.is_in(self.words) or quotation.is_in(given)
        is_other_page = "url" in self.args and self.pages.isdisjoint(quotation.pages)
        return not is_other_page and quotation.is_in(self.words)


def _sources(live: LiveRun) -> Iterator[_Source]:
    """The run's own come first, so that earlier runs are read only if something is still sought."""
    store, root = live.writer.store, live.writer.run
    yield from _sources_in([*store.events(root.started.run_id), *live.held_replies])
    if live.run is not root:  # a sub-agent may quote its task
        yield _Source(live.run.started.question, {})
    for question, *_, answer in (turn for turn in root.earlier.turns if turn[1:]):
        yield _Source(text_of(question), {}, question.files)
        if UNVERIFIED not in (said := text_of(answer)) and UNVERIFIED_ZH not in said:
            yield _Source(said, {})
    stored = store.turns(name) if (name := root.started.conversation or "") else []
    others = [turn for turn in stored if turn.run_id != root.started.run_id]
    # A turn is all there is of a pruned run, and of a history that the caller keeps or replays.
    for turn in () if others else root.earlier.turns:
        yield from _results_in(turn)
    for run_id, _, turn in reversed(others):
        try:
            yield from _sources_in(store.turn_events(name, run_id))
        except RunNotFound:
            yield from _results_in(turn)


def _results_in(turn: Sequence[Message]) -> Iterator[_Source]:
    for step in turn:
        if isinstance(step, ToolMessage) and step.status == "success":
            yield _result(step.name, step.content, {}, step.files)


def _result(
    tool: str | None, result: Any, args: Mapping[str, Any], files: Sequence[File]
) -> _Source:
    """What a model has remembered, or once answered, does not bear it out."""
    if tool == "search_conversations":
        return _Source(re.findall("(?m)^Q: .*", str(result)), {})
    return _Source("", {}) if tool in (READ_RESULT, "remember") else _Source(result, args, files)


def _sources_in(events: Iterable[ev.Event]) -> Iterator[_Source]:
    """A sub-agent's task and answer are a model's words, so only the calls inside it count."""
    given: dict[ev.Scope, Mapping[str, Any]] = {}
    delegated = set()
    for event in events:
        match event:
            case ev.Started(scope=()):
                yield _Source([event.question, event.instructions], {}, event.files)
            case ev.Started():
                delegated.add(event.scope)
            case ev.Requested(kept=0, messages=[first, *_]) if first.type == "system":
                yield _Source(text_of(first), {})
            case ev.Received(text):
                yield _Source(text, {})
            case ev.Replied(message=AIMessage(citations=found)) if found:
                yield _Source(found, {})
            case ev.CallStarted(call, args=args):
                given[*event.scope, call] = args
            case ev.CallEnded(call, tool, result, failed=False):
                if (place := (*event.scope, call)) not in delegated:
                    yield _result(tool, result, given.get(place, {}), event.files)


def _texts_in(value: Any) -> Iterator[str]:
    """JSON's own quotation marks and escapes are no part of what it says."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(RecursionError, ValueError):
            value = json.loads(value)
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(item)


def _marked(answer: Any, note: str) -> Any:
    """A typed answer has the note at the end of its longest text."""
    if isinstance(answer, str):
        return f"{answer}\n\n{note}"
    prose = {text for text in _texts_in(answer) if links_in(text) != [text]}
    if not prose:
        raise Blocked(note)
    longest = max(sorted(prose), key=len)
    old, new = (json.dumps(text) for text in (longest, _marked(longest, note)))
    return json.loads(json.dumps(answer).replace(old, new))
