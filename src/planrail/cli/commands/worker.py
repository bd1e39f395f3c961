"""`planrail worker`."""

from typing import Annotated

from typer import Option

from planrail.cli.exits import note
from planrail.cli.options import (
    AgentOptions,
    QueueOption,
    TemporalOption,
)


def worker(
    options: AgentOptions,
    temporal: TemporalOption = None,
    queue: QueueOption = None,
    concurrency: Annotated[int, Option(metavar="N", help="How many runs to drive at once.")] = 100,
    drain: Annotated[float, Option(metavar="SECONDS", help="How long runs may go on after SIGTERM.")] = 25,
) -> None:
    """Serve an agent's runs as one worker of a fleet.

    On SIGTERM or Ctrl-C it takes no new runs, lets its own finish, and hands back those that take too long.
    """
    import asyncio
    import logging
    import signal
    from contextlib import suppress

    from planrail.cli.building import build_fleet

    fleet = build_fleet(options, temporal, queue)

    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            note(record.getMessage())

    logging.getLogger("planrail.fleet").setLevel(logging.INFO)
    for name in ("planrail.fleet", "temporalio"):
        logging.getLogger(name).addHandler(Notes())

    async def work() -> None:
        stop = asyncio.Event()

        def begin_draining(number: int) -> None:
            note(f"Draining for up to {drain:g} seconds. The same signal again stops the worker at once.")
            stop.set()
            signal.signal(number, signal.SIG_DFL)

        for number in (signal.SIGTERM, signal.SIGINT):
            with suppress(NotImplementedError):  # On Windows, Ctrl-C cancels this task, which drains too.
                asyncio.get_running_loop().add_signal_handler(number, begin_draining, number)
        await fleet.work(stop=stop, concurrency=concurrency, drain_seconds=drain)

    asyncio.run(work())


commands = [worker]
