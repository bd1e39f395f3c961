"""A museum's tools, and a way to run a written program through the whole runtime."""

from datetime import datetime
from typing import Literal

import llguidance
from pydantic import BaseModel

from planrail import Agent, tool
from planrail.guards.evidence.store import Evidence
from planrail.messages import Message, ModelReply
from planrail.strategies.lines import LineNotation
from planrail.strategies.notation import Brief

NOW = datetime(2030, 1, 7, 9, 30)


class Address(BaseModel):
    street: str
    city: str


@tool(effect="read")
def get_entry_fee(visitor: str) -> float:
    """Get what one visitor pays."""
    if visitor == "pensioner":
        raise LookupError("pensioners are listed as senior")
    if visitor not in (fees := {"adult": 14, "child": 5.5, "senior": 9, "儿童": 5.5}):
        raise LookupError(f"unknown; choose from: {', '.join(fees)}")
    return fees[visitor]


@tool(effect="read")
def get_tour(tour_id: str) -> dict:
    """Get a tour's guide, visitor and size."""
    return {"guide": "Ada", "visitor": "child", "size": 20}


@tool(effect="read")
def get_supply(product: str) -> int:
    """Count what the shop has of a product."""
    return 30


@tool(effect="read")
def list_halls(floor: Literal["ground", "upper"] = "ground", open_only: bool = False) -> list[str]:
    """List the halls."""
    return ["adult", "child"]


@tool(effect="read")
def find_email(name: str) -> str:
    """Find a colleague's email address."""
    return {"Ada": "ada@museum.example"}[name]


@tool(effect="write")
def reprint(product: str, copies: int) -> str:
    """Reprint a product."""
    return "printing"


@tool(effect="write")
def send_mail(email: str, body: str) -> str:
    """Send a mail."""
    return "sent"


@tool(effect="write")
def book_hall(hall: str, start: datetime) -> str:
    """Book a hall."""
    return "booked"


@tool(effect="write")
def ship(products: list[str], to: Address) -> str:
    """Ship products."""
    return "shipped"


@tool(effect="read")
def 查询展品(名称: str) -> str:
    """查询展品所在的展厅。"""
    return "三号厅"


TOOLS = [get_entry_fee, get_tour, get_supply, list_halls, find_email, reprint, send_mail, book_hall, ship, 查询展品]
_BYTES = llguidance.LLTokenizer("byte")


def brief(task, tools=TOOLS, mode="auto", **more):
    return Brief(task=task, mode=mode, tools=[each.spec for each in tools], now=NOW, evidence=Evidence(NOW), **more)


def matcher(grammar):
    found = llguidance.LLMatcher(_BYTES, grammar, log_level=0)
    assert not found.is_error(), found.get_error()
    return found


def fits(grammar, program, *, whole=True):
    reader = matcher(grammar)
    return reader.consume_tokens(list(program.encode())) and (reader.is_accepting() or not whole)


def allows(task, program, **more):
    return fits(LineNotation().request(brief(task, **more)).grammar, program)


class Writer:
    """A model that writes the given programs, each of which must fit the grammar that it is asked under."""

    name, takes_grammar, context_tokens = "writer", True, 8192

    def __init__(self, *programs):
        self.programs, self.requests = list(programs), []

    async def complete(self, request, on_delta=None):
        self.requests.append(request)
        program = self.programs.pop(0)
        assert request.grammar is None or fits(request.grammar, program), program
        return ModelReply(Message("assistant", program), truncated=program.endswith("…"))


def run(task, *programs, tools=TOOLS, **options):
    """The result, and the writes that ran."""
    events = []
    writer = Writer(*programs)
    agent = Agent(writer, tools=tools, journal=":memory:", **options)
    result = agent.run_sync(task, ask=lambda q: True if q.kind in ("plan", "approve") else None, on_event=events.append)
    assert not writer.programs, result
    writes = {each.name for each in TOOLS if each.effect == "write"}
    return result, [(e.tool, e.args) for e in events if type(e).__name__ == "ToolStarted" and e.tool in writes]
