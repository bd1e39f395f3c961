"""Gives a call's values their records, so that a person sees the thing that a write acts on and not only its id."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

from planrail import _keys
from planrail._json import as_text
from planrail._phrases import Phrases
from planrail._text import clip
from planrail.errors import RunNotFound
from planrail.events import RunStarted, ToolFinished
from planrail.journal import Journal, RunView
from planrail.messages import Message
from planrail.questions.fields import abridged, fields_of, flattened, holder_of, last_name
from planrail.questions.kinds import AboutCalls, PlanApproval, ShownCall, Target, calls_in, with_calls
from planrail.questions.rendering import details_of
from planrail.results import Source
from planrail.runtime.carried import Carried
from planrail.runtime.context_window import READ_RESULT
from planrail.runtime.knowledge import Knowledge
from planrail.runtime.session import Turn
from planrail.runtime.writes.old_values import OldValues, Settings, Update, settings_in
from planrail.runtime.writes.proposal import Proposal
from planrail.runtime.writes.record_choice import Choice, Column, LocatedValue, common_columns
from planrail.runtime.writes.record_index import KEPT, Position, Reading, RecordIndex, could_identify, is_code
from planrail.runtime.writes.record_narrowing import narrowed_together
from planrail.runtime.writes.record_parents import Surroundings
from planrail.runtime.writes.record_parts import fields_of_parts, holds_a_table_of, own_fields, without_tables_of
from planrail.tools import Tool
from planrail.tools.registry import Registry

_CHARS_FOR_ALL = 400_000
_LEAST_CHARS = 400
_MOST_CHARS = 4000
"""The records of one question share the first of these, and each gets between the other two."""
_QUOTE_CHARS = 100
_FIRST_TURN = -1000
"""The current turn is number 0."""


@dataclass
class _Indexed:
    tools: Registry
    index: RecordIndex = field(default_factory=RecordIndex)
    excerpts: dict[str, tuple[ToolFinished, int]] = field(default_factory=dict)
    """The large results of earlier turns, each with its turn."""
    turn: int = _FIRST_TURN

    def add_turn(self, turn: Turn) -> None:
        self.add_history(turn.started.history, self.turn, f"{turn.started.run_id}/")
        self.turn += 1
        for event in turn.evidence:
            if isinstance(event, ToolFinished) and event.excerpt:
                self.excerpts[event.key] = event, self.turn
            elif isinstance(event, ToolFinished):
                self.add(event, self.turn)

    def add_history(self, history: Sequence[Message], turn: int, prefix: str = "") -> None:
        calls = {call.id: call for message in history for call in message.calls}
        for number, message in enumerate(history):
            if message.role == "tool" and not message.is_error and (call := calls.get(message.call_id)):
                key = f"{prefix}history#{number}"
                self.add(ToolFinished(key=key, seq=number, tool=call.name, args=call.args, value=message.content), turn)

    def add(self, finished: ToolFinished, turn: int) -> None:
        tool = self.tools.get(finished.tool)
        if finished.error or not finished.ran or (finished.tool == READ_RESULT and tool is None):
            return
        reading = Reading(
            finished.key,
            finished.tool,
            finished.args,
            finished.value,
            order=(turn, finished.seq),
            untrusted=finished.untrusted or bool(tool and tool.untrusted),
            is_of_a_write=finished.effect == "write",
            required=tool.spec.parameters.get("required", ()) if tool else (),
        )
        self.index.add(reading)
        if reading.is_of_a_write or (tool and tool.effect == "write"):  # A `history=` does not say which calls wrote.
            self.index.add_write(reading)


_earlier = Carried[_Indexed, Turn](_Indexed.add_turn)


@dataclass
class Records:
    """The results of a run, of its session and of its `history=`, indexed when an approval first needs them."""

    journal: Journal
    started: RunStarted
    earlier: Sequence[Turn]
    tools: Registry
    knowledge: Knowledge
    view: RunView
    say: Phrases
    _count: int = 0
    """How many of this run's results have been read."""
    _failed: list[str] = field(default_factory=list)

    async def made_readable(self, subject: AboutCalls) -> tuple[AboutCalls, list[str]]:
        """The subject with its records, cut to a size that the journal can afford, and the lines that show them."""
        calls = calls_in(subject)
        if not calls:
            return subject, []
        if not (self.view.usage.model_calls or self.started.undoes):
            calls = [written_by_code(call) for call in calls]
        index = await self._index_for(calls)
        matches = _match_all(index, calls, self.tools)
        limit = min(max(_CHARS_FOR_ALL // max(sum(map(len, matches)), 1), _LEAST_CHARS), _MOST_CHARS)
        # A plan's steps may be skipped, or run in another order than they are listed.
        old = OldValues(index, limit, are_all_made=not isinstance(subject, PlanApproval))
        direction = -1 if _keys.is_undo_tool(calls[0].tool) else 1  # An undo lists the latest write first.
        shown = [
            old.added_to(_described(call, found, limit), list(_updates(call, found)))
            for call, found in list(zip(calls, matches, strict=True))[::direction]
        ]
        subject = with_calls(subject, shown[::direction])
        return subject, details_of(subject, self.say)

    async def for_undo(self, proposal: Proposal) -> Proposal:
        """Give a call that is being made its records, whole, if its tool has an undo that may restore from them."""
        if not (proposal.key and proposal.tool.undo):
            return proposal
        call = proposal.shown()
        [matches] = _match_all(await self._index_for([call]), [call], self.tools)
        return replace(proposal, sources=_sources(call, [match for match in matches if match.is_sure], limit=None))

    @cached_property
    def _known(self) -> _Indexed:
        known = _earlier.fold(
            self.journal,
            self.started,
            self.earlier,
            begin=lambda: _Indexed(self.tools),
            take=lambda kept: _Indexed(self.tools, kept.index.copy(), dict(kept.excerpts)),
            basis={tool.name for tool in self.tools if tool.untrusted},
        )
        known.add_history(self.started.history, -1)
        return known

    async def _index_for(self, calls: Sequence[ShownCall]) -> RecordIndex:
        cited = {source.key for call in calls for source in call.sources}
        for key in cited & self._known.excerpts.keys():
            await self._add_whole(key)
        results = self.knowledge.results
        # A resume may make a failed call again, under the same key.
        due = [*self._failed, *islice(results, self._count, None)]
        self._failed = [key for key in due if results[key].error]
        self._count = len(results)
        for key in due:
            self._known.add(results[key], 0)
        return self._known.index

    async def _add_whole(self, key: str) -> None:
        """An earlier turn's large result is loaded only if a value was traced to it."""
        if key not in self._known.excerpts:
            return
        excerpt, turn = self._known.excerpts.pop(key)
        try:
            whole, *_ = await self.journal.events(excerpt.run_id, after=excerpt.seq - 1)
        except RunNotFound:
            return
        assert isinstance(whole, ToolFinished)
        self._known.add(replace(whole, key=key), turn)


def written_by_code(call: ShownCall) -> ShownCall:
    """A call of a run in which no model has spoken, so that its free text cannot be a model's."""
    sources = [replace(each, origin="code") if each.origin == "free" else each for each in call.sources]
    return replace(call, sources=sources)


@dataclass(frozen=True)
class _Match:
    """An argument and its record."""

    path: str
    value: Any
    place: Position
    choice: Choice | None = None
    """`None` if the value names no thing, and was only copied from the record."""
    argument: LocatedValue | None = None

    @property
    def is_sure(self) -> bool:
        return self.choice is not None and self.choice.is_sure

    @property
    def candidates(self) -> Sequence[Position]:
        return self.choice.candidates if self.choice else ()

    @property
    def parents(self) -> Mapping[str, str]:
        return self.argument.found.parents if self.argument else {}


def _match_all(index: RecordIndex, calls: Sequence[ShownCall], tools: Registry) -> list[list[_Match]]:
    arguments = [_arguments(index, call, tools) for call in calls]
    by_parameter: defaultdict[tuple[str, str], list[LocatedValue]] = defaultdict(list)
    for call, found in zip(calls, arguments, strict=True):
        for path, argument in found.items():
            by_parameter[call.tool, _parameter(path)].append(argument)
    columns = {parameter: common_columns(found) for parameter, found in by_parameter.items()}
    return [list(_match(call, found, columns)) for call, found in zip(calls, arguments, strict=True)]


def _arguments(index: RecordIndex, call: ShownCall, tools: Registry) -> dict[str, LocatedValue]:
    tool = tools.get(call.tool)
    sources = _whole_sources(call)
    first_argument = next(iter(call.args), "")
    values = {}
    seen = {}
    for path, value, before, after in _with_neighbours(call.args, _declared(tool) if tool else []):
        name = last_name(path)
        places = index.places(value, name, [*before.values(), *after.values()]) or _stored_place(sources.get(path))
        values[path] = value
        seen[path] = Surroundings(name, as_text(value), before, after, index), places
    located = {}
    for path, found in narrowed_together(seen).items():
        around, _ = seen[path]
        source = sources.get(path)
        is_from_a_result = source is not None and (source.origin in ("tool", "untrusted") or bool(source.record))
        is_first = _argument(path) == first_argument
        located[path] = LocatedValue(around.name, values[path], found, around, is_first, is_from_a_result)
    return located


def _declared(tool: Tool) -> list[str]:
    """Its parameters in order, with the optional ones last, since they cannot be needed to say where a thing is."""
    required = tool.spec.parameters.get("required", ())
    return sorted(tool.spec.parameters.get("properties", {}), key=lambda name: name not in required)


def _with_neighbours(
    args: dict[str, Any], declared: Iterable[str]
) -> Iterator[tuple[str, Any, dict[str, str], dict[str, str]]]:
    """Each value that could be an id, with those before it and after it in its object and the objects around that."""
    values = [(path, value) for path, value in flattened(args, lists=True) if could_identify(value)]
    by_holder: defaultdict[str, list[tuple[int, str, str]]] = defaultdict(list)
    # A model gives the arguments in any order.
    ranks = {name: rank for rank, name in enumerate(declared)}
    ordered = sorted(values, key=lambda each: ranks.get(_argument(each[0]), len(ranks)))
    positions = {path: at for at, (path, _) in enumerate(ordered)}
    for at, (path, value) in enumerate(ordered):
        if not path.endswith("]") and len(by_holder[holder_of(path)]) < KEPT:
            by_holder[holder_of(path)].append((at, path, as_text(value)))
    for path, value in values:
        at = positions[path]
        near = []
        holder = path
        while holder:
            holder = holder_of(holder)
            near += by_holder[holder]
        before = {other: text for position, other, text in near if position < at}
        after = {other: text for position, other, text in near if position > at}
        yield path, value, before, after


def _whole_sources(call: ShownCall) -> dict[str, Source]:
    return {source.parameter: source for source in call.sources if source.span is None}


def _match(
    call: ShownCall, arguments: dict[str, LocatedValue], columns: dict[tuple[str, str], set[Column]]
) -> Iterator[_Match]:
    sources = _whole_sources(call)
    targets: dict[str, Position] = {}
    """The first record that was singled out in each object of the arguments."""
    for path, argument in arguments.items():
        target = None if path.endswith("]") else targets.get(holder_of(path))
        if target and _is_copied(target, argument):
            yield from [_Match(path, argument.value, target)] if argument.is_from_a_result else []
            continue
        choice = argument.choose(columns[call.tool, _parameter(path)])
        # That another record has the value which this one is given says nothing.
        is_a_setting = target is not None and argument.name in target.record
        if choice and (choice.place.leads or not is_a_setting):
            yield _Match(path, argument.value, choice.place, choice, argument)
            if choice.is_sure:
                targets.setdefault(holder_of(path), choice.place)
        elif argument.is_from_a_result and argument.places:
            cited = (place for place in argument.places if place.reading.key == sources[path].key)
            place = next(cited, argument.places[0])
            if place.is_unique or not argument.found.is_doubtful:
                yield _Match(path, argument.value, place)


def _stored_place(source: Source | None) -> list[Position]:
    """An undo has no results of its own, but the call that it reverses kept its records."""
    if source is None or not source.record:
        return []
    key = source.record_key or source.key
    # A trusted result would have become the source's own `key`, as `_recited` shows.
    is_untrusted = source.origin == "untrusted" or (source.origin == "tool" and bool(source.record_key))
    reading = Reading(key, _keys.tool_of(key), {}, None, (0, 0), untrusted=is_untrusted)
    return [Position(reading, source.record, leads=True)]


def _is_copied(target: Position, argument: LocatedValue) -> bool:
    """Whether a value was taken from the record that the call acts on, and names no record of its own."""
    text = as_text(argument.value)
    fields = [path for path, held in fields_of(target.record).items() if could_identify(held) and as_text(held) == text]
    has_its_own = any(place.leads and place.record is not target.record for place in argument.places[:1])
    return bool(fields) and (not has_its_own or (argument.name in fields and argument.is_short_number))


def _described(call: ShownCall, matches: list[_Match], limit: int) -> ShownCall:
    targets = [
        Target(
            match.path,
            match.place.reading.tool,
            untrusted=match.place.reading.untrusted,
            is_from_earlier_turn=match.place.reading.order[0] < 0,
            rivals=[(each.reading.tool, abridged(each.record, _LEAST_CHARS)) for each in match.candidates],
            held_as=None if match.is_sure or match.candidates else match.place.field,
        )
        for match in matches
        if match.choice
    ]
    sources = _sources(call, _without_tables_of_others([match for match in matches if not match.candidates]), limit)
    return replace(call, sources=sources, targets=targets)


def _without_tables_of_others(matches: list[_Match]) -> list[_Match]:
    """A department is shown without its list of employees, if the call's own employee is shown too."""
    shown = list({match.place.table: match.place for match in matches if match.choice}.values())[:KEPT]
    slim = []
    for match in matches:
        others = [each.record for each in shown if each.record is not match.place.record]
        record = without_tables_of(match.place.record, others)
        slim.append(replace(match, place=replace(match.place, record=record)))
    return slim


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
    if source.key == reading.key:
        return source
    if source.origin != "tool" or reading.untrusted:
        return replace(source, record_key=reading.key)  # If that result's turn is deleted, its record goes too.
    return replace(source, key=reading.key, quote=f"{reading.tool}: {clip(as_text(match.value), _QUOTE_CHARS)}")


def _updates(call: ShownCall, matches: list[_Match]) -> Iterator[Update]:
    """The records that the call surely acts on."""
    first_argument = next(iter(call.args), "")
    first_value = call.args.get(first_argument)
    has_no_record = not any(match.choice for match in matches if match.path == first_argument)
    is_a_parent = any(first_argument in match.parents for match in matches)
    if has_no_record and not is_a_parent and (is_code(first_value) or as_text(first_value).isdigit()):
        return  # The call may act on a thing that was never read, and only refer to the records that follow.
    changed: dict[str, _Match] = {}
    for match in matches:
        if match.choice and (match.place.leads or match.parents or _argument(match.path) == first_argument):
            first = changed.setdefault(holder_of(match.path), match)
            if _is_a_part_that_is_set(call, match, first):
                changed[holder_of(match.path)] = match
    groups: dict[str, list[tuple[str, Any]]] = {}
    for path, value in settings_in(call.args):
        holder = holder_of(path)
        while holder and holder not in changed:
            holder = holder_of(holder)
        if holder in changed and changed[holder].is_sure and path != changed[holder].path:
            groups.setdefault(holder, []).append((path, value))
    outdated = {target.parameter: target.outdated for target in call.targets}
    for holder, settings in groups.items():
        match = changed[holder]
        assert match.argument
        found = match.argument.found
        # An undo has only the records, and cannot tell which of them lay below this one.
        others = [each.place for each in matches if each.is_sure and each.path in match.argument.around.after]
        children = others if _keys.is_undo_tool(call.tool) else found.children
        yield Update(
            match.path,
            match.value,
            match.place,
            list(_not_for_a_part(settings, match, children)),
            outdated.get(match.path, ()),
            found.sure_parents,
            maybe_parents={**match.argument.around.before, **found.parents},
        )


def _not_for_a_part(settings: Settings, whole: _Match, children: Sequence[Position]) -> Iterator[tuple[str, Any]]:
    """In `update(order, line, status)` the status is not the order's, even if that line was never read."""
    assert whole.argument
    own = own_fields(whole.place.record)
    of_parts = fields_of_parts(whole.place.record, [place.record for place in children])
    around = whole.argument.around
    for_a_part = set()
    may_name_a_part = False
    for path in dict.fromkeys([*around.before, *around.after, *dict(settings)]):
        name = last_name(path)
        if name in of_parts and may_name_a_part:
            for_a_part.add(path)
        may_name_a_part |= name not in own and path not in whole.parents
    return (each for each in settings if each[0] not in for_a_part)


def _is_a_part_that_is_set(call: ShownCall, part: _Match, whole: _Match) -> bool:
    """In `update(order, line, status)` the status is the line's, although the order has one too."""
    # An undo does not know its records' parents, but one of its records may hold the other.
    is_held = _keys.is_undo_tool(call.tool) and holds_a_table_of(whole.place.record, part.place.record)
    if not part.argument or not (whole.path in part.parents or is_held) or part.place.is_embedded:
        return False
    return not part.path.endswith("]") and any(
        last_name(path) in part.place.record for path in part.argument.around.after
    )


def _parameter(path: str) -> str:
    """The same for every item of a list."""
    return f"{_argument(path)}.{last_name(path)}"


def _argument(path: str) -> str:
    return path.partition(".")[0].partition("[")[0]
