"""`planrail tools`."""

import sys
from typing import Annotated

from typer import Argument, Exit, Option

from planrail.cli.exits import FAILED, note
from planrail.cli.options import AgentOptions, JsonOption


def tools(
    options: AgentOptions,
    query: Annotated[list[str] | None, Argument(metavar="[QUERY]", help="List only the tools that fit this.")] = None,
    strict: Annotated[bool, Option("--strict", help="Exit with status 1 if any description is weak.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List an agent's tools and point out weak descriptions."""
    import asyncio

    from planrail._json import to_data
    from planrail.cli.building import build_agent
    from planrail.cli.display.pages import tool_list
    from planrail.cli.display.screen import draw, open_console, print_json
    from planrail.tools.lint import weaknesses
    from planrail.tools.registry import Registry

    found = asyncio.run(build_agent(options).list_tools())
    if query:
        found = Registry(found).search(" ".join(query), 20)
    weak = {tool.name: weaknesses(tool.spec) for tool in found}
    count = sum(map(bool, weak.values()))
    if as_json:
        print_json([{**to_data(tool.spec), "group": tool.group, "weaknesses": weak[tool.name]} for tool in found])
    else:
        draw(open_console(sys.stdout), *tool_list(found, weak))
        note(f"{len(found)} tool{'' if len(found) == 1 else 's'}, {count or 'none'} with a weak description.")
    raise Exit(FAILED if strict and count else 0)


commands = [tools]
