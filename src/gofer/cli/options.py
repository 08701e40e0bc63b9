"""The options that say which agent to run and where its runs are kept. Commands share them."""

from __future__ import annotations

import json
import os
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from gofer.agent import Agent
from gofer.cli.builtin_tools import ACCESS, NAMES, mcp_toolkits
from gofer.cli.instructions import with_agents_files, working_folders
from gofer.cli.loading import load_agent, load_tools
from gofer.cli.output import quoted
from gofer.core.errors import UsageError
from gofer.core.run import Limits
from gofer.runtime.base import BaseAgent
from gofer.store.in_memory import MemoryStore
from gofer.store.open import open_store
from gofer.store.store import Store


def add_store_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--store",
        default=SUPPRESS,  # or a subcommand would undo what was given before its name
        metavar="PATH|URL",
        help="a SQLite file or a postgresql:// URL "
        "(default: GOFER_STORE, else a private file in your data folder)",
    )


def add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", default=SUPPRESS, help="print JSON")


def add_verbose_option(parser: ArgumentParser) -> None:
    parser.add_argument("--verbose", action="store_true", help="show each thought, call and result")


def add_agent_options(parser: ArgumentParser, *, positional: bool = False) -> None:
    """Add what `AgentOptions` reads, and `--store`. `positional` allows a bare FILE.py:NAME."""
    own = "your own Agent or AgentExecutor"
    if positional:
        parser.add_argument("named_agent", nargs="?", metavar="FILE.py:NAME", help=own)
    add = parser.add_argument_group("the agent").add_argument
    add("--model", help="PROVIDER:NAME, local or local:SOURCE (default: GOFER_MODEL, else local)")
    add(
        "--tools",
        action="extend",
        type=_split,
        metavar="NAME,FILE.py",
        help=f"Python files, and built-in tools: {', '.join(dict.fromkeys(NAMES.values()))}",
    )
    add("--instructions", metavar="TEXT", help="the system prompt")
    add(
        "--fallback",
        action="extend",
        type=_split,
        metavar="MODEL",
        help="models to turn to, in order, when the first fails",
    )
    add("--agent", metavar="FILE.py:NAME", help=f"{own}, in place of the four options above")
    add = parser.add_argument_group("what the built-in shell and file tools can reach").add_argument
    add("--readable", action="append", type=absolute, metavar="PATH", help="let the shell read it")
    add("--writable", action="append", type=absolute, metavar="PATH", help="and write to it")
    add("--network", action="store_true", help="let the shell use the network")
    add(
        "--allow",
        action="extend",
        type=_split,
        metavar="GLOB",
        help="open files that are hidden or read-only, such as .env or .git",
    )
    add = parser.add_argument_group("limits on a run").add_argument
    add(
        "--max-iterations",
        type=int,
        metavar="N",
        help="turns of the model (default: 200; 25 on the embedded model)",
    )
    add("--max-execution-time", type=float, metavar="SECONDS")
    add("--max-total-tokens", type=int, metavar="N")
    add("--max-cost", type=float, metavar="DOLLARS")
    add("--max-daily-cost", type=float, metavar="DOLLARS", help="for one user in 24 hours")
    add("--tool-timeout", type=float, metavar="SECONDS", help="for each call of a tool")
    add_store_option(parser)


def json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise ArgumentTypeError("""give a JSON object, such as '{"name": "value"}'""")
    return value


def _split(text: str) -> list[str]:
    return [word for part in text.replace("，", ",").split(",") if (word := part.strip())]


def absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())


@dataclass(frozen=True)
class AgentOptions:
    """An agent as a command line describes it."""

    agent: str | None = None
    model: str | None = None
    tools: list[str] = field(default_factory=list)
    instructions: str | None = None
    fallback: list[str] = field(default_factory=list)
    limits: dict[str, Any] = field(default_factory=dict)
    access: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def of(args: Namespace) -> AgentOptions:
        limits = {limit.name: getattr(args, limit.name) for limit in fields(Limits)}
        return AgentOptions(
            getattr(args, "named_agent", None) or args.agent,
            args.model,
            args.tools or [],
            args.instructions,
            args.fallback or [],
            {name: limit for name, limit in limits.items() if limit is not None},
            {name: value for name in ACCESS["shell"] if (value := getattr(args, name))},
        )

    @property
    def chosen_model(self) -> str:
        return self.model or os.environ.get("GOFER_MODEL", "").strip() or "local"

    def build(self, read_agents_files: bool = True) -> BaseAgent:
        if self.agent is None:
            return self._assemble(read_agents_files)
        for name in ("model", "tools", "instructions", "fallback", *self.access):
            if name in self.access or getattr(self, name):
                raise UsageError(
                    f"{self.agent} is a whole agent, so --{name} cannot be used with it. "
                    "Change the agent in its file."
                )
        agent = load_agent(self.agent)
        for name, limit in self.limits.items():
            setattr(agent, name, limit)
        return agent

    def _assemble(self, read_agents_files: bool) -> Agent[str]:
        text = self.instructions or ""
        tools = load_tools(self.tools, **self.access)
        given = [*tools, *mcp_toolkits(self.tools)]  # so that it follows their changes
        agent = Agent(
            self.chosen_model, given, instructions=text, fallbacks=self.fallback, **self.limits
        )
        if any(tool.name in ("read_url", "read_document") for tool in tools):
            from gofer.toolkits.sources import CheckSources

            agent.hooks = [CheckSources()]
        if read_agents_files and (folders := working_folders(tools)):
            agent.description = agent.as_tool().description if text else ""
            # As a function, so that each run reads the files once and keeps them in its log.
            window = agent.model.context_window
            agent.instructions = lambda ctx: with_agents_files(text, folders, window)
        return agent


def agent_from(args: Namespace) -> BaseAgent:
    """Build the agent that the options describe, on the store that they name."""
    agent = AgentOptions.of(args).build()
    agent.store = store_from(args, agent, create=True)
    return agent


def store_from(args: Namespace, agent: BaseAgent | None = None, *, create: bool = False) -> Store:
    """Open `--store`, else `GOFER_STORE`, else the agent's own store, else the default.

    Only a command that starts runs should `create` a named store: for the others it is mistyped.
    """
    named = args.store if args.store is not None else os.environ.get("GOFER_STORE") or None
    if named is not None:
        return open_store(named, create=create)
    if agent and not isinstance(agent.store, MemoryStore):
        return agent.store
    return open_store(_default_store())


def _default_store() -> Path:
    return (user_data_path("gofer", appauthor=False) / "runs.db").resolve()


def store_flag(args: Namespace, store: Store) -> str:
    """What a later command must be given to find this store."""
    place = store.name
    if args.store is None and (os.environ.get("GOFER_STORE") or place == str(_default_store())):
        return ""
    return f" --store {'URL' if '://' in place else quoted(place)}"
