"""`planrail audit`: the guards, over transcripts from any framework."""

import json
from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from planrail.cli.exits import FAILED, note
from planrail.cli.options import JsonOption

if TYPE_CHECKING:
    from planrail.guards.audit import AuditFinding


def audit(
    file: Annotated[
        str, typer.Argument(help='JSON Lines, each {"messages": ..., "tools": ...} in OpenAI\'s format; - for stdin.')
    ],
    as_json: JsonOption = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with status 1 if anything is found.")] = False,
) -> None:
    """Check transcripts for invented values and repeated calls."""
    from planrail.errors import UsageError
    from planrail.guards.audit import audit_transcript
    from planrail.guards.transcripts import read_transcripts

    kinds: Counter[str] = Counter()
    audited = flagged = unreadable = 0
    for line, transcript in read_transcripts(file):
        if isinstance(transcript, UsageError):
            unreadable += 1
            note(f"Cannot audit line {line}: {transcript}")
            if as_json:
                print(json.dumps({"line": line, "findings": [], "error": f"line {line}: {transcript}"}))
            continue
        findings = audit_transcript(transcript)
        audited, flagged = audited + 1, flagged + bool(findings)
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
        raise typer.Exit(FAILED)


def _print_json(line: int, findings: list["AuditFinding"]) -> None:
    from planrail._json import dumps, jsonable
    from planrail._text import printable

    print(printable(dumps({"line": line, "findings": [jsonable(asdict(finding)) for finding in findings]})))


def _print_report(line: int, findings: list["AuditFinding"]) -> None:
    from planrail._text import printable

    print(f"Line {line}")
    for finding in findings:
        print(f"  messages[{finding.message_index}]  {finding.kind}: {printable(' '.join(finding.message.split()))}")
    print()


commands = [audit]
