"""`planrail memory`."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Option

from planrail.cli.exits import note
from planrail.cli.options import JournalOption, JsonOption, UserOption
from planrail.errors import UsageError

if TYPE_CHECKING:
    from planrail.journal import Memory


def memory(
    delete: Annotated[list[str] | None, Option(metavar="ID", help="Delete this memory for good. Repeatable.")] = None,
    delete_all: Annotated[bool, Option("--delete-all", help="Delete all of one user's memories for good.")] = False,
    as_json: JsonOption = False,
    journal: JournalOption = None,
    user: UserOption = None,
) -> None:
    """List what agents remember of their users, newest first, or delete it."""
    import asyncio

    from planrail._json import to_data
    from planrail.cli.display.memories import memory_table
    from planrail.cli.display.screen import draw, open_console, print_json
    from planrail.cli.loading import build_journal, whose_runs

    store = build_journal(journal)
    found = asyncio.run(store.memories(user=whose_runs(user)))
    if delete or delete_all:
        count = asyncio.run(store.forget(_to_delete(found, delete or [], is_all=delete_all), user=whose_runs(user)))
        note(f"Deleted {count} {'memory' if count == 1 else 'memories'}.")
    elif as_json:
        print_json([to_data(each) for each in found])
    elif found:
        draw(open_console(sys.stdout), memory_table(found))
    else:
        note("There are no memories. An agent saves them when it runs with --memory.")


def _to_delete(found: "list[Memory]", named: list[str], *, is_all: bool) -> list[str]:
    if named and is_all:
        raise UsageError("Give either --delete with an id or --delete-all.")
    if is_all and len({each.user for each in found}) > 1:
        raise UsageError("This journal holds the memories of several users. Say whose to delete with --user.")
    ids = [each.id for each in found]
    if unknown := set(named).difference(ids):
        raise UsageError(f"There is no memory {min(unknown)!r}, so nothing was deleted. `planrail memory` lists them.")
    return named or ids
