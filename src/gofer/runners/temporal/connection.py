"""Reaching Temporal. Every call that gofer makes of it, other than a worker's, is here."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

from gofer.core.errors import GoferError, UsageError
from gofer.core.events import Started
from gofer.drivers.asynchronous import run_async
from gofer.drivers.blocking import run_sync
from gofer.drivers.jobs import Flow, Job, wait
from gofer.extras import needs_extra
from gofer.runners.sweep import Sweep
from gofer.runtime.base import BaseAgent
from gofer.runtime.client import Runs
from gofer.store.store import RunInfo

with needs_extra("temporal"):
    from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
    from temporalio.client import Client
    from temporalio.envconfig import ClientConfig
    from temporalio.service import RPCError

    from gofer.runners.temporal.workflow import RunWorkflow

T = TypeVar("T")

_TIMEOUT = timedelta(seconds=10)
_TASK_TIMEOUT = timedelta(seconds=2)  # how long a frozen worker can sit on a step of the workflow


class Unreachable(GoferError, ConnectionError):
    """Temporal cannot be reached, or refuses."""


class Temporal:
    """The workers as a runner. TLS and the API key come from Temporal's variables and profile."""

    def __init__(self, address: str, namespace: str | None, task_queue: str) -> None:
        self.address, self.task_queue = address, task_queue
        try:
            settings = ClientConfig.load_client_connect_config()
        except (OSError, RuntimeError, ValueError) as error:
            raise UsageError(f"Temporal's settings cannot be read: {error}") from None
        self.namespace = namespace or settings.get("namespace") or "default"
        settings.update({"target_host": address, "namespace": self.namespace})

        async def connect() -> Client:
            client = await Client.connect(**settings, connect_timeout=_TIMEOUT)
            request = DescribeNamespaceRequest(namespace=self.namespace)
            await client.workflow_service.describe_namespace(request, timeout=_TIMEOUT)
            return client

        self.client = run_sync(self._ask(connect))

    def start(self, runs: Runs, started: Started) -> Flow[None]:
        route = {
            "address": self.address,
            "namespace": self.namespace,
            "task_queue": self.task_queue,
            # The run's id may also be that of a deleted run, or of one in another store.
            "workflow": f"gofer-{started.run_id}-{secrets.token_hex(4)}",
        }
        origin = {**started.origin, "temporal": {**route, "limits": runs.limits}}
        yield from runs.enqueue(replace(started, origin=origin))
        # Of two that submit one run at once, only the first names its workflow.
        info = yield from wait(Job(partial(runs.store.run, started.run_id)))
        with suppress(Unreachable):  # it is stored, so a sweep hands it over in the end
            yield from self.wake(info)

    def wake(self, info: RunInfo) -> Flow[None]:
        """Have a worker look at a run, after any that is at it now."""
        route = info.origin.get("temporal", {})
        queue = route.get("task_queue", self.task_queue)
        yield from self._ask(
            lambda: self.client.start_workflow(
                RunWorkflow.run,
                info.id,
                id=route.get("workflow", f"gofer-{info.id}-{queue}"),
                task_queue=queue,
                task_timeout=_TASK_TIMEOUT,
                start_signal="wake",
                rpc_timeout=_TIMEOUT,
            )
        )

    def is_own(self, info: RunInfo) -> bool:
        """Only the workers' own sweep can tell whether any other run is their agent's."""
        return "temporal" in info.origin

    def live(self, run_id: str, position: int) -> None:
        """Workers stream no tokens."""

    def sweep(self, agent: BaseAgent, origin: dict[str, Any]) -> Sweep:
        async def wake(info: RunInfo, wake_at: float) -> None:
            await run_async(self.wake(info))
            # Temporal now answers for it, however long its queue is.
            await asyncio.to_thread(agent.store.woken, info.id, wake_at)

        return Sweep(agent, {**origin, "temporal": {"task_queue": self.task_queue}}, wake)

    def _ask(self, request: Callable[[], Awaitable[T]]) -> Flow[T]:
        try:
            answer: T = yield from wait(Job(arun=request))
        except (RPCError, RuntimeError, ValueError) as error:
            raise Unreachable(
                f"Cannot use the namespace {self.namespace!r} of Temporal at {self.address}. "
                f"Check that it is up, and the TEMPORAL_ variables for TLS and keys. ({error})"
            ) from None
        return answer
