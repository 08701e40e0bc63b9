"""What holds in every story. docs/architecture.md lists the same promises, by the same numbers."""

import re
import time
from collections import Counter, defaultdict
from copy import copy
from typing import NamedTuple

from gofer import ModelError, Result, RunBusy, RunNotFound, StepFailed, WrongUser, events
from gofer.core.run import Run
from simulator.cast import (
    AMOUNT,
    BUDGET,
    CARD,
    DAILY_BUDGET,
    DRAFT,
    EXPERT,
    LIMIT,
    TEXTS,
    UNREAD,
    WORKSPACE,
    text_of,
)

CHANGES = ("Recalled", "Shrunk", "Summarised", "Withheld", "Remembered", "HandedOff")
"""The events after which a request need not only add to the one before."""


class Before(NamedTuple):
    replaced: set
    forgotten: set
    forgotten_facts: set
    counted: Counter


class Promises:
    def __init__(self, world):
        self.world = world
        self.effects, self.approvals = defaultdict(list), defaultdict(list)
        self.paid, self.requests, self.last_seen = Counter(), {}, {}
        self.begun, self.forgotten, self.gone, self.raced = set(), set(), set(), set()
        self.was_uncertain = False
        self.began_at, self.readers = {}, defaultdict(set)
        self.replaced, self.forgotten_facts, self.counted = set(), set(), Counter()
        self.before = {}
        """What had happened when each question's present session began."""

    def opened(self, question):
        self.before[question] = Before(*(copy(getattr(self, name)) for name in Before._fields))

    # 1. An effect happens once at most, unless a person asked for it again, and as it was approved.

    def approved(self, question, pending, args):
        self.approvals[args["ref"]].append((question, pending.id, args["amount"]))

    def overlapped(self, questions):
        """Turns that run at the same time cannot see each other's work."""
        jobs = Counter(question.job for question in questions)
        self.raced |= {job for job, turns in jobs.items() if turns > 1}

    def took_effect(self, question, tool, ref, amount):
        assert tool, f"1: {ref} ran before its start was recorded"
        approvals = {id: amount for asker, id, amount in self.approvals[ref] if asker is question}
        allowed = {*approvals.values(), *([] if tool == "refund" else [AMOUNT])}
        assert amount in allowed, f"1: {ref} ran with {amount}, which nobody approved"
        self.effects[ref].append(question)
        times = [
            each for each in self.effects[ref] if each is question or self._knows(question, each)
        ]
        most = len({each[:2] for each in self.approvals[ref]}) + (tool != "refund")
        assert len(times) <= most, f"1: {ref} happened {len(times)} times"
        self._not_denied(question, tool, amount)

    def _knows(self, question, other):
        """Say whether the model of one turn is shown all that another did."""
        recalled = question.process.session.run.recalled
        is_hidden = self.world.has("trim") or recalled.summary or other in self.forgotten
        return not (is_hidden or question.job in self.raced)

    # 2. What a hook denied does not run, and what it removed is nowhere.

    def _not_denied(self, question, tool, amount):
        assert not (tool == "wipe" and self.world.has("hide")), "2: a tool that was taken away ran"
        if self.world.has("limit") and not self.was_uncertain and tool not in ("hang", "order"):
            self.paid[question] += amount
            assert self.paid[question] <= LIMIT, f"2: {question.id} passed the hook's limit"

    def _is_masked(self, text, where):
        assert not (self.world.has("mask") and CARD in text), f"2: the card is in {where}"

    def streamed(self, question, event):
        self.begun.add(question)
        if isinstance(event, events.Started) and not event.scope:
            self.began_at[question] = event.at
            self._has_replaced(question)
        elif isinstance(event, events.Replied | events.Spent):
            self.counted[question] += event.usage.total_tokens
        self._searched(question, event)
        self._is_masked(repr(event), f"the stream's {type(event).__name__}")
        if isinstance(event, events.Paused):
            self.was_uncertain |= any(each.kind == "uncertain" for each in event.pending)

    # 3. Usage is what the provider counted, and a budget is passed by one reply at most.

    def cut_short(self, question):
        question.was_cut_short = True
        if run := self.world.stored(question):
            self.begun.add(question)
            if not self.world.store.load(question.id).recalled:  # so it is no turn yet
                self.raced.add(question.job)
            question.unknown = max(question.billed - run.usage.total_tokens, 0)
            for event in self.world.store.events(question.id):  # the last may not be streamed
                self._searched(question, event)

    def _is_within_budget(self, question):
        if self.world.has("max_total_tokens", "max_cost"):
            spent = question.billed - question.unknown
            assert spent < BUDGET, f"3: {question.id} asked again after {spent} tokens"
        if self.world.has("max_daily_cost") and self.world.hours < 24:
            others = self.before[question].counted.items()  # deleted ones too
            spent = sum(n for q, n in others if q.ask.user == question.ask.user and q != question)
            spent += question.billed - question.unknown
            assert spent < DAILY_BUDGET, f"3: {question.id} asked after {spent} tokens in a day"

    def _is_counted(self, question, run):
        used, known = run.usage.total_tokens, question.billed - question.unknown
        if run.reason == "cancelled":  # the replies that were on their way are not read
            known = 0
        assert known <= used, f"3: {question.id} was billed {known} tokens, and counts {used}"
        assert used <= question.billed or run.usage.estimated, f"3: {question.id} counts too many"
        if question.broke_off and known == question.billed and not question.was_cut_short:
            assert used > known, f"3: {question.id} does not count a reply that broke off"

    # 4. Every request is valid, and only adds to the one before.

    def requested(self, question, run, request, text):
        assert is_paired(request.messages), "4: a call and its result are apart"
        self._is_masked(text, "a request")
        self._is_within_budget(question)
        self._is_own(question.ask.user, text, f"a request of {question.id}")
        self._shows_none_replaced(question, text)
        self._has_own_facts(question, request)
        if request.tools:
            self._is_the_right_agent(question, run, request)
            self._only_adds(question, run.started.scope, request)
            self.last_seen[question.id, run.started.scope] = re.sub(
                r"<result \d+>|\]\d+|until \S+", "", text
            )

    def _only_adds(self, question, scope, request):
        before, at = self.requests.get((question, scope), (request, 0))
        self.requests[question, scope] = request, time.time()
        grew = all(
            list(new[: len(old)]) == list(old)
            for old, new in ((before.messages, request.messages), (before.tools, request.tools))
        )
        if not (grew or self.world.has("stamp", "trim")):
            log = self.world.store.events(question.id)
            since, reasons = {type(e).__name__ for e in log if e.at >= at}, {*CHANGES, "Warned"}
            if self.world.has("classic"):  # its prompt has no place for a text but the latest step
                reasons.add("Received")
            if any(isinstance(e, events.Withheld) for e in log):  # which a failure takes back
                reasons.add("Failed")
            assert since & reasons, f"4: a request of {question.id} changed, after only {since}"

    # 5. A crashed and resumed run ends as an unbroken one would: see `test_simulator.py`.

    def _has_read_all(self, question, run, log):
        """Each text is read once and in order, unless the run says that it was not."""
        read = [e.text.partition(" <")[0] for e in log if isinstance(e, events.Received)]
        ignored = sum(isinstance(e, events.Ignored) and e.kind == "text" for e in log)
        assert read == question.texts[: len(read)], f"5: {question.id} read {read}"
        if run.is_final:
            assert len(read) + ignored == len(question.texts), f"5: {question.id} lost a text"

    def _replays(self, question, run):
        """A replay makes no effect, so it needs nothing of the story but the agent."""
        if run.finished and self.world.has("replayed"):
            self.world.agent.replay(question.id)

    def is_comparable(self):
        """A crash can lose a run that has not begun, or change which reply uses up a budget."""
        world = self.world
        has_troubles = any(move.trouble for each in world.questions for move in each.moves)
        has_budget = world.has("max_total_tokens", "max_cost", "max_daily_cost")
        has_lost = any(each.was_cut_short and each not in self.begun for each in world.questions)
        return not (self.was_uncertain or has_troubles or has_budget or has_lost)

    def outcome(self):
        runs = filter(None, map(self.world.stored, self.world.questions))
        endings = [(run.id, run.status, run.reason) for run in runs]
        return endings, {ref: len(made) for ref, made in self.effects.items()}, self.last_seen

    # 6. No user sees another's data, and what was deleted stays deleted.

    def deleted(self, is_meant):
        self.forgotten |= set(filter(is_meant, self.begun))

    def _is_own(self, user, text, where):
        others = set(re.findall(r"<(\w+) q\d+>", text)) - {user}
        assert not (user and others), f"6: {where} has the words of {others}"
        unquoted = (each for each in self.forgotten if not self._may_be_quoted(each))
        back = [question.id for question in unquoted if question.mark in text]
        assert not back, f"6: {back} was deleted, and is in {where}"

    def _may_be_quoted(self, question):
        """A search may have brought it into another conversation, which keeps what it was told."""
        return self.world.has("memory") and self.readers[question] - self.forgotten

    # 7. One bad turn never makes a conversation's later turns fail.

    def ended(self, question):
        error, session = question.process.error, question.process.session
        if isinstance(error, RunNotFound | RunBusy):
            assert question in self.gone or question not in self.begun, f"{question.id}: {error!r}"
        elif isinstance(error, WrongUser):
            users = {
                q.ask.user for q in self.world.questions if q.conversation == question.conversation
            }
            assert len(users) > 1, f"6: {question.id} was kept from its own conversation"
        elif isinstance(error, ModelError):
            is_own_fault = question.words & {"filtered", "long"} or "key has expired" in str(error)
            assert is_own_fault, f"7: {question.id} failed through no fault of its own: {error}"
        elif error and isinstance(error.__cause__, StepFailed):
            assert any(move.trouble for move in question.moves), f"14: {question.id}: {error}"
        elif error:
            raise error
        elif session.run.reason == "blocked":
            assert "moderated" in question.words, (
                f"7: {question.id} was blocked for another's words"
            )

    # 8. The store grows with what was said.

    def _is_stored_sparingly(self, question, run, log, contents):
        """A result is in its event, a request and a turn. Each change may write it once more, and
        so may each other turn. Summaries and searches quote it too, and are not held to this."""
        world = self.world
        if not world.has("database") or world.has("small_context", "declared_context", "memory"):
            return
        changes = sum(type(e).__name__ in (*CHANGES, "Failed", "Stopped") for e in log)
        others = sum(q.conversation == question.conversation for q in world.questions) - 1
        for mark in (mark for mark, asker in world.results.items() if asker is question):
            is_repeated = run.children or (run.finished and mark in run.finished.output)
            was_sent = any(isinstance(e, events.Decided) and mark in str(e) for e in log)
            most = 3 + 3 * bool(is_repeated) + was_sent + changes + 3 * others
            times = contents.count(mark)
            assert times <= most, f"8: {mark} is stored {times} times"

    # 9. A delivered file reaches its user and no model, and a folder goes with its owner.

    def _has_delivered(self, question, run, log):
        ended = [e for e in log if isinstance(e, events.CallEnded) and e.tool == "deliver"]
        shown = [e for e in map(events.for_user, log) if isinstance(e, events.Delivered)]
        assert len(shown) == sum(not e.failed for e in ended), f"9: {question.id} lost a file"
        assert not any(e.files for e in ended), f"9: the model of {question.id} is sent a file"
        files = Result.of(run).files
        assert {file for e in shown for file in e.files} == set(files), "9: the two lists differ"
        for file in files:
            self._is_masked(text := file.data.decode(), "a delivered file")
            self._is_own(question.ask.user, text, f"a file of {question.id}")
            origin = self.world.questions[int(re.match(r"<file of q(\d+)>", text)[1])]
            is_near = question.conversation and origin.conversation == question.conversation
            assert origin is question or is_near, f"9: {question.id} has the file of {origin.id}"

    def _folders_have_owners(self):
        store, folders = self.world.store, list(WORKSPACE.root.iterdir())
        owners = len(store.conversations()) + sum(not run.conversation for run in store.runs())
        assert len(folders) <= owners, "9: a folder has outlasted its owner"
        for file in WORKSPACE.root.glob("*/*.txt"):
            self._is_masked(file.read_text(), "a folder")
            self._is_own(None, file.read_text(), "a folder")

    # 10. Only an answer with an unread link is sent back, twice at most, and then it is marked.

    def _is_sourced(self, question, run):
        sent_back = [c.planned.error for c in run.calls if "https:" in (c.planned.error or "")]
        assert len(sent_back) <= 2, f"10: {question.id} was sent back {len(sent_back)} times"
        assert "//read.test" not in "".join(sent_back), f"10: a false alarm: {sent_back}"
        if run.finished and self.world.has("sources"):
            answer, _, note = run.finished.output.partition("Unverified")
            assert (UNREAD in answer) == bool(note), f"10: {question.id} ends with {answer}{note}"

    # 11. A replaced turn is in no later request, and goes no further. Its effects stay known.

    def asked_since(self, first):
        began = self.began_at
        since = (each for each in began if first in began and began[each] >= began[first])
        same = first.conversation, first.ask.user
        return tuple(each for each in since if (each.conversation, each.ask.user) == same)

    def _has_replaced(self, question):
        self.replaced |= set(question.replaced)
        self.before[question].replaced.update(question.replaced)

    def _shows_none_replaced(self, question, text):
        assert question not in self.replaced, f"11: {question.id} was replaced, and goes on"
        self._read(question, text)

    def _read(self, question, text):
        """A turn that stays may have read another in time, and quoted it."""
        before = self.before[question]
        for each in (each for each in self.world.questions if each.mark in text):
            is_quoted = self.readers[each] - before.replaced - before.forgotten
            assert is_quoted or each not in before.replaced, (
                f"11: {each.id} was replaced, and is back"
            )
            assert is_quoted or each not in before.forgotten, (
                f"6: {each.id} was deleted, and is back"
            )
            self.readers[each].add(question)

    # 12. A user's runs are shown their facts, but no other's, and none that has been deleted.

    def unlearnt(self, fact):
        self.forgotten_facts.add(fact.partition(">")[0])

    def _searched(self, question, event):
        if isinstance(event, events.CallEnded) and event.tool == "search_conversations":
            self._read(question, event.text)
            question.words |= {kind for kind, text in TEXTS.items() if text[:20] in event.text}

    def _has_own_facts(self, question, request):
        before, prompt = self.before[question], request.messages[0].content
        for fact, user, writer in re.findall(r'"f\w{7}": "(<fact (\w+) q(\d+) [^>]*)', prompt):
            writer = self.world.questions[int(writer)]
            assert user == question.ask.user, f"12: {question.id} is shown {fact}"
            is_deleted = writer.conversation and writer in before.forgotten
            assert not (is_deleted or fact in before.forgotten_facts), f"12: {fact} is back"

    def _keeps_no_deleted_fact(self):
        for each in (each for each in self.forgotten if each.conversation):
            facts = str(self.world.store.memories(each.ask.user))
            assert f" {each.id} " not in facts, f"12: a fact has outlasted {each.id}"

    # 13. The agent that was last handed a conversation is the one that is asked.

    def _is_the_right_agent(self, question, run, request):
        world = self.world
        if run.started.scope or not world.has("handoffs") or world.has("trim"):
            return
        is_expert = any(m.type == "system" and EXPERT in m.content for m in request.messages)
        assert is_expert == ("transfer_to_agent" in str(request.tools)), "13: two are mixed"
        made = [s.action.tool for s in run.steps() if "has the conv" in str(s.observation)]
        if not made and world.story.in_turn and not world.has("small_context", "declared_context"):
            results = (m for turn in run.earlier.turns for m in turn if m.type == "tool")
            made = [m.name for m in results if "has the conv" in m.content]
            if re.search(r"left out, as a hook|\[This call ", text_of(run.earlier.messages)):
                return  # a turn is withheld, or ended before its transfer could take effect
            made = ["", *made]
        if made:
            assert is_expert == (made[-1] == "transfer_to_expert"), f"13: {question.id} went astray"

    # 14. A workflow fails only for a step that it did not catch, and keeps to its log: see `ended`.

    def at_the_end(self):
        self._keeps_no_deleted_fact()
        self._folders_have_owners()
        world, contents = self.world, self.world.contents()
        self._is_masked(contents, "the store")
        self._is_own(None, contents, "the store")
        for question in filter(world.stored, world.questions):
            run = Run.of(log := world.store.events(question.id))
            assert question not in self.gone, f"6: {question.id} was deleted, and is back"
            assert run.status not in ("running", "paused"), f"5: {question.id} is {run.status}"
            self._is_counted(question, run)
            self._has_read_all(question, run, log)
            self._is_stored_sparingly(question, run, log, contents)
            self._has_delivered(question, run, log)
            self._is_sourced(question, run)
            self._replays(question, run)
        for each in world.store.conversations():
            messages = world.store.messages(each.id, each.user)
            assert is_paired(messages), "4: a call and its result are apart in a conversation"
            self._is_own(each.user, text := text_of(messages), f"the conversation of {each.user}")
            assert not (world.has("review") and DRAFT in text), "2: a rejected answer is in a turn"
            for question in world.questions:
                if question.ask.file and f"'{question.mark} " in repr(
                    [m.content for m in messages]
                ):
                    assert f"<file of {question.id}>" in text, f"6: {question.id} has lost its file"


def is_paired(messages):
    awaited = []
    for message in messages:
        if message.type == "tool":
            if not awaited or awaited.pop(0) != message.tool_call_id:
                return False
        elif awaited:
            return False
        else:
            awaited = [each["id"] for each in message.all_calls] if message.type == "ai" else []
    return not awaited
