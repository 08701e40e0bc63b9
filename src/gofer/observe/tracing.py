"""A run's events as OpenTelemetry spans, under the GenAI semantic conventions."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from gofer.core import events as ev
from gofer.core.messages import AIMessage, Message, ToolMessage, text_of
from gofer.core.run import Run
from gofer.core.text import as_text
from gofer.core.usage import NO_USAGE
from gofer.extras import needs_extra
from gofer.runtime.base import instruments
from gofer.runtime.log_writer import Listener
from gofer.runtime.session import Session

with needs_extra("otel"):
    from opentelemetry import metrics, trace
    from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, TracerProvider

    from gofer.observe.metrics import Metrics, model_attributes

_ROLES = {"system": "system", "human": "user", "ai": "assistant", "tool": "tool"}


def instrument(
    tracer_provider: TracerProvider | None = None,
    *,
    meter_provider: metrics.MeterProvider | None = None,
    content: bool = False,
) -> Callable[[], None]:
    """Trace every run in this process, in place of any earlier call. Returns the way to stop.

    Spans and metrics go to the global providers unless others are given. Only with `content` do
    spans hold messages, arguments, results and the text of errors.
    """

    def stop() -> None:
        instruments[:] = [each for each in instruments if not isinstance(each, _Instrument)]

    stop()
    tracer = trace.get_tracer("gofer", tracer_provider=tracer_provider)
    meters = Metrics(metrics.get_meter("gofer", meter_provider=meter_provider))
    instruments.append(_Instrument(tracer, meters, content))
    return stop


class _Instrument:
    def __init__(self, tracer: Tracer, meters: Metrics, content: bool) -> None:
        self.tracer, self.meters, self.content = tracer, meters, content

    def __call__(self, session: Session) -> Listener:
        spans, measure = _Spans(self.tracer, self.content), self.meters.listener()
        session.on_close.append(spans.abandon)

        def listen(event: ev.Event, run: Run) -> None:
            spans.read(event, run)
            measure(event, run)

        return listen


class _Spans:
    """The open spans of one session. A call's key is its scope and its number, which is also the
    scope of the sub-agent that it runs."""

    def __init__(self, tracer: Tracer, content: bool) -> None:
        self.tracer, self.content = tracer, content
        self.agents: dict[ev.Scope, Span] = {}
        self.firsts: dict[ev.Scope, Span] = {}
        """The spans of agents that have handed off. They last as long as the run's work does."""
        self.chats: dict[ev.Scope, Span] = {}
        self.calls: dict[ev.Scope, Span] = {}
        self.now = 0

    def read(self, event: ev.Event, root: Run) -> None:
        if isinstance(event, ev.Token | ev.Reset | ev.Decided):
            return
        self.now, scope, run = int(event.at * 1e9), event.scope, root.at(event.scope)
        if (details := self.details(event)) is not None:
            self.note(event, details, root)
            return
        agent = self.agent(run)
        match event:
            case ev.Requested():
                # Two requests with no reply between them mean that the first overflowed.
                self.end(self.chats.pop(scope, None), "context_overflow")
                self.chats[scope] = self.chat(run, event)
            case ev.Retried(model, error, wait) if scope in self.chats:
                details = {"gofer.model": model, "gofer.wait": wait}
                details |= self.private({"exception.message": error})
                self.chats[scope].add_event("gofer.retry", details, self.now)
            case ev.Replied() if scope in self.chats:
                self.chats[scope].set_attributes(self.reply(event))
                self.end(self.chats.pop(scope))
            case ev.CallStarted(number):
                self.call(run, number)
            case ev.Waiting(number, kind):
                self.call(run, number).set_attribute("gofer.wait.kind", kind)
                self.end(self.calls.pop((*scope, number)))
            case ev.CallEnded(number, result=result, failed=failed):
                if waited := run.calls[number].waiting:
                    self.call(run, number).set_attribute("gofer.wait.ended", waited.kind)
                self.call(run, number).set_attributes(
                    {} if failed else self.private({"gen_ai.tool.call.result": result})
                )
                self.end(self.calls.pop((*scope, number)), "tool_error" if failed else "", result)
            case ev.HandedOff():  # the next event opens that agent's span, inside the first's
                if self.firsts.setdefault(scope, self.agents.pop(scope)) is not agent:
                    self.end(agent)
            case ev.Finished():
                self.end_agent(scope, "finished")
            case ev.Stopped(reason):
                agent.set_attribute("gofer.reason", reason)
                self.end_agent(scope, "stopped")
            case ev.Paused():
                self.end_agent(scope, "paused")
            case ev.Failed(error):
                self.end(self.chats.pop(scope, None), "model_error", error)
                self.end_agent(scope, "failed", error)

    def details(self, event: ev.Event) -> dict[str, Any] | None:
        """Give the attributes of an event that neither begins nor ends a span."""
        match event:
            case ev.Received(text):
                return self.private({"gofer.text": text})
            case ev.Ignored(kind, why):
                return {"gofer.kind": kind, **self.private({"gofer.why": why})}
            case ev.Emitted(data=data):
                return self.private({"gofer.data": data})
            case ev.Spent(model=model, usage=usage):
                # Not `gen_ai.usage`, or a tool's own agent, which has spans, would count twice.
                counts = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
                return {"gofer.model": model, **{f"gofer.{k}": n for k, n in counts.items()}}
            case ev.Chosen(model, tools):
                return {"gofer.model": model, "gofer.tools": list(tools)}
            case ev.Warned(limit):
                return {"gofer.limit": limit or ""}
        return None

    def note(self, event: ev.Event, details: dict[str, Any], root: Run) -> None:
        """A paused run that only takes in a text is not at work, and so gets no span."""
        span = self.agents.get(event.scope) or self.agents.get(())
        if isinstance(event, ev.Emitted | ev.Spent):
            span = self.calls.get((*event.scope, event.call), span)
        if span := span or (self.agent(root) if root.status == "running" else None):
            span.add_event(f"gofer.{type(event).__name__.lower()}", details, self.now)

    def abandon(self) -> None:
        self.now = time.time_ns()
        self.end_agent((), "interrupted")

    def agent(self, run: Run) -> Span:
        """A resumed run has no event for what was under way, so spans open when first needed."""
        started, scope = run.started, run.started.scope
        if scope not in self.agents:
            parent = self.firsts.get(scope)
            if scope and not parent:
                parent = self.call(run.lineage[1], scope[-1])
            attributes = {"gen_ai.agent.name": run.agent, "gofer.run.id": started.run_id}
            attributes |= _conversation(run)
            self.agents[scope] = self.start("invoke_agent", run.agent, parent, attributes)
        return self.agents[scope]

    def call(self, run: Run, number: int) -> Span:
        key, call = (*run.started.scope, number), run.calls[number]
        if key not in self.calls:
            name = call.started.tool if call.started else call.planned.tool
            args = call.started.args if call.started else call.input
            attributes = {"gen_ai.tool.name": name, "gen_ai.tool.type": "function"}
            if call.planned.id:
                attributes["gen_ai.tool.call.id"] = call.planned.id
            attributes |= self.private({"gen_ai.tool.call.arguments": args})
            self.calls[key] = self.start("execute_tool", name, self.agent(run), attributes)
        return self.calls[key]

    def chat(self, run: Run, event: ev.Requested) -> Span:
        attributes = model_attributes(event.model) | {"gofer.purpose": event.purpose}
        attributes |= _conversation(run)
        if self.content:
            attributes["gen_ai.input.messages"] = as_text(
                list(map(_message, run.last_request.messages))
            )
        model = attributes["gen_ai.request.model"]
        return self.start("chat", model, self.agent(run), attributes, SpanKind.CLIENT)

    def reply(self, event: ev.Replied) -> dict[str, Any]:
        message, usage = event.message, event.message.usage or NO_USAGE
        finish = "length" if message.cut_off else "tool_call" if message.all_calls else "stop"
        return {
            **({"gen_ai.response.model": event.reported_model} if event.reported_model else {}),
            "gen_ai.response.finish_reasons": [finish],
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
            "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
            "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
            **self.private(
                {"gen_ai.output.messages": [{**_message(message), "finish_reason": finish}]}
            ),
        }

    def private(self, attributes: dict[str, Any]) -> dict[str, str]:
        return {name: as_text(value) for name, value in attributes.items() if self.content}

    def start(
        self,
        operation: str,
        subject: str,
        parent: Span | None,
        attributes: dict[str, str],
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Span:
        context = trace.set_span_in_context(parent) if parent else None
        attributes = {"gen_ai.operation.name": operation, **attributes}
        name = f"{operation} {subject}"
        return self.tracer.start_span(name, context, kind, attributes, start_time=self.now)

    def end(self, span: Span | None, error_type: str = "", error: object = None) -> None:
        if span is None:
            return
        if error_type:
            span.set_attribute("error.type", error_type)
            span.set_status(StatusCode.ERROR, as_text(error) if error and self.content else None)
        span.end(self.now)

    def end_agent(self, scope: ev.Scope, status: str, error: str = "") -> None:
        """End an agent's span, and all that is still open inside it."""
        for spans in (self.chats, self.agents, self.firsts, self.calls):
            for key in [key for key in spans if key[: len(scope)] == scope]:
                if spans is not self.calls or key != scope:  # that call is the caller's to end
                    spans[key].set_attribute("gofer.status", status)
                    self.end(spans.pop(key), "run_failed" if status == "failed" else "", error)


def _conversation(run: Run) -> dict[str, str]:
    """A sub-agent works for the conversation of the run that called it."""
    conversation = run.lineage[-1].started.conversation
    return {} if conversation is None else {"gen_ai.conversation.id": conversation}


def _message(message: Message) -> dict[str, Any]:
    text = text_of(message)
    parts: list[dict[str, Any]] = [{"type": "text", "content": text}] if text else []
    if isinstance(message, ToolMessage):
        parts = [{"type": "tool_call_response", "id": message.tool_call_id, "response": text}]
    elif isinstance(message, AIMessage):
        parts += [
            {"type": "tool_call", "id": call["id"], "name": call["name"], "arguments": call["args"]}
            for call in message.all_calls
        ]
    return {"role": _ROLES[message.type], "parts": parts}
