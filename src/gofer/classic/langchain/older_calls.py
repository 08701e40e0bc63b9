"""Importing this gives LangChain's models, tools and retrievers the calls that its 1.0 removed.

They go on the base classes, since a program may make them on any vendor's class, or on its own.
"""

from collections.abc import Iterable
from types import FunctionType
from typing import Any

from langchain_core.language_models import BaseChatModel, BaseLanguageModel
from langchain_core.messages import AIMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function


class _Model:
    def __call__(
        self: Any, input: Any, stop: list[str] | None = None, callbacks: Any = None, **options: Any
    ) -> Any:
        return self.invoke(input, {"callbacks": callbacks}, stop=stop, **options)

    def predict(self: Any, text: str, callbacks: Any = None, **options: Any) -> str:
        reply = self.invoke(text, {"callbacks": callbacks}, **options)
        return str(getattr(reply, "text", reply))

    async def apredict(self: Any, text: str, callbacks: Any = None, **options: Any) -> str:
        reply = await self.ainvoke(text, {"callbacks": callbacks}, **options)
        return str(getattr(reply, "text", reply))

    def predict_messages(self: Any, messages: Any, callbacks: Any = None, **options: Any) -> Any:
        return _as_message(self.invoke(messages, {"callbacks": callbacks}, **options))

    async def apredict_messages(
        self: Any, messages: Any, callbacks: Any = None, **options: Any
    ) -> Any:
        return _as_message(await self.ainvoke(messages, {"callbacks": callbacks}, **options))


class _ChatModel:
    call_as_llm = _Model.predict

    def bind_functions(self: Any, functions: Iterable[Any], **options: Any) -> Any:
        if isinstance(name := options.get("function_call"), str) and name not in ("auto", "none"):
            options["function_call"] = {"name": name}
        return self.bind(functions=list(map(convert_to_openai_function, functions)), **options)


class _Retriever:
    def get_relevant_documents(self: Any, query: str, callbacks: Any = None, **options: Any) -> Any:
        return self.invoke(query, {"callbacks": callbacks}, **options)

    def aget_relevant_documents(
        self: Any, query: str, callbacks: Any = None, **options: Any
    ) -> Any:
        return self.ainvoke(query, {"callbacks": callbacks}, **options)


class _Tool:
    def __call__(self: Any, tool_input: Any, callbacks: Any = None) -> Any:
        return self.run(tool_input, callbacks=callbacks)


def _as_message(reply: Any) -> Any:
    return AIMessage(reply) if isinstance(reply, str) else reply


def _restore(theirs: type, older: type) -> None:
    for name, method in vars(older).items():
        if isinstance(method, FunctionType) and name not in vars(theirs):
            setattr(theirs, name, method)


_restore(BaseLanguageModel, _Model)
_restore(BaseChatModel, _ChatModel)
_restore(BaseRetriever, _Retriever)
_restore(BaseTool, _Tool)
