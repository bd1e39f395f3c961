"""Runs that version 1 of `auto` left waiting, after replies that today's loop would treat otherwise.

`first_auto.sql` was written by 0.2.0, with `python first_auto.py > first_auto.sql`.
"""

import sqlite3
import tempfile
from pathlib import Path

from planrail import Agent, tool
from planrail.testing import ScriptedModel, call

ORDER_LILY = call("order", item="lily")
SPLIT = {"reason": "Two parts.", "subtasks": [{"id": "a", "task": "Quote"}, {"id": "b", "task": "Buy", "after": ["a"]}]}

CASES = {
    "call": ([ORDER_LILY], ["Done."]),
    "program-sent-back": ([call("quote", item="rose"), '```python run\norder("rose")\n```', ORDER_LILY], ["Done."]),
    "call-sent-back": (
        ['```python run\nprint(quote("rose"))\n```', call("order", item="rose"), '```python run\norder("lily")\n```'],
        ["Done."],
    ),
    "split": ([SPLIT, call("quote", item="rose"), "Dear.", ORDER_LILY], ["Ordered.", "Done."]),
    "empty": (["", call("quote", item="rose"), ORDER_LILY], ["Done."]),
}
"""The replies before the wait, and those after it."""


def florist(journal, replies, made):
    @tool(effect="read")
    def quote(item: str) -> str:
        """Get a flower's price."""
        made.append(("quote", item))
        return "dear"

    @tool(effect="write")
    def order(item: str) -> str:
        """Order a flower."""
        made.append(("order", item))
        return "ordered"

    return Agent(ScriptedModel(*replies), tools=[quote, order], journal=journal)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "runs.db"
        for name, (before, _) in CASES.items():
            assert florist(path, before, []).run_sync("Order a rose, or else a lily", id=name).status == "waiting"
        print(*sqlite3.connect(path).iterdump(), sep="\n")
