"""The tool `python`: code that a model wrote, which may call other tools."""

from collections.abc import Iterable
from contextlib import closing
from copy import copy
from pathlib import Path
from typing import Any, cast

from pydantic import BaseModel

from gofer.core.errors import GoferError, ToolException
from gofer.core.run import Limits, Run
from gofer.drivers.blocking import run_sync
from gofer.runtime.config import AgentConfig, SubAgent, effects
from gofer.runtime.inputs import new_run
from gofer.runtime.log_writer import LogWriter
from gofer.runtime.session import Session
from gofer.store.in_memory import MemoryStore
from gofer.toolkits.folder import Folder
from gofer.toolkits.python import stubs
from gofer.toolkits.python.interpreter import Interpreter, Sandbox
from gofer.toolkits.python.script import Script, remarks
from gofer.tools import results
from gofer.tools.collect import as_tools, instructions_of
from gofer.tools.tool import Tool


class _Arguments(BaseModel):
    code: str


class PythonTool(Tool):
    """The tool `python`. The code can read the files in `folder`, call `tools`, and do no more.

    Args:
        timeout: The seconds that the code itself may run, without its calls of tools.
        max_calls: How many calls of tools one piece of code may make.
        allow: Patterns of files that may be read though they look like secrets.
    """

    def __new__(cls, *args: Any, tools: object = None, **options: Any) -> "PythonTool":
        return super().__new__(_ScriptTool if tools and cls is PythonTool else cls)

    def __init__(
        self,
        folder: str | Path | None = None,
        *,
        tools: Iterable[object] = (),
        timeout: float = 10,
        max_memory: int = 2**29,
        max_calls: int = 1_000,
        allow: str | Iterable[str] = (),
    ) -> None:
        readable = None if folder is None else Folder(folder, allow)
        self._sandbox, self._max_calls = Sandbox(readable, timeout, max_memory), max_calls
        self._functions = stubs.by_function_name(as_tools(tools))
        description = "Run Python code, with no packages, and get what it prints."
        if readable:
            description += " It can read the files in its working folder."
        if self._functions:
            description += (
                " It can call the functions below, which raise RuntimeError on failure. Do as much"
                " as you can in one go, and print only what you need.\n"
            ) + stubs.described(self._functions)
        Tool.__init__(
            self,
            "python",
            self._run,
            description,
            args_schema=_Arguments,
            idempotent=all(tool.idempotent for tool in self._functions.values()),
            needs_approval=bool(readable and readable.holds_home),
            instructions=instructions_of(self._functions.values()),
        )

    def _run(self, code: str) -> Any:
        with closing(Interpreter(code, self._sandbox)) as interpreter:
            return interpreter.advance()


class _ScriptTool(PythonTool, SubAgent):
    """With tools, the code runs inside its caller's run as a sub-agent does."""

    def config(self) -> AgentConfig:
        tools = {tool.name: copy(tool) for tool in self._functions.values()}
        for tool in tools.values():  # a script ends when it ends, and may repeat a call
            tool.return_direct, tool.polling, tool.in_script = False, True, True
        script = Script(self._sandbox, self._functions, self._max_calls)
        limits = Limits(max_execution_time=self.timeout)
        return AgentConfig(
            self.name, script, tools, limits, result_json=lambda _, value: results.to_log(value)
        )

    def explain(self, run: Run) -> str:
        why = run.error or f"The code was stopped: {run.reason}."
        return remarks(run) + why + effects(run, self._functions.values())

    def _run(self, code: str) -> Any:
        """Outside any run, as under `invoke`, the code gets a run of its own."""
        started, config = new_run(code), self.config()
        session = Session(config, LogWriter(MemoryStore(), started.run_id, ()), started)
        try:
            with closing(cast(Script, config.planner)):
                run = run_sync(session.flow()).run
        except GoferError as error:
            why = str(error.__cause__ or error)
        else:
            if run.finished:
                return run.finished.output
            why = f"The code was stopped: {run.reason}."
            if run.pending:
                why = f"{run.pending[0].tool} needs approval, so run this through an agent."
        raise ToolException(why + effects(session.run, self._functions.values()))
