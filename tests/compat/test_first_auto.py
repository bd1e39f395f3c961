"""A run that version 1 of `auto` left waiting goes on as it began."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.compat.first_auto import CASES, florist


@pytest.mark.parametrize("name", CASES)
async def test_only_the_write_that_waited_is_made(tmp_path, name):
    with closing(sqlite3.connect(tmp_path / "old.db")) as database:
        database.executescript(Path(__file__).with_name("first_auto.sql").read_text(encoding="utf-8"))
    made = []
    result = await florist(tmp_path / "old.db", CASES[name][1], made).resume(name, ask=lambda question: True)
    assert (result.status, result.output, made) == ("completed", "Done.", [("order", "lily")])
