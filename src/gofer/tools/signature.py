"""Reading the functions that people write: their parameters, annotations and docstrings."""

import ast
import inspect
import sys
import typing
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from inspect import Parameter
from itertools import takewhile
from types import FrameType, NoneType, SimpleNamespace
from typing import Any, get_args, get_origin, get_type_hints

import typing_extensions

from gofer.core.context import Context

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    options: dict[str, Any] = {}
    if sys.version_info >= (3, 14):  # where reading an annotation evaluates it
        options["annotation_format"] = typing_extensions.Format.FORWARDREF
    return inspect.signature(function, **options)


def result_of(function: Callable[..., Any]) -> Parameter:
    """Stand for a function's result, in the form that `hint_of` takes."""
    annotation = signature_of(function).return_annotation
    return Parameter("result", Parameter.POSITIONAL_ONLY, annotation=annotation)


def bound_names(function: Callable[..., Any]) -> set[str]:
    """What a partial has bound may be a key, so the model neither sees nor sets it."""
    return set(function.keywords) if isinstance(function, partial) else set()


def named_parameters(function: Callable[..., Any]) -> list[Parameter]:
    parameters, bound = signature_of(function).parameters.values(), bound_names(function)
    return [p for p in parameters if p.kind not in _VARIADIC and p.name not in bound]


def context_parameters(function: Callable[..., Any]) -> dict[str, Any]:
    """Find the parameters annotated as `Context[T]`, each with its `T` if that says anything."""
    found = {}
    with suppress(ValueError):  # some built-in functions have no signature
        for parameter in named_parameters(function):
            with suppress(NameError):
                hint = hint_of(parameter, function)
                for each in (hint, *get_args(hint)):  # it may be optional, or have notes
                    if Context in (each, get_origin(each)):
                        data = next(iter(get_args(each)), Any)
                        found[parameter.name] = None if data in (Any, object, NoneType) else data
    return found


def are_optional(function: Any, names: Iterable[str]) -> bool:
    parameters = signature_of(function).parameters
    return all(parameters[name].default is not Parameter.empty for name in names)


def name_of(function: Callable[..., Any]) -> str:
    function = _without_partial(function)
    return getattr(function, "__name__", type(function).__name__)


def docstring_of(function: Callable[..., Any]) -> str:
    """A callable object is described by its class, and then by its `__call__`."""
    function = _without_partial(function)
    if hasattr(function, "__name__"):
        return inspect.getdoc(function) or ""
    kind = type(function)
    # A dataclass with no docstring is given its signature as one, with the defaults in it.
    own = "" if (kind.__doc__ or "").startswith(f"{kind.__name__}(") else kind.__doc__
    return "\n\n".join(inspect.cleandoc(doc) for doc in (own, kind.__call__.__doc__) if doc)


def read_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """Split a docstring into what it says of the whole, and what it says of each argument."""
    if "\n" not in docstring:
        return docstring, {}
    import docstring_parser

    parsed = docstring_parser.parse(docstring)
    described = {p.arg_name.lstrip("*"): p.description for p in parsed.params if p.description}
    if not described:
        return docstring, {}
    parsed.meta = [item for item in parsed.meta if item not in parsed.params]
    return docstring_parser.compose(parsed).strip(), described


def is_method(function: Callable[..., Any]) -> bool:
    """Say whether a function is from a class's body, and still waits for its instance."""
    owner = getattr(function, "__qualname__", "").rpartition(".")[0]
    if not owner or owner.endswith(">") or not inspect.isfunction(function):
        return False
    return next(iter(signature_of(function).parameters), None) in ("self", "cls")


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(_without_partial(function)).__call__
    )


def _without_partial(function: Callable[..., Any]) -> Callable[..., Any]:
    return function.func if isinstance(function, partial) else function


def hint_of(parameter: Parameter, function: Callable[..., Any]) -> Any:
    """Evaluate one parameter's annotation, or raise NameError. The others may be unknown."""
    if parameter.annotation is Parameter.empty:
        return Any
    source = inspect.unwrap(_without_partial(function))
    if not inspect.isroutine(source):
        source = inspect.unwrap(type(source).__call__)
    holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    module, found = getattr(source, "__globals__", {}), dict[str, Any]()
    while True:
        try:
            hint = get_type_hints(holder, module, found, include_extras=True)["hint"]
        except NameError as error:
            if not error.name or error.name in found:
                raise
            for namespace in _other_namespaces(error.name, source):
                if error.name in namespace:
                    found[error.name] = namespace[error.name]
                    break
            else:
                raise
        else:
            if sys.version_info < (3, 12):
                _adopt_typed_dicts(hint, set())
            return hint


