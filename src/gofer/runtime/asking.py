"""Asking a model on a run's behalf, journalling the request and paying for the reply once."""

from dataclasses import replace

from gofer.core.errors import ContextOverflow
from gofer.core.messages import AIMessage
from gofer.core.requests import Request, estimate_size
from gofer.drivers.jobs import Flow
from gofer.models.model import Model
from gofer.runtime import paging
from gofer.runtime.frame import Frame
from gofer.runtime.setup import require_prices

FULL = 0.9
"""The share of a known context window past which a request is shrunk, to leave room for a reply."""


class Asker:
    """Serves the requests behind one move. A user's pipe may make several."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.journalled = list(frame.run.replies)

    def for_planner(self, model: Model, request: Request) -> Flow[AIMessage]:
        run = self.frame.run
        if request.tools and run.view.has_cuts and paging.SPEC.name not in self.frame.setup.tools:
            request = replace(request, tools=(*request.tools, paging.SPEC))
        if request.tools and run.repeats.must_answer:
            request = replace(request, tool_choice="none")
        # Some servers cut a long request without a word, so do not wait to be told.
        window = model.context_window
        if window and estimate_size(request.messages) > window * FULL and run.view.smaller():
            raise ContextOverflow(f"The request nearly fills the context of {model.name}.")
        return self.ask(model, request, self.frame.session.tokens)

    def ask(self, model: Model, request: Request, stream: bool = False) -> Flow[AIMessage]:
        frame = self.frame
        if self.journalled:
            return self.journalled.pop(0)
        if any(limit.max_cost is not None for limit in frame.limits):
            require_prices([model])
        frame.record(frame.run.sent.difference(model.name, request))
        # The prompt has made its messages anew. Their equals from the last request are encoded.
        request = replace(request, messages=list(frame.run.sent.messages))
        return (yield from frame.session.reply(frame, model, request, stream))
