"""Playing a story: its people act on a real store, while its processes take their steps."""

import random
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from unittest.mock import patch

from gofer import (
    AIMessage,
    File,
    HumanMessage,
    RunBusy,
    RunEnded,
    RunNotFound,
    ToolMessage,
    UsageError,
)
from gofer.drivers.blocking import run_sync
from gofer.runtime.base import first_event, open_session
from gofer.runtime.client import Runs
from gofer.store.in_memory import MemoryStore
from simulator.cast import AMOUNT, TEXTS, WORKSPACE, Stage, agent_for
from simulator.process import Hang, Process
from simulator.promises import Promises
from simulator.stories import Ask

MOST_STEPS, MOST_SESSIONS = 20_000, 200
TABLES = ("runs", "events", "conversations", "turns", "files", "inbox", "search", "facts")


@dataclass(eq=False)
class Question:
    id: str
    ask: Ask
    conversation: str | None
    job: str
    """The id of the question that first asked for its work."""
    moves: tuple
    replaced: tuple = ()
    """The turns that it is to take the place of."""
    process: Process | None = None
    words: set = field(default_factory=set)
    """The kinds of text that have been put into its run."""
    texts: list = field(default_factory=list)
    billed: int = 0
    unknown: int = 0
    """Of the tokens billed, those whose reply a process did not live to read."""
    broke_off: bool = False
    was_cut_short: bool = False
    tried: set = field(default_factory=set)

    @property
    def mark(self):
        return f"<{self.ask.user} {self.id}>"

    @property
    def is_live(self):
        return bool(self.process and not self.process.is_over)

    def is_first_try(self, run):
        is_first = (step := (run.started.scope, run.iterations)) not in self.tried
        self.tried.add(step)
        return is_first


