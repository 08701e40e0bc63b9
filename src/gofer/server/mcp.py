"""An agent, or just its tools, as an MCP server on standard input and output."""

import json
import re
from base64 import b64encode
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, nullcontext
from dataclasses import dataclass, replace
from importlib.metadata import version
from io import TextIOWrapper
from types import SimpleNamespace
from typing import Any, BinaryIO
from urllib.parse import quote

from gofer.core.calls import Call, Decision, Pending
from gofer.core.errors import GoferError, ToolException, UsageError
from gofer.core.events import CallStarted, Emitted, Finished, Ignored, Planned
from gofer.core.messages import File
from gofer.core.text import as_text, shorten
from gofer.drivers.asynchronous import adrive, run_async
from gofer.drivers.jobs import Flow
from gofer.extras import needs_extra
from gofer.models.files import IMAGES
from gofer.models.wires.tool_specs import legal_name
from gofer.runtime.base import BaseAgent, first_event, open_session
from gofer.runtime.config import ActiveAgent, AgentConfig
from gofer.runtime.hooks import Hooks
from gofer.runtime.inputs import new_run
from gofer.runtime.log_writer import LogWriter
from gofer.runtime.result import Result
from gofer.runtime.session import Session
from gofer.store.in_memory import MemoryStore
from gofer.tools.arguments import read_arguments
from gofer.tools.decorator import tool
from gofer.tools.tool import Tool

with needs_extra("mcp"):
    import anyio
    from mcp import MCPError, types
    from mcp.server import Server, ServerRequestContext
    from mcp.server.stdio import stdio_server

Context = ServerRequestContext[Any]
Handler = Callable[[Context, Tool, dict[str, Any]], Awaitable[types.CallToolResult]]


def agent_server(agent: BaseAgent, origin: dict[str, Any]) -> Server[Any]:
    """Offer one tool, which puts a question to the agent."""
    asking: dict[str, Pending] = {}
    """The question of each run that waits for this client, which may answer no other run."""

    def ask(question: str, conversation: str | None = None, answers: str | None = None) -> None:
        """Only a signature.

        Args:
            question: The whole task, with all that the agent needs to know.
            conversation: A name of your choice. Questions under one name share a memory.
            answers: The id of a run that has asked you something. `question` is then your answer.
        """

    def session_for(args: dict[str, Any]) -> Session:
        if not (run_id := args.get("answers")):
            conversation = args.get("conversation") or None
            started = first_event(agent, args["question"], conversation=conversation, origin=origin)
            return open_session(agent, started)
        if run_id not in asking:
            raise ToolException(f"Run {run_id} waits for no answer from you. Leave out `answers`.")
        return open_session(agent, run_id, decisions=[_answer(asking[run_id], args["question"])])

    async def call(context: Context, offered: Tool, given: dict[str, Any]) -> types.CallToolResult:
        _, args = read_arguments(offered, given)
        if not args["question"].strip():
            raise ToolException("The question is empty.")
        session, reports, refusals = session_for(args), 0, []
        async with aclosing(adrive(session.flow())) as events:
            async for event in events:
                if isinstance(event, CallStarted | Emitted):
                    reports += 1
                    await context.session.report_progress(reports, message=_progress(event))
                elif isinstance(event, Ignored) and event.kind == "decision":
                    refusals.append(f"The answer was not used. {event.why}")
        result = Result.of(session.run)
        asking.pop(result.run_id, None)
        if question := next((each for each in result.pending if each.question), None):
            asking[result.run_id] = question
            return _result("\n\n".join([*refusals, _how_to_answer(question, result.run_id)]))
        if result.status != "finished":
            raise ToolException(result.text)
        return _result(result.text, result.files)

    offered = tool(ask)
    offered.name = re.sub(r"[^A-Za-z0-9_-]+", "_", agent.name).strip("_")[:64] or "agent"
    tools = () if agent.config.catch_up else agent.config.tools  # a workflow's are not on offer
    abilities = f" Its tools are: {', '.join(tools)}." if tools else ""
    offered.description = agent.as_tool().description + abilities
    return _server(agent.name, [offered], call)


def _progress(event: CallStarted | Emitted) -> str:
    if isinstance(event, CallStarted):
        return f"Calling {event.tool}"
    return _sendable(shorten(as_text(event.data), 500))


def _how_to_answer(pending: Pending, run_id: str) -> str:
    form = "" if pending.schema is None else f", as JSON that fits {as_text(pending.schema)}"
    return (
        f"The agent asks: {pending.question}\n\nCall this tool again with `answers` set to "
        f"{json.dumps(run_id)}, and with your answer in `question`{form}."
    )


