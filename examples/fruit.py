"""A tools file for `gofer run --tools calculator,examples/fruit.py`."""

from gofer import ToolException, tool

PRICES = {"apple": 10, "banana": 6}


@tool(idempotent=True)
def fruit_price(fruit: str) -> int:
    """Look up the price of one kg of a fruit."""
    name = fruit.strip().lower().removesuffix("s")
    if name not in PRICES:
        raise ToolException(f"There is no price for {fruit!r}. We sell: {', '.join(PRICES)}.")
    return PRICES[name]
