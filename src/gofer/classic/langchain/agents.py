"""LangChain's agents, whether pipes or objects, as stages of a pipe.

In a run, the models that can be found in them are asked through the run, and so are logged, held to
its limits and shown to its hooks.
"""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from functools import cached_property, partial
from typing import Any

from langchain_core import runnables as lc
from langchain_core.runnables.base import RunnableBindingBase

from gofer.drivers.jobs import Flow, Job, wait
from gofer.models.model import Model
from gofer.pipes.langchain_model import LangChainModel, streaming
from gofer.pipes.langchain_values import as_langchain
from gofer.pipes.model_stage import ModelStage
from gofer.pipes.runnable import LangChainStage, Runnable, as_runnable


def opened(runnable: Any) -> Iterator[Runnable[Any]]:
    """Take an agent's pipe apart, so that its model is a stage of gofer's."""
    if model := LangChainModel.adapt(runnable):
        yield ModelStage(streaming(model))
    elif isinstance(runnable, lc.RunnableSequence):
        for step in runnable.steps:
            yield from opened(step)
    elif isinstance(runnable, RunnableBindingBase) and not runnable.kwargs:
        yield from opened(runnable.bound)
    elif isinstance(stage := getattr(runnable, "func", None), Runnable | Model):
        yield as_runnable(stage)  # LangChain's `|` took it for a function
    else:
        yield LangChainStage(runnable)


class AgentClassStage(Runnable[Any]):
    """An agent of the oldest kind, such as `ZeroShotAgent`: an object with a `plan` method."""

    def __init__(self, agent: Any) -> None:
        self.agent = agent

    @cached_property
    def model(self) -> Model | None:
        llm = getattr(getattr(self.agent, "llm_chain", self.agent), "llm", None)
        return LangChainModel.adapt(llm)

    @property
    def input_variables(self) -> list[str]:
        return list(self.agent.input_keys)

    def flow(self, input: Any) -> Flow[Any]:
        agent, inputs = self._through_run(), as_langchain(input)
        steps = inputs.pop("intermediate_steps")
        return wait(Job(partial(agent.plan, steps, callbacks=None, **inputs)))

    def _through_run(self) -> Any:
        """Copy the agent, with a runnable that asks through the run in place of its model."""
        if (model := self.model) is None:
            return self.agent

        def ask(input: Any, callbacks: Any = None, **options: Any) -> Any:
            return as_langchain(ModelStage(model).invoke(input, **options))

        agent = copy(self.agent)
        if hasattr(agent, "llm_chain"):
            agent.llm_chain = copy(agent.llm_chain)
        getattr(agent, "llm_chain", agent).llm = lc.RunnableLambda(ask)
        return agent
