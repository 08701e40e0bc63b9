"""A user's hooks: objects with any of five methods, each sync or async.

A hook runs before what it looks at is stored. So what it removes is in no log, and a resumed run
finds its work done.
"""

import time
from collections.abc import Callable, Iterable
from typing import Any

from gofer.core.errors import Blocked, HookFailed, Retry, ToolException, UsageError
from gofer.drivers.jobs import Flow, call

_MAY_RAISE: dict[str, tuple[type[Exception], ...]] = {
    "on_question": (Blocked,),
    "before_model": (Blocked,),
    "before_tool": (Blocked, ToolException),
    "after_tool": (Blocked, ToolException),
    "on_answer": (Blocked, Retry),
}


class Hooks:
    """The hooks' methods by name. Each list is empty, and so false, if no hook has that method."""

    def __init__(self, own: Iterable[object] = (), above: "Hooks | None" = None) -> None:
        """A sub-agent's requests and calls also pass the hooks of the agents `above` it."""
        own = [_checked(hook) for hook in own]

        def methods(name: str, inherited: bool = False) -> list[Callable[..., Any]]:
            found = [getattr(hook, name) for hook in own if hasattr(hook, name)]
            more = getattr(above, name) if above and inherited else []
            return found + [method for method in more if method not in found]

        self.on_question = methods("on_question")
        self.before_model = methods("before_model", inherited=True)
        self.before_tool = methods("before_tool", inherited=True)
        self.after_tool = methods("after_tool", inherited=True)
        self.on_answer = methods("on_answer")
        self.seconds = 0.0
        """How long they have taken since their agent last recorded an event."""

    def apply(self, name: str, *args: object, value: Any) -> Flow[Any]:
        """Pass a value through each hook's method of that name. None leaves it as it is."""
        for method in getattr(self, name):
            began = time.monotonic()
            try:
                changed = yield from call(method, *args, value)
            except _MAY_RAISE[name]:
                raise
            except Exception as error:
                # The error's own text is left out, since it may quote what the hook was to remove.
                where = getattr(method, "__qualname__", name)
                raise HookFailed(f"The hook {where} raised {type(error).__name__}.") from error
            finally:
                self.seconds += time.monotonic() - began
            value = value if changed is None else changed
        return value


def _checked(hook: object) -> object:
    """Refuse a hook that would silently do nothing."""
    known = ", ".join(_MAY_RAISE)
    if isinstance(hook, type):
        raise UsageError(f"{hook.__name__} is a class. Give an instance: {hook.__name__}().")
    for name in dir(hook):
        is_like_one = name.startswith(("on_", "before_", "after_")) and name not in _MAY_RAISE
        if is_like_one and callable(getattr(hook, name)):
            raise UsageError(f"A hook has no method {name}. Rename it, or use one of: {known}.")
    if not any(hasattr(hook, name) for name in _MAY_RAISE):
        raise UsageError(f"{hook!r:.100} is not a hook. Give an object with any of: {known}.")
    return hook
