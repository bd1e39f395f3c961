"""The agent that the benchmark's workers serve. Its writes go to a ledger, which no fault can take back."""

import os
import time

from planrail import Agent, Model, idempotency_key, tool


def _write_down(*words: str) -> None:
    time.sleep(0.15)  # A fault can fall before the effect or after it.
    with open(os.environ["SHOP_LEDGER"], "a") as ledger:
        ledger.write(" ".join(words) + "\n")
    time.sleep(0.15)


@tool(effect="read")
def look_up(order: str) -> dict[str, object]:
    """Look up an order."""
    return {"order": order, "amount": 600}


@tool(effect="write")
def charge(order: str) -> str:
    """Charge the card of an order."""
    _write_down("charge", order, "-")
    return "charged"


@tool(effect="write", idempotent=True)
def send_receipt(order: str) -> str:
    """Send the receipt of an order."""
    _write_down("receipt", order, idempotency_key())
    return "sent"


def build(url: str, journal: str | None = None) -> Agent:
    model = Model("compatible:scripted", base_url=url)
    return Agent(model, tools=[look_up, charge, send_receipt], strategy="react", journal=journal)
