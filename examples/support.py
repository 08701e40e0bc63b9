"""A customer-support backend: many users, an approval, a redaction hook, photos and streaming.

    MODEL=deepseek:deepseek-flash uvicorn --app-dir examples support:app

Customers chat through `useChat` or AG-UI, and /conversations fills their sidebar. Staff approve
refunds in the page at /, or with POST /runs/ID/approve.
"""

import os
import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass

from fastapi import Request

from gofer import Agent, Caller, Context, asgi_app, tool


@dataclass
class Shop:
    region: str


# A real application would look a session up here.
ACCOUNTS = {
    "customer-1-key": Caller("customer-1", Shop("eu"), decides=False),
    "customer-2-key": Caller("customer-2", Shop("us"), decides=False),
    "approver-key": Caller("approver", Shop("hq"), staff=True),
}


def identify(request: Request) -> Caller | None:
    return ACCOUNTS.get(request.headers.get("authorization", "").removeprefix("Bearer "))


@tool(needs_approval=True, idempotent=True)
def refund(ctx: Context[Shop], order: int) -> str:
    """Refund an order."""
    with closing(sqlite3.connect("ledger.db")) as ledger, ledger:
        ledger.execute("CREATE TABLE IF NOT EXISTS refunds (key PRIMARY KEY, user, region, ord)")
        # The call's id is the same after a crash, so trying again cannot pay twice.
        row = (ctx.call_id, ctx.user, ctx.data.region, order)
        ledger.execute("INSERT OR IGNORE INTO refunds VALUES (?, ?, ?, ?)", row)
    return f"Order {order} was refunded."


class RedactCards:
    def on_question(self, ctx: Context[Shop], question: str) -> str:
        return re.sub(r"\d(?:[ -]?\d){12,18}", "[card number]", question)


agent = Agent(
    os.environ.get("MODEL", "local"),
    [refund],
    instructions=lambda ctx: f"You help the customers of our {ctx.data.region} shop. Be brief.",
    context_type=Shop,
    hooks=[RedactCards()],
    store="support.db",
)
app = asgi_app(agent, identify=identify, origins=["http://localhost:3000"], retain=90 * 86_400)
