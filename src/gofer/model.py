"""The models that programs use: those of `models`, with classic's methods and names for others."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, Self

from gofer.core.errors import UsageError
from gofer.core.messages import AIMessage
from gofer.models import hosted, scripted
from gofer.models import model as base
from gofer.models.local import model as local

if TYPE_CHECKING:
    from gofer.pipes.model_stage import ModelStage


class _StageMethod:
    """A method that a model has from its stage in a pipe, which is loaded on first use."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, model: Model | None, owner: type) -> Any:
        return self if model is None else getattr(model._as_stage(), self.name)


class Model(base.Model):
    """A language model. A subclass implements `generate`, which serves sync and async runs."""

    def with_fallbacks(self, fallbacks: Iterable[base.Model | str]) -> Self:
        """Return a copy that turns to these models, in order, whenever it fails."""
        given = [fallbacks] if isinstance(fallbacks, str) else fallbacks
        return super().with_fallbacks(map(as_model, given))

    def invoke(self, input: Any, config: Any = None, **options: Any) -> AIMessage:
        """Ask once, with no agent. `input` is a text or a list of messages."""
        reply: AIMessage = self._as_stage().invoke(input, config, **options)
        return reply

    ainvoke = _StageMethod()
    stream = _StageMethod()
    astream = _StageMethod()
    astream_events = _StageMethod()
    batch = _StageMethod()
    abatch = _StageMethod()
    predict = _StageMethod()
    apredict = _StageMethod()
    predict_messages = _StageMethod()
    bind_tools = _StageMethod()
    bind_functions = _StageMethod()
    with_config = _StageMethod()
    with_structured_output = _StageMethod()
    get_num_tokens = _StageMethod()

    def __or__(self, after: object) -> Any:
        return self._as_stage() | after

    def __ror__(self, before: object) -> Any:
        return before | self._as_stage()

    def _as_stage(self) -> ModelStage:
        from gofer.pipes.model_stage import ModelStage

        return ModelStage(self)


class HostedModel(hosted.HostedModel, Model):
    __doc__ = hosted.HostedModel.__doc__


class LocalModel(local.LocalModel, Model):
    __doc__ = local.LocalModel.__doc__


class ScriptedModel(scripted.ScriptedModel, Model):
    __doc__ = scripted.ScriptedModel.__doc__


def as_model(model: object) -> Model:
    """Accept a model, gofer's or LangChain's, `PROVIDER:NAME`, `local` or `local:SOURCE`."""
    if isinstance(model, Model):
        return model
    if isinstance(model, str):
        provider, _, source = model.strip().partition(":")
        return LocalModel(source or None) if provider.lower() == "local" else HostedModel(model)
    from gofer.tools.langchain import is_langchain

    adapted: Model | None = _langchain_model().adapt(model) if is_langchain(model) else None
    if adapted is None:
        raise UsageError(
            f"A {type(model).__module__}.{type(model).__name__} is not a model. Use a name such as "
            "'openai:NAME' or 'local', gofer's ChatOpenAI, or any model of LangChain's."
        )
    return adapted


@cache
def _langchain_model() -> Any:
    """Made on first use, as its base imports LangChain."""
    from gofer.pipes import langchain_model

    class LangChainModel(langchain_model.LangChainModel, Model):
        pass

    return LangChainModel
