"""Classic's other ways to get a tool: a subclass, `StructuredTool` and `load_tools`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

from pydantic import BaseModel, ConfigDict

from gofer.core.errors import MissingExtra, UsageError
from gofer.tools.decorator import tool
from gofer.tools.langchain import is_langchain
from gofer.tools.tool import Tool, ToolOptions


class StructuredTool(Tool):
    """A tool of several arguments, as every tool of gofer's can be."""

    @staticmethod
    def from_function(  # type: ignore[override]
        func: Callable[..., Any] | None = None,
        coroutine: Callable[..., Any] | None = None,
        name: str | None = None,
        description: str | None = None,
        **options: Any,
    ) -> Tool:
        if (function := func or coroutine) is None:
            raise UsageError("StructuredTool.from_function needs func= or coroutine=.")
        made = tool(name, description=description, **options)(function)
        made.coroutine = coroutine or made.coroutine
        return made


class _AnnotatesFields(type(BaseModel)):  # type: ignore[misc]
    """Lets a subclass write `name = "search"`, as all did before pydantic 2 refused that."""

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any], **rest: Any) -> Any:
        inherited = {field for base in bases for field in getattr(base, "model_fields", ())}
        if bare := inherited & body.keys() - body.get("__annotations__", {}).keys():
            parent = {"__annotations__": dict.fromkeys(bare, Any)} | {n: body.pop(n) for n in bare}
            bases = (super().__new__(cls, name, bases, parent | {"__module__": __name__}),)
        return super().__new__(cls, name, bases, body, **rest)


class BaseTool(BaseModel, metaclass=_AnnotatesFields):
    """A tool as a class. A subclass sets `name` and `description`, and has `_run` or `_arun`.

    It may set any option of `Tool`, such as `return_direct` or `needs_approval`.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True, extra="allow")

    name: str
    description: str
    args_schema: Any = None
    return_direct: bool = False
    handle_tool_error: Any = False
    handle_validation_error: Any = False
    response_format: str = "content"
    needs_approval: Any = False
    idempotent: bool = False

    def as_tool(self) -> Tool:
        run, arun = getattr(self, "_run", None), getattr(self, "_arun", None)
        if not inspect.iscoroutinefunction(arun):
            arun = None
        if not (run or arun):
            raise UsageError(f"The tool {type(self).__name__} needs a _run or async _arun method.")
        options = BaseTool.model_fields.keys() & ToolOptions.__annotations__.keys()
        return StructuredTool.from_function(
            run and _without_run_manager(run),
            arun and _without_run_manager(arun),
            self.name,
            self.description,
            args_schema=self.args_schema,
            **{name: getattr(self, name) for name in options},
        )

    @property
    def args(self) -> dict[str, Any]:
        return self.as_tool().args

    def invoke(self, input: str | dict[str, Any], config: Any = None) -> Any:
        return self.as_tool().invoke(input)

    async def ainvoke(self, input: str | dict[str, Any], config: Any = None) -> Any:
        return await self.as_tool().ainvoke(input)

    run = __call__ = invoke
    arun = ainvoke


def _without_run_manager(method: Callable[..., Any]) -> Callable[..., Any]:
    """Hide classic's `run_manager=None`, which is no argument for a model."""
    signature = inspect.signature(method)
    if "run_manager" not in signature.parameters:
        return method

    def run(*args: Any, **kwargs: Any) -> Any:
        return method(*args, run_manager=None, **kwargs)

    async def arun(*args: Any, **kwargs: Any) -> Any:
        return await run(*args, **kwargs)

    wrapper = wraps(method)(arun if inspect.iscoroutinefunction(method) else run)
    shown = [each for each in signature.parameters.values() if each.name != "run_manager"]
    vars(wrapper)["__signature__"] = signature.replace(parameters=shown)
    return wrapper


def load_tools(tool_names: Iterable[str], llm: Any = None, **options: Any) -> list[Any]:
    """Return tools by classic's names. Any but those in `OWN_TOOLS` come from LangChain."""
    tools: list[Any] = []
    for name in tool_names:
        tools += (
            [OWN_TOOLS[name](llm)] if name in OWN_TOOLS else _from_langchain(name, llm, options)
        )
    return tools


def _calculator(llm: object) -> Any:
    from gofer.toolkits.calculator import calculator

    assert calculator.func
    if is_langchain(llm):  # the program may hand this to LangChain, which takes only its own
        from langchain_core.tools import StructuredTool as Theirs

        options = {"gofer": {"idempotent": True}}
        return Theirs.from_function(calculator.func, name="Calculator", metadata=options)
    return tool("Calculator", idempotent=True)(calculator.func)


def _terminal(llm: object) -> Tool:
    from gofer.toolkits.shell import ShellTool

    return ShellTool()


OWN_TOOLS = {"llm-math": _calculator, "terminal": _terminal}


def _from_langchain(name: str, llm: Any, options: dict[str, Any]) -> list[Any]:
    try:
        from gofer.classic.langchain.integrations import load_tool

        return load_tool(name, llm, options)
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("langchain"):
            raise
        raise MissingExtra(
            f"gofer's own tools here are {' and '.join(OWN_TOOLS)}. For any other, such as "
            f"{name!r}, install LangChain's:\n  pip install langchain-community"
        ) from None
