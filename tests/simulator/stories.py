"""What a story is, and how Hypothesis makes one up. It is plain data, so its repr runs again."""

from dataclasses import dataclass, fields

from hypothesis import strategies as st

FEATURES = (
    # Hooks
    "mask", "limit", "hide", "moderate", "review", "stamp", "trim", "sources",
    # The agent
    "classic", "streamed", "max_total_tokens", "max_cost", "max_iterations", "max_execution_time",
    # Its surroundings. A small context is either declared, or known only from refusals.
    "database", "served", "many_processes", "replayed", "small_context", "declared_context",
)  # fmt: skip
TOOLS = (
    "look", "pay", "wire", "refund", "wipe", "hang", "order", "ask", "book", "deliver", "nap",
    "helper", "script", "quit",
)  # fmt: skip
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
    """The tool that a helper or a script calls in its turn."""


@part
class Move(Part):
    """One reply of the model. With no calls, it is an answer that `on_answer` sends back."""

    calls: tuple[Call, ...] = ()
    trouble: str | None = None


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
    "prune", "delete_run", "delete_conversation", "delete_user",
)  # fmt: skip


@part
class Story(Part):
    features: tuple[str, ...] = ()
    scenes: tuple[Scene, ...] = ()
    seed: int = 0
    """Chooses among the jobs that are ready."""
    in_turn: bool = False
    """Each question is seen to its end before the next, and only crashes happen to it."""


def one_of(*options, times=1):
    """The first is what a story shrinks to, and is `times` as likely as each other."""
    return st.sampled_from([options[0]] * times + list(options[1:]))


def tuples(of, least, most):
    return st.lists(of, min_size=least, max_size=most).map(tuple)


words = one_of(*WORDS, times=8)
steps = st.none() | st.integers(0, 24)
calls = st.builds(Call, one_of(*TOOLS), words, one_of("pay", *TOOLS[:10]))
moves = st.builds(Move, tuples(calls, 0, 3), one_of(*TROUBLES, times=10))
# Real models keep at one thing, and the faults of growth and of limits need them to.
plans = tuples(moves, 0, 4) | st.builds(
    lambda call, calls, moves: (Move((call,) * calls),) * moves,
    calls, st.integers(1, 3), st.integers(1, 6),
)  # fmt: skip
asks = st.builds(
    Ask,
    steps,
    plans,
    one_of("ada", "bo", times=4),
    one_of("c", "d", None, times=5),
    words,
    one_of(None, *WORDS, times=7),
    one_of(None, "card", "long", "unpaired", times=14),
    one_of(False, True, times=2),
    one_of(None, "read", "unread"),
)


def acts(*kinds):
    return st.builds(Act, steps, one_of(*kinds), st.integers(0, 3), words)


@st.composite
def stories(draw):
    features = draw(st.lists(one_of(*FEATURES), unique=True, max_size=9))
    in_turn = draw(one_of(False, True, times=4))
    later = asks | acts("crash", "interrupt") if in_turn else asks | acts(*ACTS) | acts(*ACTS)
    scenes = draw(asks), *draw(st.lists(later, max_size=8))
    return Story(tuple(features), scenes, draw(st.integers(0, 255)), in_turn)
