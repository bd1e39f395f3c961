"""Which writes name the same thing, so that undoing one may spoil the other. It compares values, never meanings."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from planrail._json import as_text
from planrail.journal.ledger import Write, canonical
from planrail.questions.fields import fields_of, flattened, last_name
from planrail.runtime.writes.record_index import could_identify, is_code
from planrail.tools import Tool
from planrail.tools.normal_form import normal_uuid

ToolsByOwner = Mapping[tuple[str, str], Tool]
"""An agent's tools and those of the agents nested in it, by owner and name."""

_Name = tuple[str, str]
_Values = dict[_Name, tuple[str, Any]]
"""Each with its path."""


@dataclass(frozen=True)
class LaterWrite:
    """Another run's standing write, which was given a value that says what a write to undo acted on."""

    write: Write
    parameter: str
    value: Any


def later_writes(writes: Sequence[Write], others: Iterable[Write], tools: ToolsByOwner) -> list[LaterWrite]:
    """For each thing that the writes name, the last of the others to name it since."""
    standing = (each for each in others if each.effect == "write" and each.may_stand and not each.says_it_failed)
    last = {name: each for each in sorted(standing, key=_time) for name in _by_name(_arguments(each))}
    found = {
        name: LaterWrite(last[name], path, value)
        for write in writes
        for name, (path, value) in _subjects(write, tools).items()
        if name in last and last[name].time > write.time
    }
    return list(found.values())


def undone_too_early(writes: Sequence[Write], undone: Iterable[Write], tools: ToolsByOwner) -> dict[str, Write]:
    """By the key of a write, an earlier one that is undone already, unless their ids tell them apart."""
    latest_first = sorted(undone, key=_time, reverse=True)  # So that each index keeps the earliest.
    by_subject = {name: each for each in latest_first for name in _subjects(each, tools)}
    by_mention = {name: each for each in latest_first for name in _mentions(each)}
    without_ids = [each for each in latest_first if not _ids(each)]
    found = {}
    for write in writes:
        candidates = [by_subject[name] for name in _mentions(write) if name in by_subject]
        candidates += [by_mention[name] for name in _subjects(write, tools) if name in by_mention]
        candidates += without_ids[-1:] if _ids(write) else latest_first[-1:]
        if earlier := next((each for each in candidates if each.time < write.time), None):
            found[write.key] = earlier
    return found


def _ids(write: Write) -> _Values:
    """The arguments that single out a record of some result, or are codes such as `R-1`."""
    with_records = {source.parameter for source in write.sources if source.record}
    return _by_name((path, value) for path, value in _arguments(write) if path in with_records or is_code(value))


def _subjects(write: Write, tools: ToolsByOwner) -> _Values:
    """Its ids. A thing that was never read may go by a number or a name, which is then taken to come first."""
    ids = _ids(write)
    tool = tools.get((write.owner, write.tool))
    declared = tool.spec.parameters.get("properties", {}) if tool else {}
    first = next((name for name in [*declared, *write.args] if name in write.args), "")
    value = write.args.get(first)
    return ids if ids and not as_text(value).isdigit() else _by_name(flattened({first: value}, lists=True)) | ids


def _mentions(write: Write) -> _Values:
    """Its arguments and the fields of its records, since one thing may be a part of another."""
    fields = (field for source in write.sources for field in fields_of(source.record or {}).items())
    return _by_name([*_arguments(write), *fields])


def _arguments(write: Write) -> Iterator[tuple[str, Any]]:
    return flattened(write.args, lists=True)


def _by_name(values: Iterable[tuple[str, Any]]) -> _Values:
    return {_name(path, value): (path, value) for path, value in values if could_identify(value)}


def _name(path: str, value: Any) -> _Name:
    """A number counts only under the same name, since order 5 has nothing to do with a quantity of 5."""
    text = normal_uuid(as_text(canonical(value)))
    return last_name(path) if text.isdigit() or not isinstance(value, str) else "", text


def _time(write: Write) -> float:
    return write.time
