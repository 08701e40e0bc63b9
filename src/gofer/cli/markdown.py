"""A model's Markdown on a terminal, with nothing in it lost or obeyed."""

import re
from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Markdown
from rich.segment import Segment

from gofer.core.text import printable

_TIMES = re.compile(r"(?<=[\d)])\*+(?=[\d(])")


def _keep_times(state: StateInline, silent: bool) -> bool:
    """Markdown would show `3*10+2*6` as 310+26."""
    if not (stars := _TIMES.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += stars[0]
    state.pos = stars.end()
    return True


_parser = MarkdownIt("js-default")  # which leaves `List<int>` as text, where rich would drop a tag
_parser.inline.ruler.before("emphasis", "times", _keep_times)


@dataclass
class Answer:
    pieces: list[str] = field(default_factory=list)
    tail_only: bool = False
    """Show only as much of the end as fits the screen, for no more than that can be redrawn."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # A link shows its address, so that it cannot pass for another.
        markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
        markdown.parsed = _parser.parse(printable("".join(self.pieces)))
        for token in (child for block in markdown.parsed for child in block.children or ()):
            if token.type == "softbreak":  # models mean their line ends
                token.type = "hardbreak"
        lines = console.render_lines(markdown, options.reset_height(), pad=False)
        for line in lines[-max(console.height - 2, 1) :] if self.tail_only else lines:
            # Parsing can bring control characters back, out of `&#8238;` or a link's `%1b`.
            yield from (Segment(printable(part.text), part.style) for part in line)
            yield Segment.line()
