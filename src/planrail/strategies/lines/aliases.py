"""Other names for tools.

A small model writes the function that it wishes for, `get_fee`, and a grammar that knows only `get_entry_fee` pushes it
to whichever tool is spelled most alike. So each such name that can mean only one tool is accepted for that tool.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from planrail.language.words import FILLER, name_parts, word_set
from planrail.strategies.lines.signatures import RESERVED, Signature

LOOKUP_VERBS = word_set("get find fetch look up lookup check read query retrieve")


@dataclass(frozen=True)
class Callee:
    tool: Signature
    field: str = ""
    """The field of the result that the name stands for, as `get_captain` does for `get_ship(...).captain`."""


def topic(tool: Signature) -> list[str]:
    """The words of a tool's name that say what it is about."""
    return [word for word in name_parts(tool.spec.name) if word not in LOOKUP_VERBS | FILLER]


def callees(tools: Sequence[Signature]) -> dict[str, Callee]:
    """Every name that a line may call. The closer a name is to a tool's own, the stronger that tool's claim to it."""
    subjects = {word for tool in tools if not tool.writes for word in topic(tool)}
    claims: list[Callable[[Signature], Iterable[tuple[str, str]]]] = [
        lambda tool: [("_".join(topic(tool)[n:]), "") for n in range(len(topic(tool)))],
        lambda tool: [
            (name, field) for field in tool.fields for name in (field, field.partition("_")[0]) if name not in subjects
        ],
        lambda tool: [(word, "") for word in topic(tool)],
        lambda tool: [(word, "") for word in _described(tool)],
    ]
    found = {tool.name: Callee(tool) for tool in tools}
    contested = set(RESERVED)
    for claim in claims:
        claimants: dict[str, dict[str, Callee]] = defaultdict(dict)
        for tool in tools:
            for word, field in () if tool.writes else claim(tool):
                claimants[f"get_{word}"].setdefault(tool.name, Callee(tool, field))
        for name, callers in claimants.items():
            if len(callers) > 1:
                contested.add(name)
            elif name not in contested and name.isascii():
                found.setdefault(name, *callers.values())
    verbs = [name_parts(tool.name)[:1] for tool in tools]
    for tool, verb in zip(tools, verbs, strict=True):
        if tool.writes and verb and verbs.count(verb) == 1 and verb[0] not in RESERVED and verb[0].isidentifier():
            found.setdefault(verb[0], Callee(tool))
    return found


def _described(tool: Signature) -> list[str]:
    """The description's words, but for those that name what goes in."""
    inputs = {word for p in tool.parameters for word in name_parts(f"{p.key} {p.description}")}
    return [word for word in name_parts(tool.summary) if len(word) > 3 and word not in inputs | LOOKUP_VERBS | FILLER]