def _other_namespaces(name: str, function: Any) -> Iterator[Any]:
    """Yield where a name may be that a quoted annotation uses, and the module does not have."""
    module = getattr(function, "__globals__", {})
    frame: FrameType | None = sys._getframe()
    while frame:  # the function or class in which the tool is being defined
        if frame.f_globals is module:
            yield frame.f_locals
        frame = frame.f_back
    if inspect.ismethod(function):
        yield from map(vars, type(function.__self__).__mro__)
    for statement in _type_checking_imports(function):
        if any(name == (alias.asname or alias.name.split(".")[0]) for alias in statement.names):
            namespace = {"__package__": module.get("__package__")}
            with suppress(ImportError):
                exec(ast.unparse(statement), namespace)
            yield namespace


def _type_checking_imports(function: Any) -> Iterator[ast.Import | ast.ImportFrom]:
    try:
        lines, _ = inspect.findsource(function)
        module = ast.parse("".join(lines))
    except (OSError, TypeError, SyntaxError):  # it has no file
        return
    for block in module.body:
        if isinstance(block, ast.If) and "TYPE_CHECKING" in ast.unparse(block.test):
            yield from (s for s in ast.walk(block) if isinstance(s, ast.Import | ast.ImportFrom))


def _adopt_typed_dicts(hint: Any, seen: set[type]) -> None:
    """Before Python 3.12, pydantic takes only the `TypedDict` of typing_extensions.

    So each `typing.TypedDict` within the hint is told to validate as a twin of that kind.
    """
    for argument in get_args(hint):
        _adopt_typed_dicts(argument, seen)
    kind: Any = get_origin(hint) or hint
    is_dataclass = hasattr(kind, "__dataclass_fields__") and hasattr(kind, "__mro__")
    if not (is_dataclass or typing.is_typeddict(kind)) or kind in seen:
        return
    seen.add(kind)
    try:
        fields = get_type_hints(kind, localns={kind.__name__: kind}, include_extras=True)
    except NameError:  # pydantic looks further, and explains if it finds nothing either
        return
    if typing.is_typeddict(kind) and not hasattr(kind, "__get_pydantic_core_schema__"):
        marked = {
            name: hint
            if name in kind.__required_keys__ or get_origin(hint) is typing.Required
            else typing.NotRequired[hint]
            for name, hint in fields.items()
        }
        twin = typing_extensions.TypedDict(kind.__name__, marked)  # type: ignore[misc]
        twin.__doc__ = kind.__doc__
        kind.__get_pydantic_core_schema__ = staticmethod(lambda _, h: h.generate_schema(twin))
    for field in fields.values():
        _adopt_typed_dicts(field, seen)


def passed_by_position(function: Callable[..., Any], fields: list[str]) -> tuple[list[str], ...]:
    """Name the leading arguments to pass by position: of a dict input, and of a text input.

    Classic passes a text by position and a dict by keyword, and users' decorators rely on both.
    """
    try:
        parameters = signature_of(function).parameters
    except ValueError:  # some built-in functions have no signature, and take no keywords
        return fields, fields
    open_ended = any(p.kind is Parameter.VAR_KEYWORD for p in parameters.values())
    if len(fields) == 1 and fields[0] not in parameters and not open_ended:
        return fields, fields
    leading = [name for name, p in parameters.items() if p.kind <= Parameter.VAR_POSITIONAL]
    names = list(takewhile(fields.__contains__, leading))
    if names and parameters[names[-1]].kind is Parameter.VAR_POSITIONAL:
        return names, names
    count = sum(p.kind is Parameter.POSITIONAL_ONLY for p in parameters.values())
    # `functools.wraps` shows the inner function's signature, but each wrapper has its own, in
    # which the arguments may have other names, or none.
    while hasattr(function, "__wrapped__"):
        wrapper, function = function, function.__wrapped__
        if not (inspect.isfunction(wrapper) or inspect.ismethod(wrapper)):
            continue  # such as `functools.cache`, which passes on whatever it gets
        own = inspect.signature(wrapper, follow_wrapped=False).parameters.values()
        kinds = {p.kind for p in own}
        if Parameter.VAR_POSITIONAL in kinds and Parameter.VAR_KEYWORD not in kinds:
            return names, names
        for position, parameter in enumerate(own, 1):
            if parameter.kind < Parameter.VAR_POSITIONAL and parameter.name not in names:
                count = max(count, position)
    return names[:count], names[: count or 1]
