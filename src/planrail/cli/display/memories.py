"""Memories in the terminal."""

from collections.abc import Sequence

from rich.table import Table

from planrail._phrases import Phrases
from planrail.cli.display.reports import local_time
from planrail.cli.display.screen import text
from planrail.journal import Memory


def memory_table(memories: Sequence[Memory]) -> Table:
    has_users = any(each.user for each in memories)
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("ID", no_wrap=True)
    table.add_column("SAVED", no_wrap=True)
    if has_users:
        table.add_column("USER", overflow="fold")
    table.add_column("MEMORY", overflow="fold")
    for each in memories:
        words = text(each.text)
        if each.doubt:
            words.append(" " + Phrases.for_task(each.text)(f"memory_{each.doubt}"), "yellow")
        owner = [text(each.user or "")] if has_users else []
        table.add_row(text(each.id, "bold"), local_time(each.created), *owner, words)
    return table
