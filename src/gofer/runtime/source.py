"""Where a program makes an agent. That tells apart two with no name, and outlasts a new release."""

import os
import sys
from typing import NamedTuple


class Source(NamedTuple):
    module: str
    file: str
    """Without its folder, which may differ in each release."""
    function: str

    @staticmethod
    def of_caller() -> "Source":
        frame = sys._getframe()
        while frame.f_back and frame.f_globals.get("__name__", "").startswith(("gofer.", "typing")):
            frame = frame.f_back
        module, path = (frame.f_globals.get(name) or "" for name in ("__name__", "__file__"))
        return Source(module, os.path.split(path)[1], frame.f_code.co_qualname)

    def describe(self, agent: object) -> str:
        """Give `shop.py:agent`, or `shop.py:create_app()` for one that a function made."""
        if self.function != "<module>":
            return f"{self.file}:{self.function}()"
        variables = dict(getattr(sys.modules.get(self.module), "__dict__", {}))
        return f"{self.file}:{next((n for n, value in variables.items() if value is agent), '')}"