def _answer(pending: Pending, text: str) -> Decision:
    try:
        return pending.answer(text if pending.schema is None else json.loads(text))
    except (RecursionError, ValueError):
        raise ToolException(f"Give the answer as JSON: {as_text(pending.schema)}.") from None


@dataclass(frozen=True)
class _OneCall:
    """Plans a client's call, so that it meets the checks, hooks and timeouts of any other."""

    call: Call
    model = None
    answers_verbatim = False

    def plan(self, ctx: ActiveAgent) -> Flow[Planned | Finished]:
        yield from ()
        return Finished(None) if ctx.run.calls else Planned([self.call])


def tools_server(config: AgentConfig) -> Server[Any]:
    """Offer an agent's tools to the client's own model. Nobody can approve a call."""
    if config.choices:
        raise UsageError("--tools-only needs an agent whose model and tools are not functions.")
    if config.catch_up:
        raise UsageError("A workflow's steps are only for its function. Leave out --tools-only.")
    one_at_a_time = anyio.Lock()
    # There is no question or answer, so only the hooks around a call have anything to look at.
    hooks = Hooks(config.hooks)
    around_calls = (
        *(SimpleNamespace(before_tool=method) for method in hooks.before_tool),
        *(SimpleNamespace(after_tool=method) for method in hooks.after_tool),
    )
    config = replace(config, hooks=around_calls, instructions=None, read_output=None)
    offered = [each for each in config.tools.values() if not each.hands_to]

    async def call(context: Context, tool: Tool, args: dict[str, Any]) -> types.CallToolResult:
        started, planner = new_run({}), _OneCall(Call(tool.name, args))
        writer = LogWriter(MemoryStore(), started.run_id, [])
        async with nullcontext() if tool.runs_in_parallel else one_at_a_time:
            session = Session(replace(config, planner=planner), writer, started)
            result = await run_async(session.flow())
        if result.pending:
            raise ToolException(
                f"This call of {tool.name} has begun a wait, which only an agent's run can end."
                if result.pending[0].is_wait
                else f"This call of {tool.name} needs a person's approval, so it did not run."
            )
        ended = result.run.calls[0].ended if result.run.calls else None
        if ended is None or ended.failed:
            raise ToolException(ended.text if ended else result.text)
        return _result(ended.text, [*ended.files, *result.files])

    return _server("gofer", offered, call)


def _server(name: str, tools: Sequence[Tool], call: Handler) -> Server[Any]:
    by_name = {legal_name(tool.name): tool for tool in tools}

    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(_described, tools)))

    async def call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if (tool := by_name.get(params.name)) is None:
            problem = f"There is no tool {params.name!r}. There are: {', '.join(by_name)}."
            raise MCPError(types.INVALID_PARAMS, problem)
        try:
            return await call(context, tool, params.arguments or {})
        except (ToolException, GoferError) as error:
            return _result(str(error), failed=True)

    return Server(name, version=version("gofer"), on_list_tools=list_tools, on_call_tool=call_tool)


def _described(tool: Tool) -> types.Tool:
    name = legal_name(tool.name)  # the client passes it on to a provider
    # A client may run a read-only tool unasked, so one that asks or takes turns is not called so.
    only_reads = tool.idempotent and tool.runs_in_parallel and not tool.needs_approval
    return types.Tool(
        name=name,
        title=None if name == tool.name else tool.name,
        description=tool.spec.description,
        input_schema=tool.spec.parameters,
        annotations=types.ToolAnnotations(
            read_only_hint=only_reads, idempotent_hint=tool.idempotent
        ),
    )


def _result(text: str, files: Sequence[File] = (), failed: bool = False) -> types.CallToolResult:
    content = [types.TextContent(text=_sendable(text)), *map(_attached, files)]
    return types.CallToolResult(content=content, is_error=failed)


def _attached(file: File) -> types.ContentBlock:
    data, kind = b64encode(file.data).decode(), file.media_type
    if kind in IMAGES:
        return types.ImageContent(data=data, mime_type=kind)
    uri = f"attachment:///{quote(file.name or file.digest, errors='replace')}"
    return types.EmbeddedResource(
        resource=types.BlobResourceContents(uri=uri, mime_type=kind, blob=data)
    )


def _sendable(text: str) -> str:
    return text.encode(errors="replace").decode()  # half a surrogate pair cannot be sent


def serve_stdio(server: Server[Any], stdout: BinaryIO) -> None:
    """Serve until the client closes standard input."""

    async def serve() -> None:
        wire = anyio.wrap_file(TextIOWrapper(stdout, encoding="utf-8", newline="\n"))
        async with stdio_server(stdout=wire) as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    anyio.run(serve)
