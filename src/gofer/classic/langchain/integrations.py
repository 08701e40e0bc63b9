"""The tools that LangChain's `load_tools` knows by name."""

import sys
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

from langchain_core.runnables import RunnableLambda

from gofer.models.model import Model
from gofer.pipes.model_stage import ModelStage


def load_tool(name: str, llm: Any, options: dict[str, Any]) -> list[Any]:
    load_tools = _import_load_tools()
    if isinstance(model := llm, Model):  # some of the tools are chains, which take any runnable

        def ask(prompt: Any, stop: list[str] | None = None) -> str:
            return ModelStage(model).predict(prompt, **{"stop": stop} if stop else {})

        llm = RunnableLambda(ask)
    return list(load_tools([name], llm, **options))


def _import_load_tools() -> Any:
    """The module imports mypy_extensions for two annotations, but its package omits to need it."""
    stand_in: Any = SimpleNamespace(Arg=lambda kind, name: kind, KwArg=lambda kind: kind)
    if "mypy_extensions" not in sys.modules and not find_spec("mypy_extensions"):
        sys.modules["mypy_extensions"] = stand_in
    try:
        from langchain_community.agent_toolkits.load_tools import load_tools
    finally:
        if sys.modules.get("mypy_extensions") is stand_in:
            del sys.modules["mypy_extensions"]
    return load_tools
