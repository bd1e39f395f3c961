"""The agent of `session.sql`. To record that, run this file with 0.2.0 installed."""

import asyncio
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from planrail import Agent, tool
from planrail.testing import ScriptedModel, call


@tool(effect="read")
def look_up(locker: str) -> str:
    """Look up a locker."""
    return "Its combination is wv5530."


@tool(effect="write")
def release(locker: str) -> str:
    """Give a locker up."""
    return "released"


async def two_opinions(run, task):
    """The keys of unordered model calls hold a digest of their prompts, with the earlier turns."""
    opinions = await asyncio.gather(run.model("Is it empty?"), run.model("Is it paid?"))
    return f"{await run.tool('release', {'locker': 'L-208'})}: {' '.join(opinions)}"


def agent(journal, *replies):
    tools = [look_up, release]
    strategies = {"two_opinions": two_opinions}
    return Agent(ScriptedModel(*replies), tools=tools, journal=journal, strategy="react", strategies=strategies)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        clerk = agent(f"{folder}/runs.db", call("look_up", locker="zq9921"), "Noted.", "Hello.", "Yes.", "Yes.")
        clerk.run_sync("My locker is zq9921", id="first", session="s")
        clerk.run_sync("Hello there", id="second", session="s")
        assert clerk.run_sync("Give up L-208", id="third", session="s", strategy="two_opinions").status == "waiting"
        with closing(sqlite3.connect(f"{folder}/runs.db")) as database:
            lines = list(database.iterdump())
        Path(__file__).with_name("session.sql").write_text("\n".join(lines) + "\n", encoding="utf-8")
