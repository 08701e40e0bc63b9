"""What a run may spend."""

from dataclasses import dataclass

from gofer.core.errors import UsageError


@dataclass(frozen=True)
class Limits:
    """None means no limit. Times are in seconds, and the cost is in US dollars."""

    max_iterations: int | None = None
    max_execution_time: float | None = None
    max_total_tokens: int | None = None
    max_cost: float | None = None
    tool_timeout: float | None = None

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if limit is not None and not (isinstance(limit, int | float) and limit >= 0):
                raise UsageError(f"{name} is {limit!r}. Give a number from 0 up, or None.")
