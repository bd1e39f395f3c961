"""`planrail doctor`."""

from typer import Exit

from planrail.cli.exits import FAILED
from planrail.cli.options import AgentOptions, JsonOption


def doctor(options: AgentOptions, as_json: JsonOption = False) -> None:
    """Check the settings, the key, the endpoint and tool calling.

    It makes three small model calls. With no model named it makes none, so that nothing is downloaded unasked.
    """
    import asyncio
    import sys

    from planrail._json import to_data
    from planrail.cli.checks import Check, run_checks
    from planrail.cli.display.lines import marked
    from planrail.cli.display.screen import draw, open_console, print_json, text

    async def check_all() -> list[Check]:
        console = open_console(sys.stdout)
        checks = []
        async for check in run_checks(options):
            checks.append(check)
            if not as_json:
                state = "done" if check.state == "ok" else check.state
                draw(console, marked(state, text(check.name.ljust(13), "bold"), text(check.detail)))
        return checks

    checks = asyncio.run(check_all())
    if as_json:
        print_json([to_data(check) for check in checks])
    raise Exit(FAILED if any(check.state == "failed" for check in checks) else 0)


commands = [doctor]
