"""A model's Markdown on a terminal, with nothing in it lost or obeyed."""

from dataclasses import dataclass, field

from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Markdown
from rich.segment import Segment

from gofer.core.text import printable
from gofer.parsing.markdown import parse_markdown


@dataclass
class Answer:
    pieces: list[str] = field(default_factory=list)
    tail_only: bool = False
    """Show only as much of the end as fits the screen, for no more than that can be redrawn."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # A link shows its address, so that it cannot pass for another.
        markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
        markdown.parsed = parse_markdown(printable("".join(self.pieces)))
        lines = console.render_lines(markdown, options.reset_height(), pad=False)
        for line in lines[-max(console.height - 4, 1) :] if self.tail_only else lines:
            # Parsing can bring control characters back, out of `&#8238;` or a link's `%1b`.
            yield from (Segment(printable(part.text), part.style) for part in line)
            yield Segment.line()
