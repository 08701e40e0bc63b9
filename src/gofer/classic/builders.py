"""The builders of classic's agents. Each gives a pipe: a prompt, a model and a parser."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from inspect import Parameter
from typing import Annotated, Any, Protocol, get_args, get_origin

from pydantic.fields import FieldInfo

from gofer.classic import formats, prompts
from gofer.classic.formats import Decision, Format
from gofer.classic.templates import as_template
from gofer.core.errors import OutputParserException, UsageError
from gofer.core.frozen import thaw
from gofer.core.messages import AIMessage, HumanMessage, Message
from gofer.core.requests import ToolSpec
from gofer.core.text import as_text
from gofer.model import as_model
from gofer.models.model import Model
from gofer.pipes.actions import AgentAction, AgentFinish, AgentStep, scratchpad
from gofer.pipes.messages import as_gofer
from gofer.pipes.model_stage import ModelStage
from gofer.pipes.runnable import Pipe, Transform
from gofer.runtime.planner import calls_of, why_no_answer
from gofer.tools.collect import as_tools
from gofer.tools.signature import named_parameters
from gofer.tools.tool import Tool

Renderer = Callable[[list[Tool]], str]


class TextParser(Protocol):
    def parse(self, text: str, /) -> Any: ...


class Prompting(Transform[list[Message]]):
    """Fills a prompt, gofer's or LangChain's, with the inputs and the steps so far."""

    def __init__(self, prompt: Any, write_steps: Callable[[list[AgentStep]], Any]) -> None:
        self.prompt, self.write_steps = prompt, write_steps

    @property
    def input_variables(self) -> list[str]:
        return [name for name in self.prompt.input_variables if name != "agent_scratchpad"]

    def transform(self, input: dict[str, Any]) -> list[Message]:
        """Steps are text or messages, and either fits whatever place the prompt has for them."""
        template, after = as_template(self.prompt), []
        given = input["intermediate_steps"]
        steps = self.write_steps([s if type(s) is AgentStep else as_gofer(s) for s in given])
        if "agent_scratchpad" not in template.placeholders:
            steps, after = (steps, []) if isinstance(steps, str) else ("", as_gofer(steps))
        elif isinstance(steps, str):
            steps = [HumanMessage(steps)] if steps else []
        return [*template.transform({**input, "agent_scratchpad": steps}).to_messages(), *after]


class _WholeReply(ModelStage):
    """Even a completion model gives a message here, which tells whether it was cut off."""

    def _output(self, reply: AIMessage) -> AIMessage:
        return reply


class AgentPipe(Pipe):
    """What a builder returns. Programs reach its prompt as `agent.llm_chain.prompt`, to edit it."""

    create_prompt: Callable[..., Any]

    def __init__(self, prompting: Prompting, llm: Model, parser: Transform[Any]) -> None:
        super().__init__(prompting, _WholeReply(llm), parser)
        self._prompting, self._llm = prompting, llm

    @property
    def llm(self) -> Model:
        return self._llm

    @property
    def llm_chain(self) -> AgentPipe:
        return self

    runnable = llm_chain

    @property
    def prompt(self) -> Any:
        return self._prompting.prompt

    @prompt.setter
    def prompt(self, prompt: Any) -> None:
        self._prompting.prompt = prompt


class OpenAIToolsAgentOutputParser(Transform[list[AgentAction] | AgentFinish]):
    """Turns a reply into its calls or, if it has none, into the answer."""

    def transform(self, input: AIMessage) -> list[AgentAction] | AgentFinish:
        reply = as_gofer(input)
        said = f"responded: {reply.content}\n" if reply.content else "\n"
        if actions := [
            AgentAction(
                call.tool,
                thaw(call.tool_input),
                f"\nInvoking: `{call.tool}` with `{call.tool_input}`\n{said}\n",
                [reply],
                call.id,
                call.error,
            )
            for call in calls_of(reply)
        ]:
            return actions
        if advice := why_no_answer(reply):
            raise OutputParserException(advice, reply.content)
        return AgentFinish({"output": reply.content}, reply.content)


ToolsAgentOutputParser = OpenAIFunctionsAgentOutputParser = OpenAIToolsAgentOutputParser
format_to_openai_tool_messages = format_to_tool_messages = scratchpad
format_to_openai_function_messages = format_to_openai_functions = scratchpad


class _FormatParser(Transform[Decision]):
    def __init__(self, format: Format, tools: Sequence[ToolSpec], own: TextParser | None) -> None:
        self.format, self.tools, self.own = format, tools, own

    def transform(self, input: AIMessage) -> Decision:
        if self.own:  # it was written for a model that stops before it invents an observation
            decision: Decision = as_gofer(
                self.own.parse(input.content.partition(self.format.stop)[0])
            )
            return decision
        return self.format.read(input.content, self.tools, input.cut_off)


def create_tool_calling_agent(
    llm: object,
    tools: Iterable[object],
    prompt: Any,
    *,
    message_formatter: Callable[[list[AgentStep]], object] = scratchpad,
) -> AgentPipe:
    """Build an agent on a model's own tool calls. The prompt needs `agent_scratchpad`."""
    _require(prompt, "agent_scratchpad")
    model = ModelStage(_streaming(llm)).bind_tools(as_tools(tools))
    return AgentPipe(Prompting(prompt, message_formatter), model, OpenAIToolsAgentOutputParser())


