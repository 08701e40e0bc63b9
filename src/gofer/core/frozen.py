"""Read-only dicts and lists, so that nothing can rewrite a run's log after the fact.

They subclass the built-in types, and so compare, print and encode as those do.
"""

import re
from dataclasses import fields
from functools import cache
from typing import Any, NoReturn, cast

from gofer.core.errors import UsageError


def _refuse(*args: object, **kwargs: object) -> NoReturn:
    raise TypeError("This belongs to a run's log, and is read-only. Change a copy.deepcopy of it.")


class FrozenDict(dict[Any, Any]):
    __slots__ = ()
    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class FrozenList(list[Any]):
    __slots__ = ()
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


_EMPTY: dict[type, Any] = {dict: FrozenDict(), list: FrozenList()}
_are_flat = frozenset({dict, list, tuple, FrozenDict, FrozenList}).isdisjoint
"""Given the types of some items. Most values are flat, and can be copied in one call."""


def freeze(value: Any) -> Any:
    """Copy the dicts and lists in a value into read-only ones."""
    if type(value) is dict:
        if _are_flat(map(type, value.values())):
            return FrozenDict(value)
        return FrozenDict(zip(value, map(freeze, value.values()), strict=True))
    if type(value) is list:
        return FrozenList(value if _are_flat(map(type, value)) else map(freeze, value))
    return tuple(map(freeze, value)) if type(value) is tuple else value


def thaw(value: Any) -> Any:
    """Copy the dicts and lists in a value into ordinary ones, for code that may change them."""
    if type(value) in (FrozenDict, dict):
        if _are_flat(map(type, value.values())):
            return dict(value)
        return dict(zip(value, map(thaw, value.values()), strict=True))
    if type(value) in (FrozenList, list):
        return list(map(thaw, value))
    return tuple(map(thaw, value)) if type(value) is tuple else value


class Frozen:
    """Makes a frozen dataclass read-only all the way down."""

    def __post_init__(self) -> None:
        # Without `vars`, which would give each of a run's many events a dict of its own.
        try:
            for name in _containers(cast(type, type(self))):
                if type(value := getattr(self, name)) in _EMPTY:
                    object.__setattr__(self, name, freeze(value) if value else _EMPTY[type(value)])
        except RecursionError:
            raise UsageError(
                f"A value in `{name}` contains itself, or is nested hundreds of levels deep."
            ) from None


@cache
def _containers(cls: Any) -> tuple[str, ...]:
    """Name the fields that can hold a dict or a list."""
    return tuple(f.name for f in fields(cls) if re.search(r"dict|list|Any", str(f.type)))
