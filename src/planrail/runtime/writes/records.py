"""Gives a call's values their records, so that a person sees the thing that a write acts on and not only its id."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from planrail import _keys
from planrail._json import as_text, dumps
from planrail._phrases import Phrases
from planrail._text import clip
from planrail.errors import RunNotFound
from planrail.events import ToolFinished
from planrail.messages import Message
from planrail.questions.fields import abridged, fields_of, flattened, last_name
from planrail.questions.kinds import AboutCalls, ShownCall, Target, calls_in, with_calls
from planrail.questions.rendering import details_of
from planrail.results import Source
from planrail.runtime.context_window import READ_RESULT
from planrail.runtime.session import load_turns
from planrail.runtime.state import State
from planrail.runtime.writes.proposal import Proposal
from planrail.runtime.writes.record_index import Place, Reading, RecordIndex, could_identify, is_read_again

_CHARS_FOR_ALL = 400_000
_LEAST_CHARS = 400
_MOST_CHARS = 4000
"""The records of one question share the first of these, and each gets between the other two."""
_SHORT_NUMBER_DIGITS = 4
_MAX_RIVALS = 2
_MAX_OLD_CHARS = 100


class _Results:
    """The results of a run, of its session and of its `history=`, indexed when an approval first needs them."""

    def __init__(self) -> None:
        self.index = RecordIndex()
        self._has_earlier = False
        self._excerpts: dict[str, tuple[ToolFinished, int]] = {}
        self._count = 0
        self._failed: list[str] = []

    async def catch_up(self, state: State, cited: set[str]) -> None:
        if not self._has_earlier:
            await self._add_earlier(state)
        for key in cited & self._excerpts.keys():
            await self._add_whole(state, key)
        results = state.knowledge.results
        # A resume may make a failed call again, under the same key.
        due = [*self._failed, *islice(results, self._count, None)]
        self._failed = [key for key in due if results[key].error]
        self._count = len(results)
        for key in due:
            self._add(state, results[key], 0)

    async def _add_earlier(self, state: State) -> None:
        turns = await load_turns(state.journal, state.started)
        if self._has_earlier:  # Another branch did it meanwhile.
            return
        self._has_earlier = True
        for number, turn in enumerate(turns, -len(turns)):
            self._add_history(state, turn.started.history, number - 1)
            for event in turn.evidence:
                if isinstance(event, ToolFinished) and event.excerpt:
                    self._excerpts[event.key] = event, number
                elif isinstance(event, ToolFinished):
                    self._add(state, event, number)
        self._add_history(state, state.started.history, -1)

    async def _add_whole(self, state: State, key: str) -> None:
        """An earlier turn's large result is loaded only if a value was traced to it."""
        if key not in self._excerpts:
            return
        excerpt, turn = self._excerpts.pop(key)
        try:
            whole, *_ = await state.journal.events(excerpt.run_id, after=excerpt.seq - 1)
        except RunNotFound:
            return
        assert isinstance(whole, ToolFinished)
        self._add(state, replace(whole, key=key), turn)

    def _add_history(self, state: State, history: Sequence[Message], turn: int) -> None:
        calls = {call.id: call for message in history for call in message.calls}
        for number, message in enumerate(history):
            if message.role == "tool" and not message.is_error and (call := calls.get(message.call_id)):
                key = f"history#{number}"
                finished = ToolFinished(key=key, seq=number, tool=call.name, args=call.args, value=message.content)
                self._add(state, finished, turn)

    def _add(self, state: State, finished: ToolFinished, turn: int) -> None:
        if finished.error or not finished.ran or finished.tool == READ_RESULT:
            return
        tool = state.tools.get(finished.tool)
        reading = Reading(
            finished.key,
            finished.tool,
            finished.args,
            finished.value,
            order=(turn, finished.seq),
            untrusted=finished.untrusted or bool(tool and tool.untrusted),
            is_of_a_write=finished.effect == "write",
        )
        self.index.add(reading)


_results: WeakKeyDictionary[State, _Results] = WeakKeyDictionary()


async def _index_for(state: State, calls: Sequence[ShownCall]) -> RecordIndex:
    results = _results.setdefault(state, _Results())
    await results.catch_up(state, {source.key for call in calls for source in call.sources})
    return results.index