def create_openai_tools_agent(
    llm: object, tools: Iterable[object], prompt: Any, strict: bool | None = None
) -> AgentPipe:
    """An older name of `create_tool_calling_agent`. Arguments are validated, `strict` or not."""
    return create_tool_calling_agent(llm, tools, prompt)


create_openai_functions_agent = create_openai_tools_agent


def render_text_description(tools: Iterable[object]) -> str:
    return "\n".join(f"{t.name}{_signature(t)} - {t.description}" for t in as_tools(tools))


def render_with_arguments(tools: Iterable[object]) -> str:
    specs = (tool.spec for tool in as_tools(tools))
    return "\n".join(f"{t.name} - {t.description} Input: {as_text(t.parameters)}" for t in specs)


def create_react_agent(
    llm: object,
    tools: Iterable[object],
    prompt: Any,
    output_parser: TextParser | None = None,
    tools_renderer: Renderer = render_text_description,
    *,
    stop_sequence: bool | list[str] = True,
) -> AgentPipe:
    """Build an agent that writes Thought, Action and Action Input."""
    prompt = _with_tools(prompt, tools := list(tools), tools_renderer)
    return text_agent(_streaming(llm), tools, prompt, formats.REACT, output_parser, stop_sequence)


def create_structured_chat_agent(
    llm: object,
    tools: Iterable[object],
    prompt: Any,
    tools_renderer: Renderer = render_with_arguments,
    *,
    stop_sequence: bool | list[str] = True,
) -> AgentPipe:
    """Build an agent that writes each action as JSON."""
    prompt = _with_tools(prompt, tools := list(tools), tools_renderer)
    return text_agent(_streaming(llm), tools, prompt, formats.JSON, None, stop_sequence)


def create_json_chat_agent(
    llm: object,
    tools: Iterable[object],
    prompt: Any,
    stop_sequence: bool | list[str] = True,
    tools_renderer: Renderer = render_text_description,
    template_tool_response: str = prompts.TOOL_RESPONSE,
) -> AgentPipe:
    """The same, with each step as a pair of messages."""
    prompt = _with_tools(prompt, tools := list(tools), tools_renderer)
    format = formats.json_in_messages(template_tool_response)
    return text_agent(_streaming(llm), tools, prompt, format, None, stop_sequence)


def create_self_ask_with_search_agent(
    llm: object, tools: Iterable[object], prompt: Any
) -> AgentPipe:
    """Build an agent that asks its one tool follow-up questions."""
    _require(prompt, "agent_scratchpad")
    return text_agent(_streaming(llm), tools, prompt, formats.SELF_ASK)


def text_agent(
    model: Model,
    tools: Iterable[object],
    prompt: Any,
    format: Format,
    own_parser: TextParser | None = None,
    stop: bool | list[str] = True,
) -> AgentPipe:
    """Chat models get no `stop` unless it is a list, as many refuse it or apply it to thinking."""
    specs = tuple(tool.spec for tool in as_tools(tools))
    if format is formats.SELF_ASK and len(specs) != 1:
        raise UsageError(f"A self-ask agent takes one tool, not {len(specs)}.")
    model = model.with_request(tools=specs, react=True)
    if stop is True and getattr(model, "is_completion", False):
        stop = [format.stop]
    if isinstance(stop, list):
        model = model.bind(stop=stop)
    return AgentPipe(
        Prompting(prompt, format.write), model, _FormatParser(format, specs, own_parser)
    )


def _streaming(llm: object) -> Model:
    """Have a model of LangChain's stream, as it does in LangChain's own builders."""
    model = as_model(llm)
    if isinstance(llm, Model | str):
        return model
    from gofer.pipes.langchain_model import streaming

    return streaming(model)


def _with_tools(prompt: Any, tools: list[Any], render: Renderer) -> Any:
    _require(prompt, "tools", "tool_names", "agent_scratchpad")
    found = as_tools(tools)
    # A renderer of LangChain's reads its own tools, so it gets them as they were given.
    described = render(tools if all(hasattr(each, "description") for each in tools) else found)
    return prompt.partial(tools=described, tool_names=", ".join(tool.name for tool in found))


def _require(prompt: Any, *names: str) -> None:
    template = as_template(prompt)
    known = template.variables | template.partial_variables.keys()
    if missing := [f"{{{name}}}" for name in names if name not in known]:
        raise UsageError(f"Prompt missing required variables: add {', '.join(missing)} to it.")


def _signature(tool: Tool) -> str:
    function = tool.func or tool.coroutine
    if function is None or isinstance(tool.args_schema, dict):
        return f"({', '.join(tool.args)})"
    try:
        parameters = list(map(_bare, named_parameters(function)))
        return str(inspect.signature(function).replace(parameters=parameters))
    except ValueError:  # some built-in functions have no signature
        return f"({', '.join(tool.args)})"


def _bare(parameter: Parameter) -> Parameter:
    """Drop pydantic's notes. They print as noise, with addresses that differ in each process."""
    if get_origin(hint := parameter.annotation) is Annotated:
        parameter = parameter.replace(annotation=get_args(hint)[0])
    if isinstance(field := parameter.default, FieldInfo):
        default = Parameter.empty if field.is_required() else field.default
        return parameter.replace(default=default if field.default_factory is None else None)
    return parameter
