"""A session that 0.2.0 stored goes on, and its turns can be deleted."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.compat.lockers import agent


@pytest.fixture
def journal(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as database:
        database.executescript(Path(__file__).with_name("session.sql").read_text(encoding="utf-8"))
    return tmp_path / "old.db"


async def test_a_waiting_turn_finishes_with_no_model_call(journal):
    result = await agent(journal).resume("third", ask=lambda question: True)
    assert result.output == "released: Yes. Yes."


async def test_new_turns_see_the_old_ones_and_repeat_each_other(journal):
    clerk = agent(journal, "Fine.", "Bye.")
    for task in ("What is my combination?", "Thanks"):
        await clerk.run(task, session="s")
    first, second = (request.messages for request in clerk.model.requests)
    assert "wv5530" in str(first) and second[: len(first)] == first


async def test_a_deleted_turn_leaves_the_copy_that_the_next_one_stored(journal):
    stored = agent(journal).journal
    reader = await stored.store.requests("third")
    assert "wv5530" in str(reader.read(reader.calls[0]))
    await stored.delete(["first"])
    stored.close()
    assert not any(secret in journal.read_bytes() for secret in (b"zq9921", b"wv5530"))
