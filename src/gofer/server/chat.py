"""The agent as a model, for OpenAI's clients and for chat front ends."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Header, Request, Response

from gofer.agent import Agent
from gofer.core.errors import GoferError, StoreError
from gofer.core.events import UNEXPLAINED, Event, Started
from gofer.core.run import Run
from gofer.drivers.asynchronous import adrive
from gofer.runners.local import Stopping
from gofer.runtime.result import Result
from gofer.server.callers import Caller, CallerOf
from gofer.server.chat_request import ChatRequest
from gofer.server.deltas import Deltas
from gofer.server.errors import HTTPError, as_http_error
from gofer.server.responses import EventStream, Json, sse
from gofer.server.retries import Attempt
from gofer.server.service import Service


def chat_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["chat"])
    services, created = {service.agent.name: service}, int(time.time())
    if plain := _without_tools(service):
        services[plain.agent.name] = plain
    models = {
        name: {"id": name, "object": "model", "created": created, "owned_by": "gofer"}
        for name in services
    }

    @router.get("/models")
    async def list_models() -> Response:
        """List the agent, and its model with no tools."""
        return Json({"object": "list", "data": list(models.values())})

    @router.get("/models/{model_id:path}")
    async def read_model(model_id: str) -> Response:
        if model_id not in models:
            known = ", ".join(models)
            raise HTTPError(404, f"There is no model {model_id!r}. There are: {known}.", "model")
        return Json(models[model_id])

    @router.post("/chat/completions")
    async def complete_chat(
        caller: CallerOf,
        request: ChatRequest,
        http: Request,
        idempotency_key: Annotated[str | None, Header()] = None,
        x_stainless_retry_count: Annotated[int | None, Header(ge=0, le=10**6)] = None,
    ) -> Response:
        """Answer the last message in a run of its own, with the others as its history."""
        chosen = services.get(request.model, service)
        await chosen.open()
        inputs, files = request.read(with_system=caller.staff)
        started = chosen.first_event(caller, inputs, files=files)
        attempt = Attempt(chosen.runs, http, idempotency_key, x_stainless_retry_count)
        run_id = await attempt.submit(started, request.model_dump(include={"messages"}))
        completion = Completion(chosen, run_id, caller, attempt)
        if not request.stream:
            return Json(await completion.whole())
        options = request.stream_options
        return EventStream(completion.chunks(bool(options and options.include_usage)))

    return router


def _without_tools(service: Service) -> Service | None:
    """Front ends ask for titles and tags too. Those are stored only to charge a daily budget."""
    config, model = service.agent.config, getattr(service.agent, "model", None)
    if config.model:
        model = config.model.with_request(react=False)
    if model is None:
        return None
    budget = config.limits.max_daily_cost
    agent = Agent(
        model,
        name=f"{config.name}-no-tools",
        hooks=config.hooks,
        context_type=config.data_type and config.data_type | None,
        max_iterations=3,
        max_daily_cost=budget,
        store=None if budget is None else service.agent.store,
    )
    return Service(agent, service.origin)


class Completion:
    def __init__(self, service: Service, run_id: str, caller: Caller, attempt: Attempt) -> None:
        self.service, self.run_id, self.caller, self.attempt = service, run_id, caller, attempt
        self.created = int(time.time())
        self.run: Run

    async def whole(self) -> dict[str, Any]:
        async for _ in self._follow():
            pass
        message = {"role": "assistant", "content": self._content()}
        choice = {"index": 0, "message": message, "finish_reason": self._finish_reason()}
        return self._envelope("chat.completion", [choice], usage=self._usage(), gofer=self._state())

    async def chunks(self, include_usage: bool) -> AsyncIterator[str]:
        def chunk(delta: dict[str, str], finish: str | None = None, **more: object) -> str:
            choice = {"index": 0, "delta": delta, "finish_reason": finish}
            usage = {"usage": None} if include_usage else {}
            return sse(self._envelope("chat.completion.chunk", [choice], **usage, **more))

        deltas = Deltas(self.service.agent.config)
        yield chunk({"role": "assistant", "content": ""})
        try:
            async for events in self._follow():
                found = (delta for event in events for delta in deltas.of(event))
                yield "".join(chunk(d) for d in found if self.caller.staff or "content" in d)
            yield "".join(map(chunk, deltas.ending(self._content())))
        except GoferError as error:
            yield sse(as_http_error(error).body())
            return
        yield chunk({}, self._finish_reason(), gofer=self._state())
        if include_usage:
            yield sse(self._envelope("chat.completion.chunk", [], usage=self._usage()))
        yield "data: [DONE]\n\n"

    async def _follow(self) -> AsyncIterator[list[Event]]:
        """Pass the run's events on. Raise if it comes to nothing, or cannot be followed."""
        try:
            async for events in self._folding():
                yield events
        except (Stopping, StoreError) as error:
            advice = f"Run {self.run_id} may yet make its calls, so read it before you ask again."
            raise HTTPError(503, f"{error} {advice}", run_id=self.run_id) from None
        await self.attempt.answered(self.run_id)
        if self.run.status == "failed":
            why = self.run.error if self.caller.staff else UNEXPLAINED
            raise HTTPError(502, f"Run {self.run_id} failed. {why}", run_id=self.run_id)

    async def _folding(self) -> AsyncIterator[list[Event]]:
        async for batch in adrive(self.service.runs.follow(self.run_id)):
            for event in (entry.event for entry in batch if entry.stored):
                if isinstance(event, Started) and not event.scope:
                    self.run = Run(event)
                else:
                    self.run.apply(event)
            yield [entry.event for entry in batch]
            if batch and self.run.status != "running":
                break
        else:
            if self.service.runs.closed:
                raise Stopping
            self.run = await asyncio.to_thread(self.service.agent.store.load, self.run_id)

    def _envelope(self, kind: str, choices: list[Any], **more: object) -> dict[str, Any]:
        head = {"id": f"chatcmpl-{self.run_id}", "object": kind, "created": self.created}
        return {**head, "model": self.service.agent.name, "choices": choices, **more}

    def _content(self) -> str:
        """A plain question is put as any chat model puts one, for the next message to answer."""
        pending = self.run.pending
        if pending and all(each.question and each.schema is None for each in pending):
            return "\n\n".join(each.question or "" for each in pending)
        return Result.of(self.run).text

    def _finish_reason(self) -> str:
        if self.run.reason == "blocked":
            return "content_filter"
        return "stop" if self.run.reason in (None, "cancelled") else "length"

    def _state(self) -> dict[str, Any]:
        run = self.run
        return {
            "run_id": self.run_id,
            "agent": run.agent,
            "status": run.status,
            "reason": run.reason,
            "pending": [call.to_dict() for call in self.caller.waiting(run.pending)],
            "files": [file.to_dict() for file in Result.of(run).files],
        }

    def _usage(self) -> dict[str, Any]:
        return {
            "prompt_tokens": self.run.usage.input_tokens,
            "completion_tokens": self.run.usage.output_tokens,
            "total_tokens": self.run.usage.total_tokens,
            "prompt_tokens_details": {"cached_tokens": self.run.usage.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": self.run.usage.reasoning_tokens},
        }