class World:
    def __init__(self, story, database):
        self.story, self.dice = story, random.Random(story.seed)
        self.store = emptied(database) if self.has("database") else MemoryStore()
        self.agent = agent_for(story.features, self.store)
        self.questions, self.current, self.promises = [], None, Promises(self)
        self.numbers, self.results, self.replies = count(10_000), {}, {}
        self.hours, self.effects = 0, []

    def has(self, *features):
        return any(feature in self.story.features for feature in features)

    def play(self):
        Stage.world, clock = self, time.time
        with patch("time.time", lambda: clock() + 3600 * self.hours):
            try:
                for scene in self.story.scenes:
                    if not isinstance(scene, Ask):
                        self.act(scene)
                    else:
                        if self.story.in_turn:
                            self.settle()
                        self.ask(scene)
                    self.work(scene.steps)
                self.settle()
                for each in self.store.conversations():
                    self.ask(Ask(user=each.user, conversation=each.id))
                    self.settle()
                self.promises.at_the_end()
            finally:
                for question in self.live():
                    question.process.crash()
                for folder in WORKSPACE.root.iterdir():
                    shutil.rmtree(folder)
        return self

    # Processes

    def live(self):
        return [question for question in self.questions if question.is_live]

    def start(self, question, run):
        def on_event(event):
            self.promises.streamed(question, event)

        if self.has("many_processes"):
            self.store._parked.clear()
        options = {"stream_tokens": self.has("streamed"), "unattended": self.has("served")}
        self.promises.opened(question)
        session = open_session(self.agent, run, **options)
        question.process = Process(session, on_event)

    def work(self, steps=None):
        for _ in range(MOST_STEPS if steps is None else steps):
            if not (live := self.live()):
                return
            self.current = question = self.dice.choice(live)
            if len(live) > 1:
                self.promises.overlapped(live)
            question.process.step(self.dice)
            while self.effects:
                self.promises.took_effect(question, *self.effects.pop())
            if not question.is_live:
                self.promises.ended(question)
        assert steps is not None, "A run goes on for ever."

    def settle(self):
        """Do what people would, until each run has ended or can get no further."""
        self.work()
        for question in self.questions[-1 if self.story.in_turn else 0 :]:
            for _ in range(MOST_SESSIONS):
                if not (before := self.stored(question)) or before.is_final:
                    break
                if before.status == "paused":
                    self.decide(question, None)
                tries = len(question.tried)
                self.resume(question)
                self.work()
                is_same = (self.stored(question).status, len(question.tried)) == (
                    before.status,
                    tries,
                )
                if is_same and before.status in ("stopped", "failed"):
                    break
            else:
                raise AssertionError(f"{question.id} never ends.")

    def stored(self, question):
        with suppress(RunNotFound):
            return self.store.run(question.id)

    # What the cast asks

    def asker(self, request):
        """Find the run, or the sub-agent's, that has sent this request."""
        root = self.current.process.session.run
        runs = [
            root,
            *(root.children[c.number] for c in root.open_calls if c.number in root.children),
        ]
        last = request.messages[-1]
        return self.current, next(
            r for r in runs if any(m is last for m in r.last_request.messages)
        )

    def effect(self, ref, amount):
        """It is judged after the step, since gofer would take a tool's error for its result."""
        run = self.current.process.session.run
        calls = (call.started for _, call in run.all_open_calls() if call.started)
        tool = next((call.tool for call in calls if call.args.get("ref") == ref), None)
        self.effects.append((tool, ref, amount))
        if tool == "hang":
            raise Hang

    def result_mark(self):
        self.results[mark := f"<result {next(self.numbers)}>"] = self.current
        return mark

    # People

    def ask(self, ask):
        id, conversation = f"q{len(self.questions)}", None if ask.history else ask.conversation
        earlier = [
            q for q in self.questions if (q.conversation, q.ask.user) == (conversation, ask.user)
        ]
        is_repeat = ask.again and conversation and earlier and not self.has("workflow")
        job, moves = (earlier[-1].job, earlier[-1].moves) if is_repeat else (id, ask.moves)
        self.questions.append(question := Question(id, ask, conversation, job, moves))
        question.words = {ask.words, ask.file, *(c.result for move in moves for c in move.calls)}
        question.words |= {move.says for move in moves}
        inputs = {"input": f"{question.mark} {TEXTS[ask.words]}"}
        if ask.history and not self.has("workflow"):
            inputs["chat_history"] = history(ask.history)
        text = ask.file and f"<file of {id}> {question.mark} {TEXTS[ask.file]}"
        files = [File(text.encode(), "text/plain", "notes.txt")] if text else []
        about = {"run_id": id, "user": ask.user, "conversation": conversation, "files": files}
        if ask.replaces is not None and conversation and earlier:
            first = earlier[~ask.replaces % len(earlier)]
            about["replaces"], question.replaced = first.id, self.promises.asked_since(first)
        self.start(question, first_event(self.agent, inputs, **about))

    def act(self, act):
        question = self.questions[-1 if self.story.in_turn else ~act.which % len(self.questions)]
        with suppress(RunBusy, RunEnded, RunNotFound):
            match act.what:
                case "resume":
                    self.resume(question)
                case "approve" | "edit" | "deny":
                    self.decide(question, act.what, act.words)
                    self.resume(question)
                case "send":
                    mark = f"<text {next(self.numbers)}>"
                    # A workflow would refuse it at once, so it comes from somebody who cannot know.
                    runs = Runs(self.store) if self.has("workflow") else self.agent._runs()
                    run_sync(runs.send(question.id, f"{mark} {question.mark} {TEXTS[act.words]}"))
                    question.texts.append(mark)
                    question.words.add(act.words)
                    self.notify(question, cancel=False)
                case "cancel":
                    self.agent.cancel(question.id)
                    self.notify(question, cancel=True)
                case "crash" | "interrupt" if question.is_live:
                    getattr(question.process, act.what)()
                    self.promises.cut_short(question)
                case "forget":
                    for fact in self.store.memories(question.ask.user)[:1]:
                        self.store.forget(question.ask.user, fact.id)
                        self.promises.unlearnt(fact.text)
                case "an_hour_passes":
                    self.hours += 1
                case "prune" | "expire" | "delete_run" | "delete_conversation" | "delete_user":
                    self.delete(question, act.what)

    def resume(self, question):
        """A server is asked to go on after a failure or a limit. All else its sweep must find."""
        if question.is_live:
            return
        if self.has("served") and (run := self.stored(question)):
            if run.status in ("stopped", "failed"):
                run_sync(Runs(self.store).resume(question.id))
            if question.id not in dict(self.store.due()):
                return
        self.start(question, question.id)

    def notify(self, question, cancel):
        """Do what a database's watcher would, on its own thread, within a moment."""
        if question.is_live and (log := getattr(question.process.session.writer, "log", None)):
            log.notify(cancel)

    def decide(self, question, verdict, words="plain"):
        """With no verdict, go along with anything but an uncertain call."""
        if not (waiting := self.store.load(question.id).pending):
            return
        pending = waiting[0]
        verdict = verdict or ("deny" if pending.kind == "uncertain" else "approve")
        ref = pending.args.get("ref")  # a helper, a script or a flow has none, and is not run twice
        with suppress(UsageError, RunEnded):  # it has been decided already, or is cancelled
            if verdict == "deny" or not ref:
                self.agent.send(question.id, pending.deny(f"No. {TEXTS[words]}"))
                question.words.add(words)
            elif pending.kind == "timer":
                self.hours += 1
            elif pending.kind == "result":
                self.agent.reply(*self.replies[question.id, ref])
            elif pending.kind == "question":
                self.agent.send(question.id, pending.answer(f"Yes. {TEXTS[words]}"))
                question.words.add(words)
            else:
                args = pending.args | {"amount": AMOUNT // 2} if verdict == "edit" else None
                self.agent.send(question.id, pending.approve(args))
                self.promises.approved(question, pending, args or pending.args)

    def delete(self, question, what):
        before = [each for each in self.questions if self.stored(each)]
        if what == "prune":
            self.store.prune(0)
        elif what == "expire":
            self.store.expire(0)
            kept = {each.conversation for each in self.store.runs()}
            self.promises.deleted(lambda each: each.conversation not in kept)
        elif what == "delete_run":
            self.store.delete(question.id)
        elif what == "delete_user":
            self.store.delete_user(user := question.ask.user)
            self.promises.deleted(lambda each: each.ask.user == user)
        elif name := question.conversation:
            self.store.delete_conversation(name)
            self.promises.deleted(lambda each: each.conversation == name)
        self.promises.gone |= {each for each in before if not self.stored(each)}

    def contents(self):
        """All that the store holds, as text."""
        if self.has("database"):
            rows = (self.store.database.read(f"SELECT * FROM gofer_{table}") for table in TABLES)
            return str(list(rows))
        logs = (event for run in self.store.runs() for event in self.store.events(run.id))
        turns = (m for each in self.store.conversations() for m in self.store.messages(each.id))
        return "".join(
            f"{each!r}{[f.data for f in getattr(each, 'files', ())]}" for each in (*logs, *turns)
        )


def emptied(store):
    store._parked.clear()
    tables = "runs", "conversations", "files", "folders", "facts", "indexes", "charges"
    store.database.write(*((f"DELETE FROM gofer_{table}",) for table in tables))
    return store


def history(kind):
    if kind == "unpaired":
        call = {"name": "look", "args": {}, "id": "unanswered"}
        return [
            ToolMessage("Found.", "unasked"),
            HumanMessage("Look."),
            AIMessage(tool_calls=[call]),
        ]
    return [HumanMessage(f"Well. {TEXTS[kind]}"), AIMessage("I see.")] * 3
