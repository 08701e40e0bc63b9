"""The samples as Markdown tables and as a chart. Every figure is a median."""

from statistics import median
from typing import NamedTuple

from lineup import LINEUP

GOFER, RIVAL = "gofer_executor", "agno"


class Column(NamedTuple):
    title: str
    measure: str
    key: str
    unit: str
    scale: float = 1

    def value(self, samples, name):
        taken = samples.get(name, {}).get(self.measure)
        return taken and self.scale * median(sample[self.key] for sample in taken)

    def text(self, value):
        if not value:
            return ""
        return f"{value:.{2 if value < 10 else 1 if value < 30 else 0}f} {self.unit}"


COLD = Column("Cold start", "cold", "cpu", "s")
STEP10 = Column("A step of 10", "step10", "cpu", "ms", 1000)
STEP100 = Column("A step of 100", "step100", "cpu", "ms", 1000)
RUNS200 = Column("200 runs, CPU", "runs200", "cpu", "s")
MEMORY = Column("200 runs, memory", "runs200", "memory", "MB")
SIZE = Column("Install", "size", "disk", "MB")
STORED = (COLD, STEP10, STEP100, Column("A step of 10, wall time", "step10", "wall", "ms", 1000))
AT_SCALE = (
    STEP10,
    Column("A step of 1,000", "step1000", "cpu", "ms", 1000),
    Column("A run of 200", "runs200", "cpu", "ms", 1000 / 200),
    Column("of which GC", "runs200", "collecting", "ms", 1000 / 200),
    Column("A run of 2,000", "runs2000", "cpu", "ms", 1000 / 2000),
    Column("of which GC", "runs2000", "collecting", "ms", 1000 / 2000),
    Column("2,000 runs, memory", "runs2000", "memory", "MB"),
)
TARGETS = (  # gofer's figure, the rival's, and the most that their ratio may be
    (COLD, COLD, 0.33),
    (STEP10, STEP10, 0.30),
    (STEP100, STEP100, 0.20),
    (RUNS200, RUNS200, 0.25),
    (MEMORY, MEMORY, 0.65),
    (Column("`import gofer`", "import", "cpu", "s"), COLD, 0.1),
    (Column("`gofer --help`", "help", "cpu", "s"), COLD, 0.1),
)
CALLS = Column("Function calls in a step", "calls", "calls", "")
MOST_CALLS = {"gofer_executor": 1290, "gofer_agent": 1025, "gofer_sqlite": 2010}
"""On Python 3.11, with the pinned libraries. The tests hold gofer to these too."""


def calls(samples):
    """Yield each count that was taken, with its label and the most that it may be."""
    for name, most in MOST_CALLS.items():
        if count := CALLS.value(samples, name):
            yield LINEUP[name].label, count, most


def is_missed(samples):
    return any(value > most for _, value, most in (*ratios(samples), *calls(samples)))


def ratios(samples):
    """Yield each target that was measured, as its title, its ratio and the most that it may be."""
    for ours, theirs, most in TARGETS:
        if (own := ours.value(samples, GOFER)) and (rival := theirs.value(samples, RIVAL)):
            yield ours.title, own / rival, most


def tables(samples):
    stored = [name for name in LINEUP if name.endswith("sqlite")]
    plain = [name for name in LINEUP if name not in stored]
    at_scale = [name for name in LINEUP if "runs2000" in LINEUP[name].measures]
    found = [
        _figures(samples, plain, (COLD, STEP10, STEP100, RUNS200, MEMORY, SIZE)),
        _table(("", f"Ratio to {RIVAL}", "Target"), _judged(ratios(samples), ".2f")),
        _table(("", CALLS.title, "Ceiling"), _judged(calls(samples), ",.0f")),
        _figures(samples, stored, STORED),
        _figures(samples, at_scale, AT_SCALE),
    ]
    return "\n\n".join(filter(None, found))


def _judged(rows, form):
    return [
        (title, f"{value:{form}}", f"{most:{form}}" + ("" if value <= most else ", MISSED"))
        for title, value, most in rows
    ]


def _figures(samples, names, columns):
    rows = [
        (LINEUP[name].label, *(column.text(column.value(samples, name)) for column in columns))
        for name in names
        if name in samples
    ]
    return _table(("", *(column.title for column in columns)), rows)


def _table(titles, rows):
    if not rows:
        return ""
    widths = [max(map(len, cells)) for cells in zip(titles, *rows, strict=True)]
    rule = ["-" * width for width in widths]
    lines = (" | ".join(map(str.ljust, row, widths)) for row in (titles, rule, *rows))
    return "\n".join(f"| {line} |" for line in lines)


def chart(samples):
    """One panel of bars for each CPU measure, each on a linear scale of its own."""
    peers = [name for name, entry in LINEUP.items() if entry.environment not in ("gofer", "bare")]
    names = [name for name in (GOFER, *peers) if RUNS200.value(samples, name)]
    columns, left, panel, longest, line = (COLD, STEP10, STEP100, RUNS200), 150, 180, 110, 24
    shapes = [_text(12, 22, "CPU time. Shorter is better.", 'fill="#555"')]
    for row, name in enumerate(names):
        shapes.append(_text(12, 74 + row * line, LINEUP[name].label))
    for place, column in enumerate(columns):
        x, values = left + place * panel, [column.value(samples, name) for name in names]
        shapes.append(_text(x, 48, column.title, 'font-weight="bold"'))
        for row, (name, value) in enumerate(zip(names, values, strict=True)):
            y, length = 74 + row * line, round(longest * value / max(values), 1)
            colour = "#1f6feb" if name == GOFER else "#a8b1bb"
            box = f'x="{x}" y="{y - 12}" width="{length}" height="16"'
            shapes.append(f'<rect {box} fill="{colour}"/>')
            shapes.append(_text(x + length + 5, y, column.text(value)))
    size = f'width="{left + len(columns) * panel}" height="{66 + len(names) * line}"'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([svg, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def _text(x, y, text, style=""):
    return f'<text x="{x:g}" y="{y}" {style}>{text}</text>'