async def made_readable(state: State, subject: AboutCalls) -> tuple[AboutCalls, list[str]]:
    """The subject with its records, cut to a size that the journal can afford, and the lines that show them."""
    calls = calls_in(subject)
    if not calls:
        return subject, []
    index = await _index_for(state, calls)
    matches = [_match(index, call) for call in calls]
    limit = min(max(_CHARS_FOR_ALL // max(sum(map(len, matches)), 1), _LEAST_CHARS), _MOST_CHARS)
    subject = with_calls(subject, [_described(call, found, limit) for call, found in zip(calls, matches, strict=True)])
    return subject, details_of(subject, Phrases(state.chinese))


async def with_records_for_undo(state: State, proposal: Proposal) -> Proposal:
    """Give a call that is being made its records, whole, if its tool has an undo that may restore from them."""
    if not (proposal.key and proposal.tool.undo):
        return proposal
    call = proposal.shown()
    matches = [match for match in _match(await _index_for(state, [call]), call) if match.identifies]
    return replace(proposal, sources=_sources(call, matches, limit=None))


@dataclass(frozen=True)
class _Match:
    """An argument and its record."""

    path: str
    value: Any
    place: Place
    identifies: bool
    """Whether the value singles the record out, as opposed to only standing in it."""
    rivals: Sequence[Place] = ()


def _match(index: RecordIndex, call: ShownCall) -> list[_Match]:
    sources = {source.parameter: source for source in call.sources if source.span is None}
    first_argument = next(iter(call.args), "")
    matches: list[_Match] = []
    targets: dict[str, Place] = {}
    """The first record that was singled out in each object of the arguments."""
    for path, value in flattened(call.args, lists=True):
        if not could_identify(value):
            continue
        source = sources.get(path)
        name = last_name(path)
        places = index.places(value, name) or _stored_place(source)
        target = None if path.endswith("]") else targets.get(_holder(path))
        is_from_a_result = source is not None and source.origin in ("tool", "untrusted")
        if target and _is_copied(target, name, value, places):
            matches += [_Match(path, value, target, identifies=False)] if is_from_a_result else []
            continue
        is_first = _argument(path) == first_argument
        if places and _identifies(places[0], name, value, is_from_a_result=is_from_a_result, is_first=is_first):
            matches.append(_Match(path, value, places[0], identifies=True, rivals=_rivals(places, name, value)))
            targets.setdefault(_holder(path), places[0])
        elif source and is_from_a_result and places:
            cited = next((place for place in places if place.reading.key == source.key), places[0])
            matches.append(_Match(path, value, cited, identifies=False))
    return matches


def _stored_place(source: Source | None) -> list[Place]:
    """An undo has no results of its own, but the call that it reverses kept its records."""
    if source is None or not source.record:
        return []
    reading = Reading(source.key, _keys.tool_of(source.key), {}, None, (0, 0), untrusted=source.origin == "untrusted")
    return [Place(reading, source.record, leads=next(iter(source.record.values())) == source.value)]


def _is_copied(target: Place, name: str, value: Any, places: list[Place]) -> bool:
    """Whether a value was taken from the record that the call acts on, and names no record of its own."""
    text = as_text(value)
    fields = [path for path, held in fields_of(target.record).items() if could_identify(held) and as_text(held) == text]
    has_its_own = bool(places) and places[0].leads and places[0].record is not target.record
    return bool(fields) and (not has_its_own or (name in fields and _is_short_number(value)))


def _identifies(place: Place, name: str, value: Any, *, is_from_a_result: bool, is_first: bool) -> bool:
    """A value from elsewhere may stand in a record by chance, and a short number very likely does."""
    if not place.is_unique:
        return False
    if is_from_a_result:
        return place.leads or is_first or place.echo > 0 or not _is_short_number(value)
    is_named_alike = place.field == name
    if _is_short_number(value):
        return (place.leads or place.echo > 0) and (is_first or is_named_alike)
    return place.leads or (place.echo > 0 and is_first) or (is_first and is_named_alike)


def _is_short_number(value: Any) -> bool:
    text = as_text(value)
    return isinstance(value, float) or (len(text) <= _SHORT_NUMBER_DIGITS and text.isdigit())


def _rivals(places: list[Place], name: str, value: Any) -> list[Place]:
    """Other things with as good a claim to the value, as when a customer and an order both have the number 7."""
    chosen = [places[0]]
    for place in places if as_text(value).isdigit() else ():
        is_as_good = place.leads and not place.reading.is_of_a_write and place.echo >= 0
        is_settled = chosen[0].field == name != place.field or place.reading.untrusted > chosen[0].reading.untrusted
        is_new = not any(_is_same_thing(each, place) for each in chosen)
        if is_as_good and is_new and not is_settled:
            chosen.append(place)
    return chosen[1 : _MAX_RIVALS + 1]


def _is_same_thing(one: Place, other: Place) -> bool:
    """Two tools may give objects of one shape for different things, so then their values must agree too."""
    if one.record is other.record:
        return True
    if one.reading.tool == other.reading.tool:
        return is_read_again(one, other)
    shared = one.record.keys() & other.record.keys() - {one.field}
    return 2 * sum(one.record[field] == other.record[field] for field in shared) >= max(len(shared), 1)


def _described(call: ShownCall, matches: list[_Match], limit: int) -> ShownCall:
    targets = [
        Target(
            match.path,
            match.place.reading.tool,
            untrusted=match.place.reading.untrusted,
            is_from_earlier_turn=match.place.reading.order[0] < 0,
            rivals=[(each.reading.tool, abridged(each.record, _LEAST_CHARS)) for each in match.rivals],
        )
        for match in matches
        if match.identifies
    ]
    return replace(call, sources=_sources(call, matches, limit), targets=targets, old=dict(_old_values(call, matches)))


def _sources(call: ShownCall, matches: list[_Match], limit: int | None) -> list[Source]:
    def record_of(match: _Match) -> dict[str, Any]:
        return match.place.record if limit is None else abridged(match.place.record, limit)

    left = {match.path: match for match in matches}
    sources = []
    for source in call.sources:
        match = None if source.span else left.pop(source.parameter, None)
        sources.append(replace(_recited(source, match), record=record_of(match)) if match else source)
    # With the check of provenance turned off, no value has a source yet.
    for match in left.values():
        sources.append(Source(match.value, "tool", match.path, match.place.reading.key, record=record_of(match)))
    return sources


def _recited(source: Source, match: _Match) -> Source:
    """The guard cites any result that holds a value. The one with its record is the one to name."""
    reading = match.place.reading
    if source.origin != "tool" or source.key == reading.key or reading.untrusted:
        return source
    return replace(source, key=reading.key, quote=f"{reading.tool}: {clip(as_text(match.value), _MAX_OLD_CHARS)}")


def _old_values(call: ShownCall, matches: list[_Match]) -> Iterator[tuple[str, Any]]:
    """What the record holds now, for each argument that gives one of its fields another value."""
    first_argument = next(iter(call.args), "")
    changed: dict[str, _Match] = {}
    for match in matches:
        if match.identifies and (match.place.leads or _argument(match.path) == first_argument):
            changed.setdefault(_holder(match.path), match)
    groups: dict[str, list[tuple[str, Any]]] = {}
    for path, value in _settings(call.args):
        holder = _holder(path)
        while holder and holder not in changed:
            holder = _holder(holder)
        if holder in changed and path != changed[holder].path:
            groups.setdefault(holder, []).append((path, value))
    for holder, arguments in groups.items():
        for path, new, old in _paired(arguments, changed[holder].place.record):
            # A reply has a body too. Long text is left to the record, rather than shown as being replaced.
            if as_text(old) != as_text(new) and len(dumps(old)) <= _MAX_OLD_CHARS:
                yield path, old


def _paired(arguments: list[tuple[str, Any]], record: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Each argument with its new value and the old one, for `status=new` and for `field="status", value=new`."""
    held = fields_of(record)
    fields = {last_name(path): value for path, value in held.items()} | held
    selectors = [at for at, (_, value) in enumerate(arguments) if isinstance(value, str) and value in held]
    if len(selectors) == 1 and len(arguments) > 1 and last_name(arguments[selectors[0]][0]) not in fields:
        at = selectors[0]
        path, new = arguments[at + 1 if at + 1 < len(arguments) else at - 1]
        yield path, new, held[arguments[at][1]]
        arguments = [each for each in arguments if each[0] != path]
    for path, new in arguments:
        names = (path, path.partition(".")[2], last_name(path))
        if name := next((each for each in names if each in fields), None):
            yield path, new, fields[name]


def _settings(args: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The arguments at any depth. A list of plain values is one value, which replaces another such list."""
    for path, value in flattened(args):
        if isinstance(value, list) and any(isinstance(each, dict) for each in value):
            yield from flattened({path: value}, lists=True)
        elif value is not None:
            yield path, value


def _holder(path: str) -> str:
    """The path of the object in which an argument stands."""
    return path.rpartition(".")[0]


def _argument(path: str) -> str:
    return path.partition(".")[0].partition("[")[0]
