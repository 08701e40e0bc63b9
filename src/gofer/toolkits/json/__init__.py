"""Tools that answer questions about a JSON document too large to be shown whole."""

from dataclasses import dataclass
from typing import Any

from gofer.toolkits.json.spec import JsonSpec
from gofer.tools.decorator import tool
from gofer.tools.execute import for_script
from gofer.tools.tool import Tool

__all__ = ["JsonSpec", "JsonToolkit"]


@dataclass
class JsonToolkit:
    spec: JsonSpec

    def get_tools(self) -> list[Tool]:
        @tool(idempotent=True)
        def json_spec_list_keys(tool_input: str = "data") -> list[Any] | str:
            """List the keys at a JSON path. The path of the top is: data"""
            if for_script.get():
                return self.spec.all_keys(tool_input)
            return self.spec.keys(tool_input)

        @tool(idempotent=True)
        def json_spec_get_value(tool_input: str) -> Any:
            """Get the value at a JSON path."""
            if for_script.get():
                return self.spec.whole_value(tool_input)
            return self.spec.value(tool_input)

        @tool(idempotent=True)
        def json_spec_search(words: str) -> str:
            """Search the JSON document for a name, key or value."""
            return self.spec.search(words)

        return [json_spec_list_keys, json_spec_get_value, json_spec_search]
