"""A classic agent as a run's planner. It is a pipe from the inputs and the steps to actions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import copy_context
from dataclasses import dataclass, replace
from typing import Any

from gofer.classic.builders import OpenAIToolsAgentOutputParser
from gofer.core.errors import OutputParserException, UsageError
from gofer.core.events import Finished, Planned, Started
from gofer.core.frozen import thaw
from gofer.core.messages import AIMessage, HumanMessage, SystemMessage, text_of
from gofer.core.requests import Request
from gofer.core.run import Run
from gofer.core.window import Shown
from gofer.drivers.jobs import Flow, in_context
from gofer.models.model import Model
from gofer.pipes.actions import AgentAction, AgentFinish, AgentStep, action_of, planned_from
from gofer.pipes.config import current_config
from gofer.pipes.messages import as_gofer
from gofer.pipes.model_stage import ask_through_run
from gofer.pipes.runnable import LangChainStage, Pipe
from gofer.runtime.ask import ask_for_move
from gofer.runtime.config import ActiveAgent
from gofer.runtime.model_step import send_back
from gofer.runtime.old_results import READ_RESULT_SPEC, can_read_results
from gofer.tools.langchain import is_langchain
from gofer.tools.tool import Handler, apply_handler

OUT_OF_STEPS = "Agent stopped due to iteration limit or time limit."
_LAST_CHANCE = "No more tools can be used. Give your final answer now, from what you have found."
_NO_REPLY = AIMessage()


@dataclass(frozen=True)
class PipePlanner:
    """The pipe is opaque, so a model inside it finds the run through a context variable.

    After a crash the pipe is called again, and its models give the replies that were stored.
    """

    pipe: Pipe
    handle_parsing_errors: Handler
    trim: int | Callable[[list[AgentStep]], list[AgentStep]]
    answers_at_the_limit: bool
    """The last iteration that the limit allows is for an answer alone."""
    history_key: str
    """The prompt's variable for a stored conversation."""

    @property
    def model(self) -> Model | None:
        """The pipe's last model, unless a user's own function hides it."""
        models = (getattr(stage, "model", None) for stage in reversed(self.pipe.stages))
        return next(filter(None, models), None)

    @property
    def answers_verbatim(self) -> bool:
        return isinstance(self.pipe.stages[-1], OpenAIToolsAgentOutputParser)

    def plan(self, ctx: ActiveAgent) -> Flow[Planned | Finished]:
        most, replies = ctx.config.limits.max_iterations, [_NO_REPLY]
        is_last = self.answers_at_the_limit and most is not None and ctx.run.iterations >= most - 1

        def ask(model: Model, request: Request) -> Flow[AIMessage]:
            if ctx.run.started.files:
                request = _with_files(request, ctx.run.started)
            if (known := ctx.run.remembered) and known.facts:
                request = _with_facts(request, known.text)
            if can_read_results(ctx):
                request = _with_reader(request)
            request = _final(request) if is_last else request
            replies.append((yield from ask_for_move(ctx, model, request)))
            return replies[-1]

        context = copy_context()
        context.run(ask_through_run.set, ask)
        # The caller's handlers hear of the run from its events, and must not hear of it twice.
        if (config := current_config.get()).handlers:
            context.run(current_config.set, replace(config, handlers=[]))
        decision = in_context(context, self.pipe.flow(self._inputs(ctx.run)))
        try:
            move = _as_event(as_gofer((yield from decision)))
        except ValueError as error:
            move = self._unreadable(error, replies[-1].content, is_last)
        if is_last and isinstance(move, Planned):
            text = replies[-1].content
            return Finished(text if text.strip() else OUT_OF_STEPS, text)
        return move

    def _inputs(self, run: Run) -> dict[str, Any]:
        inputs: dict[str, Any] = thaw(run.started.inputs)
        if (history := run.earlier_messages()) is not None:
            inputs[self.history_key] = history
        elif run.started.origin or run.started.scope:  # its caller gave only a question
            inputs.setdefault(self.history_key, inputs.get("chat_history", []))
        if run.window.first_texts:
            name = "input" if "input" in inputs else next(iter(inputs), "input")
            inputs[name] = _with_texts(run.started.question, run.window.first_texts)
        wanted = getattr(self.pipe.stages[0], "input_variables", ["input"])
        missing = [name for name in wanted if name not in inputs]
        if len(missing) == 1 and "input" in inputs and "input" not in wanted:
            inputs[missing[0]] = inputs["input"]  # the prompt has another name for the question
        steps = [shown.converted or _step(shown) for shown in run.window.results]
        return inputs | {"intermediate_steps": self._trimmed(steps)}

    def _trimmed(self, steps: list[AgentStep]) -> list[AgentStep]:
        if callable(self.trim):
            return self.trim(steps)
        start = max(len(steps) - self.trim, 0) if self.trim > 0 else 0
        # Servers refuse a turn that lacks some of its results, so keep the first turn whole.
        while start and steps[start - 1].action.tool_call_id in steps[start].action.siblings:
            start -= 1
        return steps[start:]

    def _unreadable(self, error: Any, reply: str, is_last: bool) -> Planned:
        if is_langchain(error, "OutputParserException"):
            said = str(error).partition("\nFor troubleshooting")[0]
            error = OutputParserException(error.observation or said, error.llm_output or "")
        if not isinstance(error, OutputParserException):
            raise error
        if self.handle_parsing_errors is False and not is_last:
            raise error
        advice = apply_handler(self.handle_parsing_errors, error, str(error))
        return send_back(error.llm_output or reply, advice)


