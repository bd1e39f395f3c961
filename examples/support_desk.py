"""A support desk in FastAPI: signed-in customers, a streamed chat, and refunds that a manager approves.

    pip install fastapi uvicorn
    PLANRAIL_MODEL=qwen:qwen-plus python examples/support_desk.py 8000

The first start creates desk.db and prints a token for each user. Then, with a restart in between if you like:

    curl -N localhost:8000/chat -H "Authorization: Bearer ANA" --json '{"text": "Refund my roses, they wilted"}'
    curl localhost:8000/approvals -H "Authorization: Bearer MEI"
    curl localhost:8000/approvals/RUN/QUESTION -H "Authorization: Bearer MEI" --json '{"approved": true}'

A customer's next message withdraws a refund that still waits, since it may say "never mind". The model is told so,
and asks for it again if it is still wanted.
"""

import hashlib
import json
import secrets
import sqlite3
import sys
from collections.abc import AsyncIterator
from contextlib import closing
from typing import Annotated

import uvicorn
from fastapi import Depends, FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field

from planrail import Agent, Reject, Result, Run, ToolError, idempotency_key, tool
from planrail.errors import RunConflict, RunNotFound
from planrail.events import TextDelta
from planrail.journal import RunView

DECISIONS = ("approve", "plan")


class User(BaseModel):
    name: str
    is_manager: bool


def sql(statement: str, *values: object) -> list[dict]:
    with closing(sqlite3.connect("desk.db")) as connection, connection:
        connection.row_factory = sqlite3.Row
        return [dict(row) for row in connection.execute(statement, values)]


def hashed(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def create_sample() -> None:
    if sql("SELECT name FROM sqlite_master WHERE name = 'users'"):
        return
    sql("CREATE TABLE users (name TEXT PRIMARY KEY, is_manager INTEGER, token TEXT)")
    sql("CREATE TABLE orders (id TEXT PRIMARY KEY, customer TEXT, item TEXT, total REAL)")
    sql("CREATE TABLE refunds (order_id TEXT PRIMARY KEY, customer TEXT, reason TEXT, key TEXT)")
    sql("INSERT INTO orders VALUES ('A-1042', 'ana', '50 roses', 175), ('B-2077', 'bo', '12 lilies', 72)")
    for name, is_manager in [("ana", False), ("bo", False), ("mei", True)]:
        token = secrets.token_urlsafe()
        sql("INSERT INTO users VALUES (?, ?, ?)", name, is_manager, hashed(token))
        print(name, token, flush=True)


# The tools take the customer from `run.context`, which is stored with the run. No model can name another customer,
# and a refund runs as the customer who asked for it, whoever approves it.
@tool(effect="read")
def list_orders(run: Run) -> list[dict]:
    """List the customer's orders, with their totals."""
    refunded = "id IN (SELECT order_id FROM refunds) AS refunded"
    return sql(f"SELECT id, item, total, {refunded} FROM orders WHERE customer = ?", run.context.name)


@tool(effect="write", idempotent=True, strict=["order_id"], free=["reason"])
def refund(run: Run, order_id: str, reason: str) -> dict:
    """Refund one of the customer's orders in full. A manager approves it first."""
    orders = sql("SELECT total FROM orders WHERE id = ? AND customer = ?", order_id, run.context.name)
    if not orders:
        raise ToolError(f"The customer has no order {order_id}.", code="not_found")
    sql("INSERT OR IGNORE INTO refunds VALUES (?, ?, ?, ?)", order_id, run.context.name, reason, idempotency_key())
    if not sql("SELECT 1 FROM refunds WHERE key = ?", idempotency_key()):
        raise ToolError(f"The order {order_id} was refunded before.")
    return {"order": order_id, "refunded": orders[0]["total"]}


def instructions(run: Run) -> str:
    return f"You work at a flower shop's support desk. The customer is {run.context.name}. Be brief."


agent = Agent(tools=[list_orders, refund], instructions=instructions, strategy="react", journal="desk.db.runs")
app = FastAPI(title="Support desk")


def signed_in(bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> User:
    if not (found := sql("SELECT name, is_manager FROM users WHERE token = ?", hashed(bearer.credentials))):
        raise HTTPException(401, "Unknown token.")
    return User(**found[0])


def manager(user: Annotated[User, Depends(signed_in)]) -> User:
    if not user.is_manager:
        raise HTTPException(403, "Only a manager can do this.")
    return user


def outcome(result: Result) -> dict:
    """What a customer sees. They answer a question about a missing fact with their next message."""
    waits = ["A manager will look at this." if each.kind != "value" else each.text for each in result.questions]
    ending = "This request was withdrawn." if result.status == "cancelled" else "Sorry, something went wrong."
    text = "\n".join(dict.fromkeys(waits)) or result.output or ending
    return {"run": result.id, "status": result.status, "text": text, "warnings": [f.message for f in result.findings]}


class Said(BaseModel):
    text: str = Field(pattern=r"\S", max_length=4000)


@app.post("/chat")
async def chat(said: Said, user: Annotated[User, Depends(signed_in)]) -> StreamingResponse:
    """Server-sent events: `text` adds to the reply, `reset` withdraws it, and `done` ends the turn."""

    async def events() -> AsyncIterator[str]:
        async with agent.stream(said.text, session=user.name, context=user) as stream:
            async for event in stream:
                if isinstance(event, TextDelta) and event.channel != "reasoning":
                    yield f"event: {event.channel}\ndata: {json.dumps(event.text)}\n\n"
        yield f"event: done\ndata: {json.dumps(outcome(stream.result))}\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")


@app.get("/chat")
async def recent_turns(user: Annotated[User, Depends(signed_in)]) -> list[dict]:
    views = [await view_of(run.id) for run in reversed(await agent.journal.runs(session=user.name, limit=20))]
    return [{"said": view.started.task, **outcome(view.result)} for view in views if view.result]


@app.get("/approvals", dependencies=[Depends(manager)])
async def approvals() -> list[dict]:
    return [
        {"run": run.id, "customer": run.session, "question": question.id, "text": question.text}
        for run in await agent.journal.runs(status="waiting", limit=100)
        for question in (await view_of(run.id)).questions
        if question.kind in DECISIONS
    ]


class Decision(BaseModel):
    approved: bool
    reason: str = "The manager declined."


@app.post("/approvals/{run_id}/{question_id}")
async def decide(run_id: str, question_id: str, decision: Decision, user: Annotated[User, Depends(manager)]) -> dict:
    view = await view_of(run_id)
    if view.started.session == user.name:
        raise HTTPException(403, "Another manager has to approve your own refund.")
    if not any(each.id == question_id and each.kind in DECISIONS for each in view.questions):
        raise HTTPException(409, "That approval is not open.")
    try:
        return outcome(await agent.resume(run_id, answers={question_id: decision.approved or Reject(decision.reason)}))
    except RunConflict:
        raise HTTPException(409, "Someone else is deciding it.") from None


async def view_of(run_id: str) -> RunView:
    try:
        return RunView.fold(await agent.journal.events(run_id))
    except RunNotFound:
        raise HTTPException(404, "There is no such run.") from None


if __name__ == "__main__":
    create_sample()
    uvicorn.run(app, port=int(sys.argv[1]) if len(sys.argv) > 1 else 8000, access_log=False)
