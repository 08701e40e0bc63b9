"""What a reply costs, by the price list of the `genai-prices` package.

Importing that list takes longer than importing gofer. So each model's entry is copied to a small
file in the user's cache folder, which later processes read until the package changes.
"""

from __future__ import annotations

import json
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from gofer.core.usage import Usage
from gofer.models.presets import PRESETS

DAY = 86_400

Tiers: TypeAlias = list[tuple[int, float]]
"""Pairs of a count of input tokens, and the price of a million tokens in any longer request."""


class Rates(NamedTuple):
    """A model's prices, which hold from `since`, on each day between two of its seconds in UTC."""

    input: Tiers
    output: Tiers
    cache_read: Tiers
    cache_write: Tiers
    thousand_requests: Tiers
    thousand_searches: Tiers
    since: float = 0
    daily_start: int = 0
    daily_end: int = DAY

    def hold_at(self, timestamp: float) -> bool:
        second, start, end = timestamp % DAY, self.daily_start, self.daily_end
        in_hours = start <= second < end if start <= end else not end <= second < start
        return timestamp >= self.since and in_hours

    def cost(self, usage: Usage) -> float:
        def price(tiers: Tiers) -> float:
            for start, dollars in reversed(tiers):
                if usage.input_tokens > start:
                    return dollars
            return 0.0

        uncached = max(usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens, 0)
        return (
            uncached * price(self.input)
            + usage.cached_tokens * price(self.cache_read or self.input)
            + usage.cache_write_tokens * price(self.cache_write or self.input)
            + usage.output_tokens * price(self.output)
            + 1000 * price(self.thousand_requests)
        ) / 1e6


def priced(usage: Usage, model: str, at: float, base_url: str = "") -> Usage:
    """Fill in the cost of a reply that `PROVIDER:NAME` gave at a Unix time, if its price is known.

    A server that the price list knows by its address counts for more than the provider's name.
    """
    if usage.cost is not None or not (schedule := _schedule(model, base_url)):
        return usage
    return usage._at_cost(_cost(schedule, usage, at))


def search_fee(model: str, base_url: str) -> float:
    """What the provider charges for each web search that it makes for a model."""
    fees = [
        dollars for rates in _schedule(model, base_url) for _, dollars in rates.thousand_searches
    ]
    return fees[-1] / 1000 if fees else 0.0


def _cost(schedule: list[Rates], usage: Usage, at: float) -> float:
    for rates in schedule[:0:-1]:
        if rates.hold_at(at):
            return rates.cost(usage)
    return schedule[0].cost(usage)


@lru_cache(maxsize=1024)
def _schedule(model: str, base_url: str) -> list[Rates]:
    """All the rates of a model. A later one overrides an earlier one while it holds."""
    provider, _, name = model.partition(":")
    if not name:
        return []
    if preset := PRESETS.get(provider):
        provider = preset.price_list or provider
    path = _cache_file(provider, name, base_url)
    with suppress(OSError, ValueError, TypeError):  # there is no copy yet, or it is damaged
        return [Rates(*fields) for fields in json.loads(path.read_bytes())]
    schedule = _look_up(provider, name, base_url)
    with suppress(OSError):  # without a copy, the next process is only slower
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(schedule))
    return schedule


def _cache_file(*key: str) -> Path:
    from platformdirs import user_cache_path

    package = find_spec("genai_prices")
    assert package and package.origin
    version = Path(package.origin).with_name("data.py").stat()
    digest = sha256(ascii((Rates._fields, version.st_size, version.st_mtime, key)).encode())
    return user_cache_path("gofer", appauthor=False) / "prices" / f"{digest.hexdigest()[:32]}.json"


def _look_up(provider_id: str, name: str, base_url: str) -> list[Rates]:
    from genai_prices.data import providers
    from genai_prices.data_snapshot import DataSnapshot

    price_list = DataSnapshot(providers, from_auto_update=False)
    with suppress(LookupError):
        provider_id = price_list.find_provider(None, None, base_url).id
    try:
        _, model = price_list.find_provider_model(name, None, provider_id, None)
    except LookupError:
        return []
    if isinstance(model.prices, list):
        return [_rates(each.prices, each.constraint) for each in model.prices]
    return [_rates(model.prices, None)]


def _rates(prices: Any, constraint: Any) -> Rates:
    names = ["input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok"]
    names += "requests_kcount", "web_searches_kcount"
    rates = Rates._make([*(_tiers(getattr(prices, name, None)) for name in names), 0, 0, DAY])
    if day := getattr(constraint, "start_date", None):
        return rates._replace(since=datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp())
    if constraint:
        start, end = _second(constraint.start_time), _second(constraint.end_time)
        return rates._replace(daily_start=start, daily_end=end)
    return rates


def _tiers(price: Any) -> Tiers:
    if price is None:
        return []
    higher = [(tier.start, float(tier.price)) for tier in getattr(price, "tiers", ())]
    return [(-1, float(getattr(price, "base", price))), *higher]


def _second(time: Any) -> int:
    """The second of the day, in UTC."""
    return int(datetime.combine(datetime(2000, 1, 1), time, time.tzinfo or UTC).timestamp() % DAY)
