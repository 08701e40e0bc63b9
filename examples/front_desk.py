"""A front desk that passes each customer to a specialist, who then keeps the conversation.

    MODEL=deepseek:deepseek-flash gofer chat --agent examples/front_desk.py:desk

Ask about invoice 1042, and then say that the washing machine leaks. Without MODEL it uses the
embedded model, which is too small to hand on at that point.
"""

import os

from gofer import Agent, ToolException, tool

MODEL = os.environ.get("MODEL", "local")
INVOICES = {1042: {"item": "washing machine", "dollars": 499, "times_charged": 2}}


@tool(idempotent=True)
def read_invoice(number: int) -> dict[str, object]:
    """Look an invoice up."""
    if number not in INVOICES:
        raise ToolException(f"There is no invoice {number}.")
    return INVOICES[number]


@tool(needs_approval=True)
def refund(number: int, dollars: int) -> str:
    """Pay back a charge on an invoice."""
    return f"${dollars} of invoice {number} was paid back."


def book_visit(appliance: str, day: str) -> str:
    """Book an engineer's visit."""
    return f"An engineer will look at the {appliance} on {day}."


billing = Agent(
    MODEL,
    [read_invoice, refund],
    name="billing",
    description="Invoices, wrong charges and refunds.",
    instructions="You settle questions about money. Read the invoice before you refund anything.",
)
repairs = Agent(
    MODEL,
    [book_visit],
    name="repairs",
    description="Appliances that are broken.",
    instructions="You arrange repairs. Ask which day suits, and then book a visit.",
    handoffs=[billing],  # any specialist can also hand back to the desk
)
desk = Agent(
    MODEL,
    name="desk",
    instructions="Greet the customer, and pass them on as soon as you know what they need.",
    handoffs=[billing, repairs],
    max_total_tokens=100_000,  # for each turn, whoever answers it
    store="desk.db",
)
