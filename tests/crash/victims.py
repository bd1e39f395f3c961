"""Kills one real process before, and one after, each journal write of a scenario. Prints their runs' ids.

The victims are forked from this warm process, since starting Python for each would take minutes.
"""

import asyncio
import importlib
import itertools
import os
import signal
import sys
import traceback

from planrail.journal import open_journal
from tests.crash.scenarios import TASK, Shop


def run(scenario, journal, run_id):
    shop = Shop(scenario, journal, f"{run_id}.ledger")
    asyncio.run(shop.agent.run(TASK, id=run_id, ask=shop.ask))


def die_at_write(journal, fatal, moment):
    transact, numbers = journal.store.database.transact, itertools.count()

    async def transact_or_die(work, mode):
        is_fatal = mode != "read" and next(numbers) == fatal
        if is_fatal and moment == "before":
            os.kill(os.getpid(), signal.SIGKILL)
        result = await transact(work, mode)
        if is_fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    journal.store.database.transact = transact_or_die


def was_killed(scenario, journal, number, moment, run_id):
    if (pid := os.fork()) == 0:
        try:
            die_at_write(journal, number, moment)
            run(scenario, journal, run_id)
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def main(scenario, place):
    journal = open_journal(place)
    if scenario == "programs":  # The sandbox does not survive a fork, so something else warms this process.
        importlib.import_module("pydantic_monty")
        run("react", open_journal(":memory:"), "warm")
        was_killed(scenario, journal, -1, "", "twin")
    else:
        run(scenario, journal, "twin")
    for number in itertools.count():
        for moment in ("before", "after"):
            if not was_killed(scenario, journal, number, moment, f"{moment}-{number}"):
                return
            print(f"{moment}-{number}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
