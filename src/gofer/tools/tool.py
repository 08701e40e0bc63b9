"""`Tool`: a function, with what a model and a run need to know about it."""

from __future__ import annotations

import warnings
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from inspect import isasyncgenfunction
from itertools import takewhile
from typing import Any, Literal, TypedDict, Unpack

from pydantic import BaseModel, TypeAdapter, ValidationError

from gofer.core.context import Context
from gofer.core.errors import ArgumentError, ToolException, UsageError
from gofer.core.frozen import freeze
from gofer.core.messages import ToolMessage
from gofer.core.requests import ToolSpec
from gofer.drivers.blocking import run_sync
from gofer.drivers.jobs import Flow, Job, await_result
from gofer.tools import schema, signature
from gofer.tools.arguments import read_arguments
from gofer.tools.execute import ToolOutput, for_script, job_for

Handler = bool | str | Callable[[Any], str]
ApprovalTest = Callable[[dict[str, Any]], bool | Awaitable[bool]]
Approval = bool | Literal["writes"] | ApprovalTest
Preview = Callable[[dict[str, Any]], str]


class ToolOptions(TypedDict, total=False):
    return_direct: bool
    needs_approval: Approval
    preview: Preview | None
    idempotent: bool
    parallel: bool | None
    polling: bool
    pinned: bool
    keep_result: bool
    instructions: str
    result_schema: dict[str, Any] | None
    timeout: float | None
    handle_tool_error: Handler
    handle_validation_error: Handler
    response_format: Literal["content", "content_and_artifact"]
    extras: dict[str, Any] | None


class Tool:
    """A function that a model can call.

    Without `args_schema` it takes one string. With one (a pydantic model, a `TypeAdapter` or a
    JSON Schema) it is called with keyword arguments.
    """

    return_direct = False
    """Its result is the run's answer."""
    needs_approval: bool | ApprovalTest = False
    """Pause for a person before each call, or before those whose arguments pass this test.

    Given as `"writes"`, it becomes true unless the tool is `idempotent`.
    """
    preview: Preview | None = None
    """From a call's arguments, makes the diff that a terminal shows. It must change nothing."""
    idempotent = False
    """Running a call twice does no harm, so one that a crash interrupted is simply run again."""
    parallel: bool | None = None
    """It may run beside other calls. By default only async and idempotent tools do."""
    polling = False
    """Repeating a call is its purpose, so that is not taken for a loop."""
    pinned = False
    """It is in every request, even when the tools are so many that they are searched."""
    keep_result = False
    """Its result stays in the context when older steps are cut or summarised."""
    instructions = ""
    """Is added to an `Agent`'s instructions, once however many tools have it."""
    result_schema: dict[str, Any] | None = None
    """The JSON Schema of its result. A script is given the values, and not their JSON text."""
    timeout: float | None = None
    handle_tool_error: Handler = False
    handle_validation_error: Handler = False
    response_format = "content"
    extras: dict[str, Any] | None = None
    in_script = False
    """It is the copy that a script calls."""
    in_workspace = False
    """It works in the folder that holds the conversation's attachments, which a replay lacks."""
    in_memory = False
    """It works on the user's memory, which a replay lacks too. Its agent is shown their facts."""
    hands_to = ""
    """The agent that takes the run over, once a call of it has succeeded."""
    only_staff_approve = False
    """A call could reach what is not its user's, so on a server that user may not approve it."""
    database: object = None
    """If another database's tools have its name, all of this one's start with `db2_` or so."""

    def __init__(
        self,
        name: str,
        func: Callable[..., Any] | None = None,
        description: str = "",
        *,
        coroutine: Callable[..., Awaitable[Any]] | None = None,
        args_schema: type[BaseModel] | TypeAdapter[Any] | dict[str, Any] | None = None,
        **options: Unpack[ToolOptions],
    ) -> None:
        if (function := func or coroutine) is None:
            raise UsageError(f"The tool {name!r} needs a function: pass func= or coroutine=.")
        vars(self).update(_known(options))
        self.needs_approval = approval_rule(self.needs_approval, writes=not self.idempotent)
        self.name, self.description = name, description
        self.func, self.coroutine = func, coroutine
        if coroutine is None and func and signature.is_async(func):
            self.coroutine = func
        self.args_schema: Any = args_schema
        self._validator: TypeAdapter[Any] | None = None
        if args_schema is None:
            self._validator = schema.arguments_of(_one_string, {})
        elif not isinstance(args_schema, dict):
            self._validator = (
                args_schema if isinstance(args_schema, TypeAdapter) else TypeAdapter(args_schema)
            )
        given = args_schema if isinstance(args_schema, dict) else {}
        self._schema = self._validator.json_schema() if self._validator else given
        self._parameters = freeze({"type": "object", "properties": {}, **schema.lean(self._schema)})
        self._contexts = signature.context_parameters(function)
        self._brief: dict[str, str] = {}
        self._spec: ToolSpec | None = None
        self._dict_leads = self._text_leads = list(self.args)
        if args_schema is not None:
            leads = signature.passed_by_position(function, [*self.args, *self._contexts])
            self._dict_leads, self._text_leads = leads

    @staticmethod
    def from_function(
        func: Callable[..., Any], name: str, description: str, **options: Any
    ) -> Tool:
        return Tool(name, func, description, **options)

    @property
    def args(self) -> dict[str, Any]:
        """The JSON Schema of each argument, by name."""
        properties: dict[str, Any] = self._schema.get("properties", {})
        return properties

    @property
    def spec(self) -> ToolSpec:
        """The tool as a model sees it."""
        description = self._brief.get(self.description, self.description)
        spec, now = self._spec, (self.name, description, self._parameters)
        if spec is None or (spec.name, spec.description, spec.parameters) != now:
            spec = self._spec = ToolSpec(*now)  # programs rename tools, and describe them anew
        return spec

    @property
    def runs_in_parallel(self) -> bool:
        """Sync code is seldom written for threads, so by default its calls take turns."""
        if self.parallel is not None:
            return self.parallel
        is_async = self.func in (None, self.coroutine) or isasyncgenfunction(self.func)
        return self.idempotent or is_async

    @property
    def takes_context(self) -> bool:
        return bool(self._contexts)

    @property
    def context_type(self) -> Any:
        """The `T` of its `Context[T]` parameter, if it has one."""
        return next(filter(None, self._contexts.values()), None)

    def validate(self, args: dict[str, Any]) -> dict[str, Any]:
        """Convert arguments to the function's types, or raise pydantic's ValidationError."""
        if self._validator is None:  # a bare JSON Schema: whoever serves the tool checks it
            return args
        return schema.validate(self._validator, args)

    def job(
        self,
        args: dict[str, Any],
        from_text: bool = False,
        context: Context[Any] | None = None,
        first: Callable[[], object] | None = None,
    ) -> Job:
        """Prepare a call with validated arguments. `first` runs just before the function does."""
        by_keyword = dict(args)
        if context is not None:
            by_keyword |= dict.fromkeys(self._contexts, context)
        elif self._contexts and not signature.are_optional(
            self.func or self.coroutine, self._contexts
        ):
            raise UsageError(f"{self.name} takes a Context, so call it through an agent.")
        leads = self._text_leads if from_text else self._dict_leads
        by_position = [by_keyword.pop(name) for name in takewhile(by_keyword.__contains__, leads)]
        if by_position and isinstance(by_position[-1], schema.Variadic):
            by_position += by_position.pop()
        sync = None if self.func is self.coroutine else self.func
        job = job_for(
            sync and partial(sync, *by_position, **by_keyword),
            self.coroutine and partial(self.coroutine, *by_position, **by_keyword),
            self.response_format != "content",
            first,
        )
        job.serial = not self.runs_in_parallel
        job.context.run(for_script.set, self.in_script)
        return job

    def invoke(self, input: str | dict[str, Any]) -> Any:
        """Call the tool with its arguments, its first argument, or a model's tool call."""
        return run_sync(self._invoke(input))

    async def ainvoke(self, input: str | dict[str, Any]) -> Any:
        from gofer.drivers.asynchronous import run_async

        return await run_async(self._invoke(input))

    run = invoke
    arun = ainvoke

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.invoke(*args, **kwargs)

    def _invoke(self, input: str | dict[str, Any]) -> Flow[Any]:
        from_text = isinstance(input, str)
        if not isinstance(input, dict):
            input = dict(zip(self.args, [input], strict=False))
        is_call = input.get("type") == "tool_call" and "args" in input
        status: Literal["success", "error"] = "error"
        try:
            _, args = read_arguments(self, input["args"] if is_call else input)
            output: ToolOutput = yield from await_result(self.job(args, from_text))
            status = "success"
        except ArgumentError as error:
            cause = error.__cause__ if isinstance(error.__cause__, ValidationError) else error
            if not (handler := self.handle_validation_error):
                raise cause from None
            output = ToolOutput.of(apply_handler(handler, cause, "Tool input validation error"))
        except ToolException as error:
            if not self.handle_tool_error:
                raise
            output = ToolOutput.of(apply_handler(self.handle_tool_error, error, str(error)))
        if not is_call:
            return output.value
        return ToolMessage(
            output.json,
            input["id"],
            name=self.name,
            status=status,
            artifact=output.artifact,
            files=output.files,
        )

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"


