"""A small shop. As a program, it serves its agent on the journal and the ledger that it is given."""

import asyncio
import sys
from pathlib import Path

from planrail import Agent, tool
from planrail.ag_ui import serve
from planrail.testing import ScriptedModel, call

ORDER = call("order", item="rose", quantity=5)
ORDERING = 'call: order {"item":"rose","quantity":5}'


class Shop:
    def __init__(self, folder):
        self.journal = Path(folder) / "journal.db"
        self._ledger = Path(folder) / "orders.txt"
        self._ledger.touch()
        self.counted = asyncio.Event()

    @property
    def orders(self):
        return self._ledger.read_text().splitlines()

    def agent(self, *replies, **options):
        @tool(effect="read")
        def price(item: str) -> int:
            """The price of an item."""
            return 12

        @tool(effect="read")
        async def stock(item: str) -> int:
            """How many there are, once they have been counted."""
            await self.counted.wait()
            return 70

        @tool(effect="write")
        def order(item: str, quantity: int) -> str:
            """Order an item."""
            with self._ledger.open("a") as file:
                print(quantity, item, file=file)
            return "ordered"

        options = {"name": "shop", "strategy": "react", "tools": [price, stock, order], **options}
        return Agent(options.pop("model", None) or ScriptedModel(*replies), journal=self.journal, **options)


def orders_once(request):
    return "Done." if request.messages[-1].role == "tool" else ORDER


async def main():
    async with serve(Shop(sys.argv[1]).agent(orders_once), user=lambda request: request.headers["x-user"]) as url:
        print(url, flush=True)
        await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main())
