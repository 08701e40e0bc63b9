"""What a run keeps of the command that began it, so that any later command can resume it."""

import os
import re
from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from gofer.cli.loading import is_file, split_agent
from gofer.cli.options import AgentOptions, absolute
from gofer.core.errors import UsageError
from gofer.core.events import Started
from gofer.runtime.base import BaseAgent

_PASSWORD = re.compile(r"(://[^:/]*):.*@", re.DOTALL)
_SECRET_PARAMETER = re.compile(
    r"(?i)(?<=[?&])[^=&]*(?:pass|pwd|secret|token|key|credential|odbc_connect)[^=&]*=[^&]*&?"
)


def origin_of(args: Namespace) -> dict[str, Any]:
    """The value for `Started.origin`. It holds no key or password."""
    options = _anchored(AgentOptions.of(args))
    model = None if options.agent else _model_anchored(options.chosen_model)
    tools = [_without_secrets(spec) for spec in options.tools]
    return {
        "folder": str(Path.cwd()),
        "options": asdict(replace(options, model=model, tools=tools)),
        "withheld": tools != options.tools,
    }


def rebuild(started: Started, given: AgentOptions) -> BaseAgent | None:
    """Build a run's agent again, as changed by `given`. Return None if nothing describes it.

    Unless other tools are named, this moves to the folder where the run began, since tools and
    their arguments may hold relative paths.
    """
    origin = started.origin
    if "options" not in origin:
        return given.build() if given.agent or given.model or given.tools else None
    kept = AgentOptions(**origin["options"])
    changes = {name: value for name, value in asdict(_anchored(given)).items() if value}
    changes["limits"] = kept.limits | given.limits
    changes["access"] = given.access if given.agent else kept.access | given.access
    options = replace(given if given.agent else kept, **changes)
    # Unless others are given, the run goes on with the instructions that it has had.
    if started.instructions and not (given.instructions or options.agent):
        options = replace(options, instructions=started.instructions)
    if given.agent or given.tools or not (kept.agent or kept.tools):
        return options.build(read_agents_files=False)
    if not Path(origin["folder"]).is_dir():
        raise UsageError(
            f"The run began in {origin['folder']}, which is not here. "
            f"To continue in this folder, give its {'--agent' if kept.agent else '--tools'} again."
        )
    os.chdir(origin["folder"])
    try:
        return options.build(read_agents_files=False)
    except Exception as error:
        if origin["withheld"]:
            error.add_note("The run did not keep the database's password. Give its --tools again.")
        raise


def _anchored(options: AgentOptions) -> AgentOptions:
    """Make the paths of Python files and of model files absolute."""
    file, name = split_agent(options.agent or "")
    return replace(
        options,
        agent=options.agent and f"{absolute(file)}:{name}".removesuffix(":"),
        model=options.model and _model_anchored(options.model),
        tools=[absolute(spec) if is_file(spec) else spec for spec in options.tools],
        fallback=[_model_anchored(model) for model in options.fallback],
    )


def _model_anchored(model: str) -> str:
    provider, _, source = model.partition(":")
    is_local_file = provider.lower() == "local" and Path(absolute(source)).is_file()
    return f"local:{absolute(source)}" if is_local_file else model


def _without_secrets(spec: str) -> str:
    return _PASSWORD.sub(r"\1@", _SECRET_PARAMETER.sub("", spec)) if "://" in spec else spec
