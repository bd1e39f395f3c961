"""A museum's tools."""

from typing import Literal

from planrail import tool


@tool(effect="read")
def get_entry_fee(visitor: str) -> float:
    """Get what one visitor pays."""
    if visitor == "pensioner":
        raise LookupError("pensioners are listed as senior")
    if visitor not in (fees := {"adult": 14, "child": 5.5, "senior": 9, "儿童": 5.5}):
        raise LookupError(f"unknown; choose from: {', '.join(fees)}")
    return fees[visitor]


@tool(effect="read")
def get_supply(product: str) -> int:
    """Count what the shop has of a product."""
    return 30


@tool(effect="read")
def list_halls(floor: Literal["ground", "upper"] = "ground", open_only: bool = False) -> list[str]:
    """List the halls."""
    return ["adult", "child"]


@tool(effect="write")
def reprint(product: str, copies: int) -> str:
    """Reprint a product."""
    return "printing"
