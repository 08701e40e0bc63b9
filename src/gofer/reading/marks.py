"""How what a person sees, and plain text cannot show, is written in every format."""

import re

AS_ABOVE = "(as above)"
"""In a cell that is merged with the one over it. To repeat an amount would count it twice."""
PICTURE = "(A picture.)"
SCANNED = "it has no text, so it may be a scan. Run it through OCR first"
TABLE = re.compile(
    r"^(?P<header>(?:(?=.*\|).*\n){1,2}(?=.*\|)[ |:]*-[-|: ]*(?:\n|\Z))(?:(?=.*\|).*\n?)*", re.M
)

_PLAIN = "0123456789+-−=()"
_RAISED = str.maketrans(_PLAIN, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾")
_LOWERED = str.maketrans(_PLAIN, "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎")


def shifted(text: str, up: bool) -> str:
    """Write raised or lowered text so that 10⁶ is not 106."""
    if not text.strip(f"{_PLAIN} \xa0®™"):
        return text.translate(_RAISED if up else _LOWERED)
    return f"{'^' if up else '_'}({text})"


def picture(description: str) -> str:
    return f"(A picture: {' '.join(description.split())})" if description.strip() else PICTURE


def box(ticked: bool) -> str:
    return "☒" if ticked else "☐"
