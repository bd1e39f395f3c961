"""Books a trip as one atomic run: a seat, a room and the payment, or none of them.

    PLANRAIL_MODEL=qwen:qwen-plus python examples/trip.py 4242    # This card pays.
    PLANRAIL_MODEL=qwen:qwen-plus python examples/trip.py 0002    # This one is declined, so both bookings are released.

Ctrl-C releases them too. So does the first of these after a `kill -9`, while the second takes back a finished trip:

    planrail cancel last --agent examples/trip.py
    planrail undo last --agent examples/trip.py

The bookings are kept in trip.db.
"""

import sqlite3
import sys
from contextlib import closing

from planrail import Agent, CallView, Question, Run, ToolError, tool

PRICES = {"seat": 420, "room": 180}
KINDS = {"reserve_seat": "seat", "reserve_room": "room", "charge_card": "payment"}


def sql(statement: str, *values: object) -> list[tuple]:
    with closing(sqlite3.connect("trip.db")) as connection, connection:
        connection.execute("CREATE TABLE IF NOT EXISTS bookings (id INTEGER PRIMARY KEY, kind TEXT, detail TEXT)")
        return connection.execute(statement, values).fetchall()


def book(kind: str, detail: str) -> int:
    return sql("INSERT INTO bookings (kind, detail) VALUES (?, ?) RETURNING id", kind, detail)[0][0]


def release(call: CallView) -> None:
    """The undo of all three tools. It gets the call, whose `value` is what the tool returned."""
    if call.value is None:  # The process died during the call, and a person has said that it took effect.
        sql("DELETE FROM bookings WHERE id = (SELECT max(id) FROM bookings WHERE kind = ?)", KINDS[call.tool])
    else:
        sql("DELETE FROM bookings WHERE id = ?", call.value["booking"])


@tool(effect="write", approve=False, undo=release)
def reserve_seat(city: str) -> dict:
    """Reserve a seat on the next flight to a city."""
    return {"booking": book("seat", city), "price": PRICES["seat"]}


@tool(effect="write", approve=False, undo=release)
def reserve_room(city: str) -> dict:
    """Reserve a hotel room in a city."""
    return {"booking": book("room", city), "price": PRICES["room"]}


@tool(effect="write", undo=release)
def charge_card(card: str, amount: int) -> dict:
    """Charge a card, by its last four digits."""
    if card == "0002":
        raise ToolError("The card was declined.", code="declined")
    return {"booking": book("payment", f"{amount} from {card}")}


async def book_trip(run: Run, task: str) -> str:
    """A model reads the request, and code makes the bookings. An error that it does not catch ends the run."""
    city = (await run.model(f"Reply with only the city that this trip goes to: {task}")).strip()
    seat = await run.tool("reserve_seat", {"city": city})
    room = await run.tool("reserve_room", {"city": city})
    total = seat["price"] + room["price"]
    await run.tool("charge_card", {"card": run.context["card"], "amount": total})
    return f"Your trip to {city} is booked, for {total}."


agent = Agent(tools=[reserve_seat, reserve_room, charge_card], strategy=book_trip)


def ask(question: Question) -> str:
    return input(f"{question.text} ")


if __name__ == "__main__":
    card = sys.argv[1] if len(sys.argv) > 1 else "4242"
    result = agent.run_sync("Book me a trip to Lisbon.", context={"card": card}, atomic=True, ask=ask)
    print(result.output or result.error)
    print("Bookings:", sql("SELECT kind, detail FROM bookings"))
