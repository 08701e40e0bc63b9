"""Each runner behind the same few methods, so that one suite tests them all on the run `r`.

They live in the test's process, so a test's tools can be closures.
"""

import asyncio
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from threading import Event

import pytest
from support.served import until

from gofer import (
    Agent,
    Decision,
    GoferError,
    RunEnded,
    RunNotFound,
    ScriptedModel,
    UsageError,
    Workers,
    asgi_app,
)
from gofer.runtime.result import Result


def on(*names):
    """Run a test on these desks alone."""
    marks = {"workers-postgres": pytest.mark.temporal}
    params = [pytest.param(name, marks=marks.get(name, ())) for name in names]
    return pytest.mark.parametrize("desk", params, indirect=True)


class Gate:
    """Holds a tool or a model until the test opens it."""

    def __init__(self):
        self.reached, self.opened = Event(), Event()

    def hold(self, then="held"):
        self.reached.set()
        assert self.opened.wait(60)
        return then

    def wait(self):
        assert self.reached.wait(60)

    def open(self):
        self.opened.set()


class Desk:
    """A plain agent. Nothing wakes its runs, so this resumes those that are due."""

    is_async = False

    def __init__(self, location):
        self.location, self.stack, self.gate = location, ExitStack(), Gate()
        self.thread = self.stack.enter_context(ThreadPoolExecutor(1))
        self.work = None

    def close(self):
        self.gate.open()
        self.stack.close()

    def hire(self, replies, tools=(), **options):
        self.model = ScriptedModel(replies)
        self.agent = self.client = Agent(self.model, tools, store=self.location, **options)
        self.store = self.agent.store

    def start(self, question="Go.", **options):
        self._behind("run", question, run_id="r", **options)
        until(lambda: self.store.runs())

    def resume(self):
        self._behind("resume", "r")
        self.work.exception()

    def send(self, message, run_id="r", **options):
        self._call("send", run_id, message, **options)

    def reply(self, token, result):
        self._call("reply", token, result)

    def cancel(self):
        self._call("cancel", "r")

    def until(self, condition):
        return until(lambda: self._is_idle() and condition())

    def settled(self):
        """Wait until the run has paused or ended."""
        self.until(lambda: self.store.run("r").status != "running")
        return Result.of(self.store.load("r"))

    def events(self, kind):
        return [event for event in self.store.events("r") if isinstance(event, kind)]

    def heard(self):
        """What the model was last shown after the question."""
        return [message.content for message in self.model.requests[-1].messages[1:]]

    def _is_idle(self):
        if self.work.done() and any(self.store.due()):
            self._behind("resume", "r")
        return self.work.done()

    def _call(self, name, *args, **options):
        return getattr(self.client, name)(*args, **options)

    def _behind(self, *args, **options):
        def work():
            with suppress(GoferError):  # the store tells of a failure
                self._call(*args, **options)

        self.work = self.thread.submit(work)


class AsyncDesk(Desk):
    is_async = True

    def _call(self, name, *args, **options):
        return asyncio.run(getattr(self.client, f"a{name}")(*args, **options))


class ServerDesk(Desk):
    is_async = True

    def hire(self, *args, serving=None, **options):
        from fastapi.testclient import TestClient

        super().hire(*args, **options)
        app, here = asgi_app(self.agent, **serving or {}), ("127.0.0.1", 1)
        self.http = self.stack.enter_context(TestClient(app, "http://localhost", client=here))

    def start(self, question="Go.", **options):
        self.post("/runs", {"input": question, "run_id": "r", **options})

    def resume(self):
        self.post("/runs/r/resume")

    def send(self, message, run_id="r", id=None):
        if not isinstance(message, Decision):
            self.post(f"/runs/{run_id}/messages", {"input": message, "id": id})
        elif message.verdict == "answer":
            self.post(f"/runs/{run_id}/answer", {"answer": message.result, "call": message.call})
        else:
            self.post(f"/runs/{run_id}/resume", {"decisions": [vars(message)]})

    def reply(self, token, result):
        self.post(f"/replies/{token}", result)

    def cancel(self):
        self.post("/runs/r/cancel")

    def post(self, path, body=None):
        """Raise what the library would."""
        if (response := self.http.post(path, json=body)).is_error:
            message = response.json()["error"]["message"]
            conflict = RunEnded if "is over" in message else UsageError
            raise {400: UsageError, 404: RunNotFound, 409: conflict}[response.status_code](message)

    def _is_idle(self):
        return True


class WorkersDesk(Desk):
    is_async = True

    def __init__(self, location, address):
        super().__init__(location)
        self.address, self.queue = address, secrets.token_hex(4)

    def hire(self, *args, working=True, **options):
        super().hire(*args, **options)
        self.client = Workers(self.address, self.location, task_queue=self.queue)
        if working:
            self.begin_work()

    def begin_work(self):
        from gofer.runners.temporal.worker import work

        loop, stop = asyncio.new_event_loop(), asyncio.Event()
        worker = work(self.agent, self.client.temporal, {}, 4, stop)
        working = self.thread.submit(loop.run_until_complete, worker)
        self.stack.callback(loop.close)
        self.stack.callback(working.result)
        self.stack.callback(loop.call_soon_threadsafe, stop.set)

    def start(self, question="Go.", **options):
        self.client.submit(question, run_id="r", **options)

    def resume(self):
        self.client.resume("r")

    def _is_idle(self):
        return True


def everything_in(store):
    """All that a store holds of its runs, as text."""
    if not hasattr(store, "database"):
        return repr([store._rows, store._conversations])
    tables = "runs", "events", "inbox", "turns", "search", "files"
    return repr([store.database.read(f"SELECT * FROM gofer_{name}") for name in tables])
