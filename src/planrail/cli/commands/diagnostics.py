"""The commands that look for problems: `tools`, `doctor` and `audit`."""

import json
import sys
from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from planrail._text import check_encoding, printable
from planrail.cli.exits import FAILED, note
from planrail.cli.options import AgentOptions, JsonOption

if TYPE_CHECKING:
    from planrail.guards.audit import AuditFinding


def tools(
    options: AgentOptions,
    query: Annotated[list[str] | None, Argument(metavar="[QUERY]", help="List only the tools that fit this.")] = None,
    strict: Annotated[bool, Option("--strict", help="Exit with status 1 if any description is weak.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List an agent's tools and point out weak descriptions."""
    import asyncio

    from planrail._json import to_data
    from planrail.cli.display.reports import tool_list
    from planrail.cli.display.screen import draw, open_console, print_json
    from planrail.cli.loading import build_agent
    from planrail.tools.lint import weaknesses
    from planrail.tools.registry import Registry

    agent = build_agent(options)
    found = asyncio.run(agent.list_tools())
    if query:
        found = Registry(found).search(" ".join(query), 20)
    weak = {tool.name: [] if tool.name in agent._equipment.library else weaknesses(tool.spec) for tool in found}
    count = sum(map(bool, weak.values()))
    if as_json:
        print_json([{**to_data(tool.spec), "group": tool.group, "weaknesses": weak[tool.name]} for tool in found])
    else:
        draw(open_console(sys.stdout), *tool_list(found, weak))
        note(f"{len(found)} tool{'' if len(found) == 1 else 's'}, {count or 'none'} with a weak description.")
    raise Exit(FAILED if strict and count else 0)


def doctor(options: AgentOptions, as_json: JsonOption = False) -> None:
    """Check the settings, the key, the endpoint and tool calling.

    It makes three small model calls. With no model named it makes none, so that nothing is downloaded unasked.
    """
    import asyncio
    import sys

    from planrail._json import to_data
    from planrail.cli.display.screen import draw, open_console, print_json, text
    from planrail.cli.display.widgets import marked
    from planrail.cli.doctor import Check, run_checks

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


def audit(
    file: Annotated[
        str, Argument(help='JSON Lines, each {"messages": ..., "tools": ...} in OpenAI\'s format; - for stdin.')
    ],
    as_json: JsonOption = False,
    strict: Annotated[bool, Option("--strict", help="Exit with status 1 if anything is found.")] = False,
    encoding: Annotated[str | None, Option(metavar="NAME", help="For a file that is not UTF-8, such as gbk.")] = None,
) -> None:
    """Check transcripts for invented values and repeated calls."""
    from planrail.errors import UsageError
    from planrail.guards.audit import audit_transcript, read_transcripts

    if encoding:
        check_encoding(encoding, "--encoding")
    kinds: Counter[str] = Counter()
    audited = flagged = unreadable = 0
    for line, transcript in read_transcripts(file, encoding):
        if isinstance(transcript, UsageError):
            unreadable += 1
            note(f"Cannot audit line {line}: {transcript}")
            if as_json:
                print(json.dumps({"line": line, "findings": [], "error": f"line {line}: {transcript}"}))
            continue
        findings = audit_transcript(transcript)
        audited = audited + 1
        flagged = flagged + bool(findings)
        kinds.update(finding.kind for finding in findings)
        if as_json:
            _print_json(line, findings)
        elif findings:
            _print_report(line, findings)
    if not audited and not unreadable:
        raise UsageError(f"{file} holds no transcripts. Write one JSON object on each line.")
    if not as_json:
        counts = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
        summary = f"{flagged} with findings ({counts})" if flagged else "no findings"
        skipped = f" Lines that could not be read: {unreadable}." if unreadable else ""
        print(f"Audited {audited} transcript{'s' * (audited != 1)}: {summary}.{skipped}")
    if unreadable or (strict and flagged):
        raise Exit(FAILED)


def _print_json(line: int, findings: list["AuditFinding"]) -> None:
    from planrail._json import dumps, jsonable

    print(printable(dumps({"line": line, "findings": [jsonable(asdict(finding)) for finding in findings]})))


def _print_report(line: int, findings: list["AuditFinding"]) -> None:

    print(f"Line {line}")
    for finding in findings:
        print(f"  messages[{finding.message_index}]  {finding.kind}: {printable(' '.join(finding.message.split()))}")
    print()
