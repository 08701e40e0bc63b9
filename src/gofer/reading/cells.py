"""Numbers and dates as people write them in a cell, rewritten as SQL and Python read them."""

import re
import unicodedata
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

MISSING = re.compile(
    r"(?i)|[-–—－/?]{1,3}|[$€£¥￥] *-|n/?a|n\.a\.|nan|nat|null|none|nil|\\N|无|空|暂无"
    r"|#(n/a|div/\d!|value!|ref!|name\?|num!|null!)"
)
"""What stands for no value among numbers or dates."""

_CURRENCY = r"[$€£¥₹₩₽₺₫฿₱]|(?:US|HK|NT|R|A|C|S)\$|USD|EUR|GBP|CNY|RMB|JPY|CHF|HKD|kr|zł|Kč"
_UNIT = r"(?i:kg|mg|km|cm|mm|ml|kwh|lbs?|min)|[gmlths元块个件人次台天岁吨克米]|千克|公斤|公里"
_POWERS = {"%": -2, "万": 4, "亿": 8}
_NUMBERS = {
    mark: re.compile(
        rf"""(?P<sign>[-+(]?) \ * (?P<currency>{_CURRENCY})? \ * (?P<late_sign>[-(]?)
        (?=\{mark}?\d) (?P<whole> \d* | [1-9]\d{{0,2}} (?:[{group}\ '’]\d{{3}})+
                                | [1-9]\d? (?:,\d\d)+ ,\d{{3}} )  # the last is India's grouping
        (?:\{mark}(?P<fraction>\d+))?
        (?P<exponent>[eE] (?(fraction)[-+]?|[-+]) \d{{1,3}})?  # 12E3 is more likely a code
        \ * (?P<power>[%万亿])? (?P<unit>{_CURRENCY}|{_UNIT})? (?P<end>[-)]?)""",
        re.VERBOSE | re.ASCII,
    )
    for mark, group in (".,", ",.")
}
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
_NO_GROUPING = str.maketrans("", "", ",. '’")

_REMEMBERED = 100_000  # the hours in eleven years
_MONTHS = """january february march april may june july august september october november
december""".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:size]: n for n, name in enumerate(_MONTHS, 1) for size in (3, 4, 9)}
_DATES = [
    re.compile(form, re.ASCII)
    for form in (
        r"(?P<y>\d{4})([-/.])(?P<m>\d\d?)\2(?P<d>\d\d?)",
        r"(?P<y>\d{4}) ?[年년] ?(?P<m>\d\d?) ?[月월] ?(?P<d>\d\d?) ?[日号일]",
        # No country writes the month first with dots. 1.2.10 is more likely a version.
        r"(?=\d\d\.\d\d\.|.*\d{4})(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?(?P<y>\d{4}|\d\d)",
        r"(?P<first>\d\d?)([-/])(?P<second>\d\d?)\2(?P<y>\d{4}|\d\d)",
        r"(?:\w+day, |\w{3}, )?(?P<d>\d\d?)(?:st|nd|rd|th)?[- /](?P<m>[A-Za-z]+)[.,]?[- /]"
        r"(?P<y>\d{4}|\d\d)",
        r"(?:\w+day, |\w{3}, )?(?P<m>[A-Za-z]+)\.? (?P<d>\d\d?)(?:st|nd|rd|th)?,? (?P<y>\d{4})",
    )
]
# A time is read in two parts, on each side of its first colon, since few of either are different.
_UP_TO_HOUR = re.compile(r"(?P<day>.+?)(?:T|,? +|(?<=日))(?P<half>[上下]午)? ?(?P<hour>[0-9]{1,2})")
_AFTER_HOUR = re.compile(
    r"(?P<minute>\d\d)(?P<second>:\d\d)?(?P<fraction>\.\d+)? ?(?P<half>[AaPp][Mm])? ?"
    r"(?P<zone>Z|UTC|GMT|[-+]\d\d:?(?:\d\d)?)?",
    re.ASCII,
)
_CLOCK = re.compile(r"(-?)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?", re.ASCII)
_DURATION = re.compile(
    r"(-?)(?=\d)(?:(\d+) ?(?:h|hrs?|小时) ?)?"
    r"(?:(\d+) ?(?:m|mins?|分钟?) ?)?(?:(\d+\.?\d*) ?[s秒])?",
    re.ASCII,
)
EITHER_ORDER = re.compile(r"\d\d?([-/])\d\d?\1\d\d")
"""The start of a date such as 01/02/2024, in which the day or the month may be first."""


