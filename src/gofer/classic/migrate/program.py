"""Deciding where each of a program's imports goes, from its syntax alone."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from inspect import signature
from typing import NamedTuple

from gofer.classic import hub, models, templates
from gofer.classic.migrate import names
from gofer.classic.tools import OWN_TOOLS
from gofer.core import errors, messages

_ADAPTERS = "gofer.classic.langchain"
OLDER_CALLS = f"{_ADAPTERS}.older_calls"
_SHELL_ASKS = (
    "gofer's shell asks before each command where it has no sandbox, as on macOS and Windows, and "
    "in a home folder. With no terminal, that raises RunPaused. To run unconfined commands as "
    "before, write ShellTool(needs_approval=False)."
)
_STRICT_PARTS = (
    *(messages.SystemMessage, messages.HumanMessage, messages.AIMessage, messages.ToolMessage),
    *(templates.PromptTemplate, templates.ChatPromptTemplate, templates.MessagesPlaceholder),
    errors.OutputParserException,
)
_KEYWORDS = {kind.__name__: set(signature(kind).parameters) for kind in _STRICT_PARTS}
"""What gofer's parts take, where LangChain's take more."""
_KEYWORDS |= dict.fromkeys(("ChatOpenAI", "OpenAI"), models.OPTIONS)


class Note(NamedTuple):
    place: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.place}:{self.line}: {self.text}"


@dataclass(frozen=True)
class _Import:
    place: str
    line: int
    module: str
    name: str
    """Empty for `import module`."""
    bound_to: str

    def note(self, text: str) -> Note:
        return Note(self.place, self.line, text)


class Program:
    """Code that shares objects: files that import one another, or the cells of a notebook."""

    def __init__(self, trees: Iterable[tuple[str, ast.Module]]) -> None:
        self._nodes = [(place, node) for place, tree in trees for node in ast.walk(tree)]
        imports = list(self._imports())
        self._theirs = [each for each in imports if names.is_ecosystem(each.module)]
        ours = [each for each in imports if each.module.partition(".")[0] == "gofer"]
        self._ours = {each.name for each in ours}
        self._imported_as = {each.bound_to: each.name for each in self._theirs + ours}
        self._made_from = dict(self._assignments())

        classic = {each.name for each in self._theirs if names.is_classic(each.module)}
        has_agent = bool((classic | self._ours) & names.EXECUTORS)
        self._agent_stays = next(self._reasons_to_keep_the_agent(), None) if has_agent else None
        self._pulls = list(self._literal_arguments("hub", "pull"))
        # LangChain's hub still serves a user's own prompts.
        self._hub_moves = not self._pulls or any(hub.has(pull.text) for pull in self._pulls)
        self._moving = names.AGENT_API if has_agent and not self._agent_stays else frozenset()
        self._parts_stay = next(self._reasons_to_keep_the_parts(), None)
        if self._moving and not self._parts_stay:
            self._moving |= names.PARTS
        elif self._moving and self._uses_keyword("SQLChatMessageHistory", "connection_string"):
            self._moving |= names.MEMORIES  # today's LangChain refuses that keyword
        is_older = has_agent or any(self.route(e.module, e.name) != e.module for e in self._theirs)
        self.needs_older_calls = is_older and self._may_make_older_calls()

    def route(self, module: str, name: str) -> str:
        """Return the module that a name is to be imported from."""
        if not names.is_classic(module) or name in names.GONE:
            return module
        if _is_hub(module, name) and self._hub_moves:
            wants_ours = self._moving >= names.PARTS
            home = "gofer.classic" if wants_ours else _ADAPTERS
            return f"{home}.hub" if name == "pull" else "gofer" if wants_ours else home
        if name in self._moving:
            return "gofer"
        return names.home_today(module, name)

    def packages(self) -> set[str]:
        """Name the packages of LangChain's that the migrated program needs."""
        homes = {self.route(each.module, each.name) for each in self._theirs if each.name}
        homes |= {each.module for each in self._theirs if not each.name}
        if any(tool.text not in OWN_TOOLS for tool in self._literal_arguments("load_tools")):
            homes.add("langchain_community")
        if any(home.startswith(_ADAPTERS) for home in homes):
            homes.add("langchain_core")
        tops = {home.partition(".")[0] for home in homes}
        return {top.replace("_", "-") for top in tops if top.startswith("langchain")}

    def extras(self) -> set[str]:
        """Name the extras of gofer's that it needs."""
        used = self._ours | {each.name for each in self._theirs if each.name in self._moving}
        return {extra for extra, needing in names.EXTRAS.items() if used & needing}

    def notes(self) -> Iterator[Note]:
        """Say what stays as it is and why, and what the user has to change by hand."""
        if self._agent_stays:
            yield self._agent_stays
        staying = sorted({each.name for each in self._theirs} & names.PARTS - self._moving)
        if self._moving and self._parts_stay and staying:
            why = self._parts_stay.text
            yield self._parts_stay._replace(
                text=f"{why}, so these stay LangChain's, and the agent takes them as they are: "
                f"{', '.join(staying)}."
            )
        for each in self._theirs:
            if advice := self._advice(each):
                yield each.note(advice)
        for pull in self._pulls:
            if not hub.has(pull.text):
                yield pull._replace(
                    text=f"gofer has no prompt {pull.text!r}, and LangChain's hub refuses public "
                    "ones by default. Put its text in a PromptTemplate."
                )
        shells = [each.note("") for each in self._theirs if each.name == "ShellTool"]
        shells += [use for use in self._literal_arguments("load_tools") if use.text == "terminal"]
        if self._moving:
            yield from (use._replace(text=_SHELL_ASKS) for use in shells)

    def _advice(self, each: _Import) -> str | None:
        module, name = each.module, each.name
        if module.startswith("langgraph"):
            return "gofer does not run LangGraph's graphs. This stays as it is."
        if names.has_own_loop(name) or (module.endswith(".openapi") and name == "planner"):
            return f"{name} runs on LangChain's own loop. For gofer's, give its tools to an Agent."
        if not names.is_classic(module):
            return None
        if name == "*" or (module, name) == ("langchain", "agents"):
            return "This hides which names are used. Import each by name, and migrate again."
        if not name and module != "langchain":
            return f"Write `from {module} import NAME`, and migrate again."
        if name in names.GONE:
            return f"Today's LangChain has no {name} here: {names.GONE[name]}."
        return None

    def _reasons_to_keep_the_agent(self) -> Iterator[Note]:
        for each in self._theirs:
            if each.module.startswith("langserve"):
                yield each.note(
                    "LangServe serves only LangChain's executor, so the agent stays LangChain's. "
                    "Use `gofer serve` in its place, and migrate again."
                )
        for place, line, base in self._base_classes():
            if base == "AgentExecutor" and base not in self._ours:
                yield Note(
                    place,
                    line,
                    "A subclass of AgentExecutor depends on LangChain's loop, so the agent stays "
                    "LangChain's. Turn its overrides into hooks, and migrate again.",
                )

    def _reasons_to_keep_the_parts(self) -> Iterator[Note]:
        """Find where a model, prompt or tool has to be LangChain's own."""
        integrations = set()
        for each in self._theirs:
            moves = each.name in names.AGENT_API | names.PARTS or _is_hub(each.module, each.name)
            home = names.home_today(each.module, each.name) if each.name else each.module
            if (moves and names.is_classic(each.module)) or home in ("pydantic", "langchain"):
                continue
            if not names.is_self_contained(home, each.name):
                yield each.note(f"{each.name or each.module} works only with LangChain's objects")
            integrations.add(each.name)
        for place, line, base in self._base_classes():
            if base in names.PARTS - names.BASE_CLASSES:
                yield Note(place, line, f"This is a subclass of LangChain's {base}")
        for place, node in self._nodes:
            match node:
                case ast.Attribute(attr=word) | ast.keyword(arg=str(word)) | ast.arg(arg=word) if (
                    word in names.ONLY_IN_LANGCHAIN
                ):
                    yield Note(place, node.lineno, f"Only LangChain has {word}")
                case ast.Attribute(value=ast.Attribute(attr="args_schema")):
                    yield Note(place, node.lineno, "Only LangChain's args_schema is always a model")
                case ast.ImportFrom(module="pydantic.v1"):
                    yield Note(place, node.lineno, "Only LangChain takes models of pydantic 1")
                case ast.Attribute(attr=word) if (self._origin(node), word) in names.UNLIKE:
                    yield Note(place, node.lineno, f"gofer's {self._origin(node)}.{word} differs")
                case ast.Call(func=ast.Name(id=made)) if self._imported_as.get(made) in _KEYWORDS:
                    known = _KEYWORDS[self._imported_as[made]]
                    for word in {each.arg for each in node.keywords if each.arg} - known:
                        yield Note(place, node.lineno, f"Only LangChain has {word}")
                case ast.Call() if self._origin(node.func) in integrations:
                    given = [*node.args, *(keyword.value for keyword in node.keywords)]
                    if any(self._origin(each) in names.PARTS for each in given):
                        yield Note(place, node.lineno, "This call needs LangChain's objects")

    def _may_make_older_calls(self) -> bool:
        """Say whether an object of LangChain's may be called in a way that its 1.0 removed.

        Syntax cannot tell what a variable holds, so a call of any counts, unless gofer made it.
        """
        if not self.packages():
            return False
        variables, callees = set(), set()
        for _, node in self._nodes:
            match node:
                case ast.Name(id=word, ctx=ast.Store()) | ast.Attribute(attr=word, ctx=ast.Store()):
                    variables.add(word)
                case ast.arg(arg=word) | ast.FunctionDef(name=word, decorator_list=[_, *_]):
                    variables.add(word)
                case ast.Attribute() if self._is_not_ours(node):
                    if node.attr in names.REMOVED_METHODS:
                        return True
                case ast.Call(func=callee) if self._is_not_ours(callee):
                    if not isinstance(callee, ast.Name | ast.Attribute):
                        return True
                    callees.add(callee.id if isinstance(callee, ast.Name) else callee.attr)
        return bool(variables & callees)

    def _is_not_ours(self, node: ast.AST) -> bool:
        return self._origin(node) not in self._moving | self._ours

    def _imports(self) -> Iterator[_Import]:
        for place, node in self._nodes:
            if isinstance(node, ast.ImportFrom) and node.module and not node.level:
                for alias in node.names:
                    bound_to = alias.asname or alias.name
                    yield _Import(place, alias.lineno, node.module, alias.name, bound_to)
            elif isinstance(node, ast.Import):
                for alias in node.names:
                    yield _Import(place, alias.lineno, alias.name, "", alias.asname or alias.name)

    def _assignments(self) -> Iterator[tuple[str, str]]:
        """Pair each variable that holds what an imported name made with that name."""
        for _, node in self._nodes:
            match node:
                case (
                    ast.Assign(targets=[target], value=ast.Call() as made)
                    | ast.AnnAssign(target=target, value=ast.Call() as made)
                ):
                    if name := self._imported_as.get(_dotted(made.func).partition(".")[0]):
                        yield _dotted(target), name

    def _origin(self, node: ast.AST) -> str:
        """Name the import behind an expression, such as `ChatOpenAI` for `llm.bind(...)`."""
        while True:
            text = _dotted(node)
            if name := self._made_from.get(text) or self._imported_as.get(text):
                return name
            if not isinstance(node, ast.Call | ast.Attribute):
                return ""
            node = node.func if isinstance(node, ast.Call) else node.value

    def _base_classes(self) -> Iterator[Note]:
        for place, node in self._nodes:
            for base in node.bases if isinstance(node, ast.ClassDef) else ():
                yield Note(place, base.lineno, self._origin(base))

    def _calls(self, *callees: str) -> Iterator[tuple[str, ast.Call]]:
        for place, node in self._nodes:
            if isinstance(node, ast.Call):
                name = self._imported_as.get(_dotted(node.func).partition(".")[0])
                if name in callees:
                    yield place, node

    def _literal_arguments(self, *callees: str) -> Iterator[Note]:
        """Find the texts in the first argument of each call of some imported names."""
        for place, call in self._calls(*callees):
            for first in [*call.args, *(keyword.value for keyword in call.keywords)][:1]:
                for item in first.elts if isinstance(first, ast.List) else [first]:
                    if isinstance(item, ast.Constant) and isinstance(item.value, str):
                        yield Note(place, item.lineno, item.value)

    def _uses_keyword(self, callee: str, keyword: str) -> bool:
        return any(k.arg == keyword for _, call in self._calls(callee) for k in call.keywords)


def _is_hub(module: str, name: str) -> bool:
    return name == "hub" or (name == "pull" and module.endswith(".hub"))


def _dotted(node: ast.AST) -> str:
    """Write `a.b.c` as text. Any other expression is an empty text."""
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
