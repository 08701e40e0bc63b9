"""What a story is, and how Hypothesis makes one up. It is plain data, so its repr runs again."""

from dataclasses import dataclass, fields
from itertools import compress
from operator import mul

from hypothesis import strategies as st

FEATURES = (
    # Hooks
    "mask", "limit", "hide", "moderate", "review", "stamp", "trim", "sources",
    # The agent
    "classic", "streamed", "max_total_tokens", "max_cost", "max_iterations", "max_execution_time",
    "max_daily_cost", "memory", "chosen", "handoffs", "workflow",
    # Its surroundings. A small context is either declared, or known only from refusals.
    "database", "served", "many_processes", "replayed", "small_context", "declared_context",
)  # fmt: skip
TOOLS = (
    "look", "pay", "wire", "refund", "wipe", "hang", "order", "ask", "book", "deliver", "nap",
    "helper", "script", "flow", "quit",
)  # fmt: skip
MEMORY_TOOLS = ("remember", "search_conversations")
WORDS = ("plain", "card", "filtered", "moderated", "long")
"""What a question, a text, a file or a result holds."""
TROUBLES = (None, "empty", "breaks_off", "cut_off", "down", "bad_key")


@dataclass(frozen=True, repr=False)
class Part:
    def __repr__(self):
        given = (f for f in fields(self) if getattr(self, f.name) != f.default)
        shown = ", ".join(f"{f.name}={getattr(self, f.name)!r}" for f in given)
        return f"{type(self).__name__}({shown})"


def part(cls):
    return dataclass(frozen=True, repr=False)(cls)


@part
class Call(Part):
    tool: str = "look"
    result: str = "plain"
    inner: str = "pay"
    """The tool that a helper, a script or a workflow calls in its turn."""


@part
class Move(Part):
    """One reply of the model. With no calls, it is an answer that `on_answer` sends back."""

    calls: tuple[Call, ...] = ()
    trouble: str | None = None
    says: str = "plain"


@part
class Scene(Part):
    """Somebody acts. Then the runs under way take so many steps, or all that they can."""

    steps: int | None = None


@part
class Ask(Scene):
    moves: tuple[Move, ...] = ()
    user: str = "ada"
    conversation: str | None = "c"
    words: str = "plain"
    file: str | None = None
    history: str | None = None
    """One that the caller keeps, in place of a conversation."""
    again: bool = False
    """The job is that of the turn before, so the model does what it cannot see done."""
    replaces: int | None = None
    """It takes the place of an earlier turn, counted from the last."""
    cites: str | None = None
    """The answer has links: to the pages that the model has `read`, or to an `unread` one too."""


@part
class Act(Scene):
    """Something that is done to the run of one of the questions so far."""

    what: str = "resume"
    which: int = 0
    words: str = "plain"


ACTS = (
    "resume", "approve", "edit", "deny", "send", "cancel", "crash", "interrupt", "an_hour_passes",
    "prune", "expire", "delete_run", "delete_conversation", "delete_user", "forget",
)  # fmt: skip


@part
class Story(Part):
    features: tuple[str, ...] = ()
    scenes: tuple[Scene, ...] = ()
    seed: int = 0
    """Chooses among the jobs that are ready."""
    in_turn: bool = False
    """Each question is seen to its end before the next, and only crashes happen to it."""


def some(options, least, most):
    return st.lists(st.sampled_from(options), min_size=least, max_size=most, unique=True)


def tuples(of, least, most):
    return st.lists(of, min_size=least, max_size=most).map(tuple)


def seldom(usual, others, times=3):
    """A story shrinks to the usual one, which is so many times as likely as each other."""
    return st.sampled_from([usual] * times + list(others))


STEPS = st.none() | st.integers(0, 12) | st.integers(0, 60)
ODDS = {"database": 2, "workflow": 7}
ON = st.tuples(*(seldom(False, [True], ODDS.get(each, 3)) for each in FEATURES))


@st.composite
def stories(draw):
    """Each story keeps to a few tools, words, troubles and acts, and so meets those again and
    again. If each could use them all, few would pile up enough of any two to find a fault."""
    features = tuple(compress(FEATURES, draw(ON)))
    if "workflow" in features or "classic" in features:  # a story has one kind of agent
        others = ("handoffs", "classic") if "workflow" in features else ("handoffs",)
        features = tuple(each for each in features if each not in others)
    tools = draw(some(TOOLS, 1, 3))
    tools += draw(some(MEMORY_TOOLS, 1, 2)) if "memory" in features else []
    tools += ["transfer"] if "handoffs" in features else []
    inner = [each for each in tools if each in TOOLS[:10]] or ["pay"]
    kinds, troubles = draw(some(WORDS[1:], 0, 2)), draw(some(TROUBLES[1:], 0, 2))
    in_turn = draw(seldom(False, [True], 4))
    acts = draw(some(("crash", "interrupt") if in_turn else ACTS, 1, 4))

    words = seldom("plain", kinds)
    said = seldom("plain", [each for each in kinds if each in ("filtered", "moderated")], 8)
    calls = st.builds(Call, st.sampled_from(tools), words, st.sampled_from(inner))
    moves = st.builds(Move, tuples(calls, 0, 3), seldom(None, troubles), said)
    plans = st.builds(mul, tuples(moves, 0, 3), st.integers(1, 3))
    asks = st.builds(
        Ask,
        STEPS,
        plans,
        user=seldom("ada", ["bo"], 5),
        conversation=seldom("c", ["d", None], 8),
        words=words,
        file=seldom(None, ["plain", *kinds]),
        history=seldom(None, ["card", "long", "unpaired"], 24),
        again=st.booleans(),
        replaces=seldom(None, draw(seldom((), [(0, 0, 1, 2)], 2)), 4),
        cites=seldom(None, ["read", "unread"], 1),
    )
    acting = st.builds(Act, STEPS, st.sampled_from(acts), seldom(0, [1, 2], 2), words)
    scenes = draw(asks), *draw(tuples(acting | asks, 1, 8))
    return Story(features, scenes, draw(st.integers(0, 255)), in_turn)
