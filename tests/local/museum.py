"""A museum's tools, and a way to try a text against a grammar."""

from datetime import datetime
from typing import Literal

import llguidance
from pydantic import BaseModel

from planrail import tool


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


def matcher(grammar):
    found = llguidance.LLMatcher(_BYTES, grammar, log_level=0)
    assert not found.is_error(), found.get_error()
    return found


def fits(grammar, program, *, whole=True):
    reader = matcher(grammar)
    return reader.consume_tokens(list(program.encode())) and (reader.is_accepting() or not whole)
