"""`initialize_agent`, which builds an agent of a named type around a built-in prompt."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from functools import partial
from typing import Any

from gofer.classic import formats, prompts
from gofer.classic.builders import (
    AgentPipe,
    OpenAIToolsAgentOutputParser,
    Prompting,
    render_text_description,
    render_with_arguments,
    text_agent,
)
from gofer.classic.executor import AgentExecutor, warn_ignored
from gofer.classic.formats import Format
from gofer.classic.templates import ChatPromptTemplate, MessagesPlaceholder, PromptTemplate, escaped
from gofer.core.errors import UsageError
from gofer.core.messages import SystemMessage
from gofer.model import as_model
from gofer.models.model import Model
from gofer.pipes.actions import scratchpad
from gofer.pipes.model_stage import ModelStage
from gofer.tools.collect import as_tools


class AgentType(StrEnum):
    ZERO_SHOT_REACT_DESCRIPTION = "zero-shot-react-description"
    REACT_DOCSTORE = "react-docstore"
    SELF_ASK_WITH_SEARCH = "self-ask-with-search"
    CONVERSATIONAL_REACT_DESCRIPTION = "conversational-react-description"
    CHAT_ZERO_SHOT_REACT_DESCRIPTION = "chat-zero-shot-react-description"
    CHAT_CONVERSATIONAL_REACT_DESCRIPTION = "chat-conversational-react-description"
    STRUCTURED_CHAT_ZERO_SHOT_REACT_DESCRIPTION = "structured-chat-zero-shot-react-description"
    OPENAI_FUNCTIONS = "openai-functions"
    OPENAI_MULTI_FUNCTIONS = "openai-multi-functions"


def initialize_agent(
    tools: Iterable[object],
    llm: object,
    agent: str | None = None,
    *,
    agent_kwargs: Mapping[str, Any] | None = None,
    **options: Any,
) -> AgentExecutor:
    """Build an executor. `agent_kwargs` change the prompt, and `options` go to `AgentExecutor`."""
    kind = agent or AgentType.ZERO_SHOT_REACT_DESCRIPTION
    if kind not in _PROMPTS:
        raise UsageError(f"There is no agent type {agent!r}. Use one of: {', '.join(AgentType)}.")
    found, given = as_tools(tools), dict(agent_kwargs or {})
    model: Model = as_model(llm)
    create_prompt = partial(_create_prompt, _PROMPTS[kind])
    prompt = create_prompt(found, **given)
    if format := _format(kind, given):
        pipe = text_agent(model, found, prompt, format, given.get("output_parser"))
    else:
        model = ModelStage(model).bind_tools(found)
        pipe = AgentPipe(Prompting(prompt, scratchpad), model, OpenAIToolsAgentOutputParser())
    pipe.create_prompt = create_prompt
    return AgentExecutor(pipe, found, **options)


def _create_prompt(make: Callable[..., Any], tools: Iterable[object] = (), **given: Any) -> Any:
    """Classic ignores the options of other types, and programs that pass them rely on that."""
    taken = inspect.signature(make).parameters.keys()
    warn_ignored("This type of agent", given.keys() - taken - _NOT_FOR_THE_PROMPT)
    return make(tools, **{name: value for name, value in given.items() if name in taken})


def _format(kind: str, given: Mapping[str, Any]) -> Format | None:
    match kind:
        case AgentType.OPENAI_FUNCTIONS | AgentType.OPENAI_MULTI_FUNCTIONS:
            return None
        case AgentType.CONVERSATIONAL_REACT_DESCRIPTION:
            read = partial(formats.read_conversational, given.get("ai_prefix", "AI"))
            return replace(formats.REACT, read=read)
        case AgentType.CHAT_ZERO_SHOT_REACT_DESCRIPTION:
            return formats.JSON
        case AgentType.STRUCTURED_CHAT_ZERO_SHOT_REACT_DESCRIPTION:
            return replace(formats.JSON, read=formats.read_json_or_prose)
        case AgentType.CHAT_CONVERSATIONAL_REACT_DESCRIPTION:
            response = given.get("template_tool_response", prompts.TOOL_RESPONSE)
            return formats.json_in_messages(response)
    return formats.SELF_ASK if kind == AgentType.SELF_ASK_WITH_SEARCH else formats.REACT


def zero_shot_prompt(
    tools: Iterable[object],
    prefix: str = prompts.PREFIX,
    suffix: str = prompts.QUESTION,
    format_instructions: str | None = None,
) -> PromptTemplate:
    instructions = _instructions(format_instructions, prompts.REACT, tools)
    return PromptTemplate(_joined(prefix, _listed(tools), instructions, suffix))


def _conversational(
    tools: Iterable[object],
    prefix: str = prompts.CHAT_PREFIX,
    suffix: str = prompts.CHAT_QUESTION,
    format_instructions: str | None = None,
    ai_prefix: str = "AI",
    human_prefix: str = "Human",
) -> PromptTemplate:
    names = {"ai_prefix": ai_prefix, "human_prefix": human_prefix}
    instructions = _instructions(format_instructions, prompts.CONVERSATIONAL, tools, **names)
    return PromptTemplate(_joined(prefix, _listed(tools), instructions, suffix))


def _chat(
    tools: Iterable[object],
    system_message_prefix: str = prompts.PREFIX,
    system_message_suffix: str = "",
    human_message: str = prompts.CHAT_INPUT,
    format_instructions: str | None = None,
) -> ChatPromptTemplate:
    instructions = _instructions(format_instructions, prompts.CHAT, tools)
    system = _joined(system_message_prefix, _listed(tools), instructions, system_message_suffix)
    return ChatPromptTemplate([("system", system), ("human", human_message)])


def _structured_chat(
    tools: Iterable[object],
    prefix: str = prompts.PREFIX,
    suffix: str = "",
    human_message_template: str = prompts.CHAT_INPUT,
    format_instructions: str | None = None,
    memory_prompts: Iterable[object] | None = None,
) -> ChatPromptTemplate:
    instructions = _instructions(format_instructions, prompts.STRUCTURED, tools)
    system = _joined(prefix, escaped(render_with_arguments(tools)), instructions, suffix)
    question = ("human", human_message_template)
    return ChatPromptTemplate([("system", system), *(memory_prompts or ()), question])


def _chat_conversational(
    tools: Iterable[object],
    system_message: str = prompts.ASSISTANT,
    human_message: str | None = None,
    output_parser: Any = None,
) -> ChatPromptTemplate:
    own = None
    with suppress(AttributeError, NotImplementedError):
        own = output_parser.get_format_instructions()
    instructions = _instructions(own, prompts.STRUCTURED, tools)
    question = _joined(prompts.PREFIX, _listed(tools), instructions, "Question: {input}")
    if human_message is not None:  # classic formats it twice, before it becomes a template
        question = human_message.format(format_instructions=escaped(instructions))
        question = question.format(tools=_listed(tools), tool_names=_names(tools))
    history, steps = MessagesPlaceholder("chat_history"), MessagesPlaceholder("agent_scratchpad")
    return ChatPromptTemplate([("system", system_message), history, ("human", question), steps])


def _functions(
    tools: Iterable[object],
    system_message: object = SystemMessage(prompts.ASSISTANT),
    extra_prompt_messages: Iterable[object] | None = None,
) -> ChatPromptTemplate:
    system = SystemMessage(system_message) if isinstance(system_message, str) else system_message
    opening = [*([system] if system else []), *(extra_prompt_messages or ())]
    return ChatPromptTemplate([*opening, "{input}", MessagesPlaceholder("agent_scratchpad")])


def _instructions(own: str | None, usual: str, tools: Iterable[object], **values: str) -> str:
    """As in classic, a program's own instructions are formatted before they become a template."""
    values["tool_names"] = _names(tools)
    return escaped(usual.format(**values)) if own is None else own.format(**values)


def _listed(tools: Iterable[object]) -> str:
    return escaped(render_text_description(tools))


def _names(tools: Iterable[object]) -> str:
    return ", ".join(tool.name for tool in as_tools(tools))


def _joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


_NOT_FOR_THE_PROMPT = {"input_variables", "output_parser", "template_tool_response"}
_PROMPTS: dict[str, Callable[..., Any]] = {
    AgentType.ZERO_SHOT_REACT_DESCRIPTION: zero_shot_prompt,
    AgentType.REACT_DOCSTORE: zero_shot_prompt,
    AgentType.SELF_ASK_WITH_SEARCH: lambda tools: PromptTemplate(prompts.SELF_ASK),
    AgentType.CONVERSATIONAL_REACT_DESCRIPTION: _conversational,
    AgentType.CHAT_ZERO_SHOT_REACT_DESCRIPTION: _chat,
    AgentType.CHAT_CONVERSATIONAL_REACT_DESCRIPTION: _chat_conversational,
    AgentType.STRUCTURED_CHAT_ZERO_SHOT_REACT_DESCRIPTION: _structured_chat,
    AgentType.OPENAI_FUNCTIONS: _functions,
    AgentType.OPENAI_MULTI_FUNCTIONS: _functions,
}
