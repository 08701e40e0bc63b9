"""Pointing `from ... import` statements at other modules, with their comments and layout kept."""

import re
from collections.abc import Callable, Sequence

from gofer.extras import needs_extra

with needs_extra("migrate"):
    import libcst as cst
    from libcst import matchers
    from libcst.helpers import get_full_name_for_node

Route = Callable[[str, str], str]
"""From a module and a name in it, to the module that the name is to come from."""

_PRAGMA = re.compile(r"#\s*(noqa|type:|pylint:|pyright:)")


def rewrite_imports(code: str, route: Route, added: str | None) -> str:
    """`added` is a module to import too, beside the first import that remains LangChain's."""
    try:
        module = cst.parse_module(code)
    except cst.ParserSyntaxError as error:
        raise SyntaxError(error.message, ("", error.raw_line, 0, "")) from None
    module = module.visit(_Rewriter(route))
    body = list(module.body)
    first = next((at for at, each in enumerate(body) if _imports_langchain(each)), None)
    if added and first is not None:
        line = cst.parse_statement(f"import {added}  # noqa: F401")
        # A block may use what it imports, so the new line cannot wait for its end.
        body.insert(first + isinstance(body[first], cst.SimpleStatementLine), line)
    return module.with_changes(body=body).code


def _imports_langchain(statement: cst.CSTNode) -> bool:
    found = matchers.findall(statement, matchers.ImportFrom() | matchers.Import())
    return any("langchain" in cst.Module([]).code_for_node(each) for each in found)


class _Rewriter(cst.CSTTransformer):
    def __init__(self, route: Route) -> None:
        self.route = route

    def leave_ImportFrom(
        self, original_node: cst.ImportFrom, updated_node: cst.ImportFrom
    ) -> cst.ImportFrom | cst.FlattenSentinel[cst.ImportFrom]:
        node = updated_node
        if node.relative or node.module is None or isinstance(node.names, cst.ImportStar):
            return node
        module = get_full_name_for_node(node.module) or ""
        groups: dict[str, list[int]] = {}
        for index, alias in enumerate(node.names):
            groups.setdefault(self.route(module, alias.evaluated_name), []).append(index)
        if len(groups) == 1:
            (home,) = groups
            return node if home == module else node.with_changes(module=cst.parse_expression(home))
        return cst.FlattenSentinel(
            _part(node, node.names, home, indexes) for home, indexes in groups.items()
        )

    def leave_SimpleStatementLine(
        self, original_node: cst.SimpleStatementLine, updated_node: cst.SimpleStatementLine
    ) -> cst.SimpleStatementLine | cst.FlattenSentinel[cst.SimpleStatementLine]:
        """Give each part of a statement that was split a line of its own."""
        if len(original_node.body) > 1 or len(updated_node.body) == 1:
            return updated_node
        first, *rest = updated_node.body
        end = updated_node.trailing_whitespace
        if not (end.comment and _PRAGMA.match(end.comment.value)):
            end = cst.TrailingWhitespace(newline=end.newline)
        later = (cst.SimpleStatementLine([part], trailing_whitespace=end) for part in rest)
        return cst.FlattenSentinel([updated_node.with_changes(body=[first]), *later])


def _part(
    node: cst.ImportFrom, aliases: Sequence[cst.ImportAlias], home: str, indexes: list[int]
) -> cst.ImportFrom:
    """Build the statement for some of the names. Each keeps the comments that follow it."""
    part = node.with_changes(module=cst.parse_expression(home), semicolon=cst.MaybeSentinel.DEFAULT)
    breaks = _line_breaks(node)
    if not (node.lpar and node.rpar and breaks):
        plain = [aliases[i].with_changes(comma=cst.MaybeSentinel.DEFAULT) for i in indexes]
        return part.with_changes(names=plain, lpar=None, rpar=None)

    def line_break(*after: cst.CSTNode, is_last: bool = False) -> cst.ParenthesizedWhitespace:
        kept = [*_line_breaks(*after), cst.ParenthesizedWhitespace()][0]
        indent = cst.SimpleWhitespace("") if is_last else breaks[0].last_line
        return kept.with_changes(indent=True, last_line=indent)

    names = []
    for index in indexes:
        closing = [node.rpar] if index == len(aliases) - 1 else []
        space = line_break(aliases[index], *closing, is_last=index == indexes[-1])
        names.append(aliases[index].with_changes(comma=cst.Comma(whitespace_after=space)))
    opening = line_break(node.lpar) if indexes[0] == 0 else line_break()
    return part.with_changes(names=names, lpar=cst.LeftParen(opening), rpar=cst.RightParen())


def _line_breaks(*nodes: cst.CSTNode) -> list[cst.ParenthesizedWhitespace]:
    """Find the line breaks between brackets. They hold the comments there."""
    found = (matchers.findall(node, matchers.ParenthesizedWhitespace()) for node in nodes)
    return [
        each for some in found for each in some if isinstance(each, cst.ParenthesizedWhitespace)
    ]