def as_pipe(agent: Any) -> Pipe:
    """Accept a pipe or an agent object, gofer's or LangChain's."""
    if is_langchain(agent, "RunnableAgent", "RunnableMultiActionAgent"):
        agent = agent.runnable
    if is_langchain(agent, "BaseSingleActionAgent", "BaseMultiActionAgent"):
        from gofer.classic.langchain.agents import AgentClassStage

        return Pipe(AgentClassStage(agent))
    stages: list[object] = []
    for stage in Pipe(agent).stages:
        if isinstance(stage, LangChainStage):
            from gofer.classic.langchain.agents import opened

            stages += opened(stage.runnable)
        else:
            stages.append(stage)
    return Pipe(*stages)


def _with_files(request: Request, started: Started) -> Request:
    """A template fills in only text, so attach the files to the message with the question."""
    messages = list(request.messages)
    human = [(at, each) for at, each in enumerate(messages) if isinstance(each, HumanMessage)]
    for at, message in ([each for each in human if started.question in text_of(each[1])] or human)[
        -1:
    ]:
        messages[at] = replace(message, files=started.files)
    return replace(request, messages=messages)


def _with_facts(request: Request, facts: str) -> Request:
    """Many templates allow one system message, and a completion model takes one message in all."""
    first, *rest = request.messages
    if not isinstance(first.content, str):
        return replace(request, messages=[SystemMessage(facts), first, *rest])
    parts = (first.content, facts) if isinstance(first, SystemMessage) else (facts, first.content)
    return replace(request, messages=[replace(first, content="\n\n".join(parts)), *rest])


def _with_reader(request: Request) -> Request:
    """Offer the tool that reads on in a cut result, beside tools that were bound as raw schemas."""
    options = dict(request.options)
    about = {"name": READ_RESULT_SPEC.name, "description": READ_RESULT_SPEC.description}
    function = {**about, "parameters": thaw(READ_RESULT_SPEC.parameters)}
    for key in options.keys() & {"tools", "functions"}:
        match options[key]:
            case [{"function": _}, *_] as bound:
                options[key] = [*bound, {"type": "function", "function": function}]
            case [{"input_schema": _}, *_] as bound:  # Anthropic's form
                options[key] = [*bound, {**about, "input_schema": function["parameters"]}]
            case [{"parameters": _}, *_] as bound:
                options[key] = [*bound, function]
    return replace(request, options=options)


def _final(request: Request) -> Request:
    """Ask for an answer. A completion model's one prompt has to stay one message."""
    *earlier, last = request.messages
    ending = [last, HumanMessage(_LAST_CHANCE)]
    if isinstance(last, HumanMessage) and isinstance(last.content, str):
        ending = [replace(last, content=f"{last.content}\n\n{_LAST_CHANCE}\n")]
    options = {k: v for k, v in request.options.items() if k not in ("tools", "functions")}
    return replace(request, messages=[*earlier, *ending], tool_choice="none", options=options)


def _step(shown: Shown) -> AgentStep:
    call, observation, message = shown.call, thaw(shown.observation), shown.message
    if shown.later_texts:
        observation = _with_texts(text_of(message), shown.later_texts)
        message = replace(message, content=observation)
    step = AgentStep(action_of(call.planned, call.asked_by), observation)
    step.failed, step.message = bool(call.ended and call.ended.failed), message
    shown.converted = step
    return step


def _with_texts(text: str, sent: Sequence[str]) -> str:
    """A pipe sees only its inputs and steps, so what the run was sent goes after the latest."""
    return text + "".join(f"\n\nThe user has since said: {each}" for each in sent)


def _as_event(move: Any) -> Planned | Finished:
    match move:
        case AgentAction():
            return planned_from([move])
        case [AgentAction(), *_]:
            return planned_from(move)
        case AgentFinish(return_values=values):
            extras = {name: value for name, value in values.items() if name != "output"}
            return Finished(values.get("output"), move.log, extras)
    raise UsageError(
        f"The agent gave {move!r:.100}, not an AgentAction or an AgentFinish. "
        "End its pipe with a parser, such as OpenAIToolsAgentOutputParser()."
    )