def approval_rule(given: Approval, writes: bool) -> bool | ApprovalTest:
    """Read the option `needs_approval` for a tool that `writes`, or only reads."""
    if not isinstance(given, str):
        return given
    if given != "writes":
        raise UsageError(
            f'needs_approval cannot be {given!r}. Give True, False, "writes" or a function.'
        )
    return writes


def also_asking(
    rule: bool | ApprovalTest, test: Callable[[dict[str, Any]], bool]
) -> bool | ApprovalTest:
    """Widen a rule of approval to the calls that pass a test."""
    if callable(rule):
        return lambda args: test(args) or rule(args)
    return rule or test


def _known(options: Mapping[str, Any]) -> dict[str, Any]:
    """LangChain takes any keyword, so classic programs pass some that mean nothing here."""
    known = list(ToolOptions.__annotations__)
    for name in sorted(options.keys() - known):
        from difflib import get_close_matches

        problem = f"A tool has no option {name!r}."
        # To pass over a misspelt `needs_approval` would let calls through unasked.
        if "approv" in name or "confirm" in name or get_close_matches(name, known, cutoff=0.7):
            raise UsageError(f"{problem} It has: {', '.join(known)}.")
        warnings.warn(f"{problem} It is ignored.", stacklevel=3)
    return {name: value for name, value in options.items() if name in known}


def _one_string(tool_input: str) -> None:
    """The signature of a tool that has no `args_schema`."""


def apply_handler(handler: Handler, error: Exception, default: str) -> str:
    """Apply one of classic's `handle_...` options: a flag, a fixed text or a function."""
    if callable(handler):
        return handler(error)
    return handler if isinstance(handler, str) else default