class Number(NamedTuple):
    text: str
    unit: str


def number(cell: str, decimal_mark: str = ".") -> Number | None:
    """Read `(1,234.50)` as -1234.50, `12%` as 0.12 and `¥3万` as 30000, or give None."""
    if not (found := _NUMBERS[decimal_mark].fullmatch(_narrow(cell))):
        return None
    sign, currency, late_sign, whole, fraction, exponent, power, unit, end = found.groups("")
    if (minus := _SIGNS.get(sign + late_sign + end)) is None:
        return None
    if currency and unit not in ("", "元", currency):  # $1.5m is not one and a half of anything
        return None
    text = f"{minus}{whole.translate(_NO_GROUPING)}{fraction and '.'}{fraction}{exponent}"
    if power:
        text = f"{Decimal(text).scaleb(_POWERS[power]):f}"
    return Number(text, "%" if power == "%" else currency or unit)


def moment(cell: str, day_first: bool = True) -> str | None:
    """Read a date as `2024-01-31`, or with a time as `2024-01-31 09:30:00`, or give None.

    A time that has an offset becomes UTC, so that times compare as text.
    """
    start, colon, end = _narrow(cell).partition(":")
    if not colon:
        return _day(start, day_first)
    if not ((first := _up_to_hour(start, day_first)) and (last := _after_hour(end))):
        return None
    (day, before, hour), (minute, second, fraction, after, zone) = first, last
    if half := before or after:
        hour = f"{int(hour) % 12 + (12 if half.upper() in ('PM', '下午') else 0):02}"
    text = f"{day} {hour}:{minute}{second or ':00'}"
    if zone.startswith(("+", "-")):
        try:
            text = str(datetime.fromisoformat(text + zone).astimezone(UTC).replace(tzinfo=None))
        except (ValueError, OverflowError):
            return None
    return text + fraction


def hours(cell: str) -> float | None:
    """Read `7:30`, `7:30:00` or `7h 30m` as 7.5, or give None."""
    if not (found := _CLOCK.fullmatch(text := _narrow(cell)) or _DURATION.fullmatch(text)):
        return None
    sign, whole, minutes, seconds = found.groups("0")
    return (int(whole) + int(minutes) / 60 + float(seconds) / 3600) * (-1 if sign else 1)


def time_of_day(cell: str) -> str | None:
    """Read `9:30 PM` as `21:30:00`, or give None."""
    text = moment(f"2000-01-01 {cell}")
    is_lap = "." in cell and cell.count(":") == 1  # 1:05.3 has minutes and seconds
    return text[11:] if text and text[11:13] < "24" and not (is_lap or has_zone(cell)) else None


def has_zone(cell: str) -> bool:
    return bool((parts := _after_hour(cell.partition(":")[2])) and parts[-1])


@lru_cache(maxsize=_REMEMBERED)
def _up_to_hour(text: str, day_first: bool) -> tuple[str, str, str] | None:
    if (found := _UP_TO_HOUR.fullmatch(text)) and (day := _day(found["day"], day_first)):
        return day, found["half"], found["hour"].zfill(2)
    return None


@lru_cache(maxsize=_REMEMBERED)
def _after_hour(text: str) -> tuple[str, ...] | None:
    return found.groups("") if (found := _AFTER_HOUR.fullmatch(text)) else None


@lru_cache(maxsize=_REMEMBERED)
def _day(text: str, day_first: bool) -> str | None:
    found = next(filter(None, (form.fullmatch(text) for form in _DATES)), None)
    if not found:
        return None
    parts = found.groupdict()
    if "first" in parts:
        parts["d"], parts["m"] = found.group("first", "second")[:: 1 if day_first else -1]
    year, month = int(parts["y"]), parts["m"]
    if len(parts["y"]) == 2:
        year += 2000 if year < 69 else 1900  # as POSIX reads them
    try:
        number = _MONTH_NUMBERS.get(month.lower()) or int(month)
        return date(year, number, int(parts["d"])).isoformat()
    except ValueError:
        return None


def _narrow(cell: str) -> str:
    """Make full-width digits and signs, odd spaces and the typographic minus plain."""
    return cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")


def is_value(cell: str) -> bool:
    """Whether this is a number, a date or a time, in any spelling, and so no likely heading."""
    if len(cell) >= 50 or not any(map(str.isdigit, cell)):
        return False
    is_number = number(cell, ".") or number(cell, ",") or hours(cell) is not None
    return bool(is_number or moment(cell, True) or moment(cell, False))
