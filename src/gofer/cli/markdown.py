"""A model's Markdown on a terminal, with nothing in it lost or obeyed."""

from collections import Counter
from dataclasses import dataclass, field

from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import ListItem, Markdown, TableElement
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from gofer.core.text import printable
from gofer.parsing.markdown import parse_markdown


@dataclass
class Answer:
    pieces: list[str] = field(default_factory=list)
    tail_only: bool = False
    """Show only as much of the end as fits the screen, for no more than that can be redrawn."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        text, options = printable("".join(self.pieces)), options.reset_height()
        markdown = _Markdown(text)
        lines = console.render_lines(markdown, options, pad=False)
        if not markdown.is_all_in("".join(part.text for line in lines for part in line)):
            lines = console.render_lines(Text(text), options, pad=False)
        for line in lines[-max(console.height - 4, 1) :] if self.tail_only else lines:
            # Parsing can bring control characters back, out of a link's `%1b`.
            yield from (Segment(printable(part.text), part.style) for part in line)
            yield Segment.line()


class _Item(ListItem):
    """It has the marker that was written, where rich would count for itself."""

    marker = ""

    @classmethod
    def create(cls, markdown: Markdown, token: Token) -> "_Item":
        item = cls()
        item.marker = f" {token.attrs.get('marker')} "
        return item

    def render_bullet(self, console: Console, options: ConsoleOptions, *_: int) -> RenderResult:
        inside = options.update(width=options.max_width - len(self.marker))
        for number, line in enumerate(console.render_lines(self.elements, inside) or [[]]):
            yield Segment(" " * len(self.marker) if number else self.marker)
            yield from (*line, Segment.line())

    render_number = render_bullet  # type: ignore[assignment]


class _Table(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            for column in table.columns:
                column.overflow = "fold"
            yield table


class _Markdown(Markdown):
    elements = Markdown.elements | {"list_item_open": _Item, "table_open": _Table}

    def __init__(self, text: str) -> None:
        # A link shows its address, so that it cannot pass for another.
        super().__init__("", code_theme="ansi_dark", hyperlinks=False)
        self.parsed = parse_markdown(text)
        for token in self._flatten_tokens(self.parsed):
            if token.type == "image":
                token.type, token.content = "text", f"{token.content} ({token.attrs['src']})"

    def is_all_in(self, shown: str) -> bool:
        """Rich cuts off what does not fit, as in a table of many columns or a deep list."""
        tokens = self._flatten_tokens(self.parsed)
        written = "".join(f"{token.attrs.get('marker', '')}{token.content}" for token in tokens)
        return Counter("".join(written.split())) <= Counter(shown)
