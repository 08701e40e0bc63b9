"""`gofer serve`, `gofer ui` and `gofer mcp`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import TYPE_CHECKING

from gofer.cli import temporal
from gofer.cli.options import (
    AgentOptions,
    add_agent_options,
    add_store_option,
    agent_from,
    store_from,
)
from gofer.cli.output import claim_stdout, say
from gofer.cli.runs import age
from gofer.cli.saved_options import origin_of
from gofer.core.errors import UsageError

if TYPE_CHECKING:
    from gofer.cli.status import Action
    from gofer.server.listening import Listener


def serve(parser: ArgumentParser) -> Action:
    """Serve an agent: an OpenAI-compatible API, a runs API and a web page. With GOFER_TOKEN set,
    callers need that bearer token."""
    add_agent_options(parser, positional=True)
    _add_address_options(parser, port=8000)
    parser.add_argument(
        "--max-runs", type=int, metavar="N", help="runs at once, past which 429 (default: 256)"
    )
    parser.add_argument(
        "--retain", type=age, metavar="AGE", help="delete what is untouched so long, such as 30d"
    )
    temporal.add_temporal_options(parser)

    def action(args: Namespace) -> None:
        listener, on_workers = _listen(args), temporal.uses_workers(args)
        from gofer.runners.local import MAX_RUNS
        from gofer.server.service import Service

        agent, workers = temporal.served(args) if on_workers else (agent_from(args), None)
        max_runs = MAX_RUNS if args.max_runs is None else args.max_runs
        service = Service(agent, origin_of(args), max_runs, workers, args.retain)
        say(f"Serving {agent.name} at {listener.url}")
        say(f"OpenAI's clients take {listener.url}/v1 as their base URL.")
        listener.serve(service.runs, service)

    return action


def ui(parser: ArgumentParser) -> Action:
    """Look through the runs of a store in a web page. It changes nothing."""
    add_store_option(parser)
    _add_address_options(parser, port=8001)

    def action(args: Namespace) -> None:
        listener = _listen(args)
        from gofer.runtime.client import Runs

        store = store_from(args)
        say(f"Showing {store.name} at {listener.url}")
        listener.serve(Runs(store))

    return action


def mcp(parser: ArgumentParser) -> Action:
    """Offer an agent as an MCP server on standard input and output, with one tool that takes a
    question."""
    add_agent_options(parser, positional=True)
    parser.add_argument(
        "--tools-only", action="store_true", help="offer the tools themselves, and use no model"
    )

    def action(args: Namespace) -> None:
        from gofer.server.mcp import agent_server, serve_stdio, tools_server

        stdout, options = claim_stdout().buffer, AgentOptions.of(args)
        if not args.tools_only:
            server = agent_server(agent_from(args), origin_of(args))
        elif options.agent:
            server = tools_server(options.build().config)
        elif options.tools:
            server = tools_server(replace(options, model="local").build().config)
        else:
            raise UsageError("--tools-only needs tools. Give --tools, or an agent as FILE.py:NAME.")
        serve_stdio(server, stdout)

    return action


def _add_address_options(parser: ArgumentParser, port: int) -> None:
    add = parser.add_argument_group("who gets in").add_argument
    add(
        "--host",
        default="127.0.0.1",
        help="any but loopback needs GOFER_TOKEN (default: %(default)s)",
    )
    add("--port", type=int, default=port, metavar="N", help="0 picks one (default: %(default)s)")
    add(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="a name for this server besides localhost, such as that of a proxy",
    )
    add(
        "--allow-origin",
        action="append",
        default=[],
        metavar="URL",
        help="another site whose pages may call this server",
    )


def _listen(args: Namespace) -> Listener:
    from gofer.server.listening import Listener

    return Listener(args.host, args.port, args.allow_host, args.allow_origin)
