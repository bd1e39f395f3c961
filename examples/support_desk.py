"""One support desk for two flower shops: a triage agent, two specialists, a skill and a memory, served over AG-UI.

    PLANRAIL_MODEL=qwen:qwen-plus python examples/support_desk.py 8000

The first start creates desk.db and prints a token for each customer. Chat as one, with a restart whenever you like:

    npm install @ag-ui/client
    node examples/support_desk_client.cjs http://127.0.0.1:8000/ TOKEN
"""

import hashlib
import secrets
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import uvicorn
from starlette.requests import Request

from planrail import Agent, Run, ToolError, idempotency_key, tool
from planrail.ag_ui import create_app


def sql(statement: str, *values: object) -> list[dict]:
    with closing(sqlite3.connect("desk.db")) as connection, connection:
        connection.row_factory = sqlite3.Row
        return [dict(row) for row in connection.execute(statement, values)]


def hashed(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def create_sample() -> None:
    """A user is `shop/customer`, so the two shops' Anas share no order, thread or memory."""
    sql("CREATE TABLE users (name TEXT PRIMARY KEY, token TEXT)")
    sql("CREATE TABLE orders (id TEXT PRIMARY KEY, user TEXT, item TEXT, total REAL, address TEXT, refund_key TEXT)")
    for user, *order in [("bloom/ana", "A-1042", "50 roses", 175), ("thorn/ana", "B-2077", "12 lilies", 72)]:
        token = secrets.token_urlsafe()
        sql("INSERT INTO users VALUES (?, ?)", user, hashed(token))
        sql("INSERT INTO orders (user, id, item, total) VALUES (?, ?, ?, ?)", user, *order)
        print(user, token, flush=True)


def signed_in(request: Request) -> str | None:
    token = request.headers.get("authorization", "").removeprefix("Bearer ")
    return next((row["name"] for row in sql("SELECT name FROM users WHERE token = ?", hashed(token))), None)


# The tools take the customer from `run.user`, so no model can reach another's orders.
@tool(effect="read")
def list_orders(run: Run) -> list[dict]:
    """List the customer's orders."""
    return sql("SELECT id, item, total, address, refund_key NOTNULL AS refunded FROM orders WHERE user = ?", run.user)


@tool(effect="write", idempotent=True, strict=["order_id"])
def refund(run: Run, order_id: str) -> dict:
    """Refund one of the customer's orders in full."""
    where = "id = ? AND user = ? AND (refund_key ISNULL OR refund_key = ?)"
    key = idempotency_key()
    if not (
        rows := sql(f"UPDATE orders SET refund_key = ? WHERE {where} RETURNING total", key, order_id, run.user, key)
    ):
        raise ToolError(f"The customer has no order {order_id}, or it was refunded before.", code="not_found")
    return {"refunded": rows[0]["total"]}


@tool(effect="write", idempotent=True, strict=["order_id"])
def set_address(run: Run, order_id: str, address: str) -> str:
    """Set where one of the customer's orders is delivered."""
    if not sql("UPDATE orders SET address = ? WHERE id = ? AND user = ? RETURNING id", address, order_id, run.user):
        raise ToolError(f"The customer has no order {order_id}.", code="not_found")
    return "saved"


def instructions(run: Run) -> str:
    shop, customer = run.user.split("/")
    return f"You work at the support desk of the flower shop {shop}. The customer is {customer}. Be brief."


SKILLS = Path(__file__).parent / "data" / "skills"
shared = {"instructions": instructions, "memory": True}
refunds = Agent(
    name="refunds", description="Complaints and refunds.", tools=[list_orders, refund], skills=SKILLS, **shared
)
delivery = Agent(name="delivery", description="Where orders go.", tools=[list_orders, set_address], **shared)
triage = Agent(name="triage", handoffs=[refunds, delivery], journal="desk.db.runs", **shared)
app = create_app(triage, user=signed_in)

if __name__ == "__main__":
    if not Path("desk.db").exists():
        create_sample()
    uvicorn.run(app, port=int(sys.argv[1]) if len(sys.argv) > 1 else 8000, access_log=False)
