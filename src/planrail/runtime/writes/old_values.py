"""What each write of an approval finds in the fields that it sets: the value as read, or what a write left since."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from planrail import _keys
from planrail._json import as_text
from planrail.journal.ledger import reports_failure
from planrail.questions.fields import fields_of, flattened, holder_of, last_name, shortened
from planrail.questions.kinds import ShownCall
from planrail.runtime.writes.record_index import KEPT, Position, Reading, RecordIndex

_UNKNOWN = object()
_PROSE_CHARS = 100

Settings = list[tuple[str, Any]]
"""Arguments by their paths."""


@dataclass(frozen=True)
class Update:
    """The argument that names a record, and those that may set its fields."""

    path: str
    value: Any
    place: Position
    settings: Settings
    outdated: Sequence[str]
    """For an undo: the fields that were out of date already when its write was approved."""
    parents: Mapping[str, str]
    """The arguments that say whose record is meant, as text by their paths."""
    maybe_parents: Mapping[str, str]
    """Likewise, all that could: those that come before the id, and those that have the value of a parent."""


class OldValues:
    """Is given the calls of one approval, in the order of their writes."""

    def __init__(self, index: RecordIndex, limit: int, *, are_all_made: bool) -> None:
        self._index = index
        self._limit = limit
        self._are_all_made = are_all_made
        self._left: dict[tuple[object, ...], tuple[Any, dict[str, str]]] = {}
        """What the calls so far leave in each field, and the possible parents that the last of them named."""
        self._sent: dict[str, dict[str, tuple[str, Settings]]] = {}

    def added_to(self, call: ShownCall, updates: Sequence[Update]) -> ShownCall:
        old = {}
        targets = {target.parameter: target for target in call.targets}
        for update in updates:
            held = fields_of(update.place.record)
            # An undo does not know its records' parents, so their values must tell namesakes apart.
            values = tuple(update.place.fields.values())
            record = (update.place.reading.key, as_text(update.value), tuple(held), values, update.place.within)
            parents = _possible_parents(update)
            outdated = []
            selected = {}
            for path, new, field in _paired(update.settings, held):
                if (record, field) in self._left:
                    left, left_under = self._left[record, field]
                    found = _UNKNOWN if _differ(parents, left_under) else left
                else:
                    found = self._before_the_calls(call, update, held, field)
                self._left[record, field] = (new if self._are_all_made else _UNKNOWN), parents
                now = new if _keys.is_undo_tool(call.tool) else found
                if now != held[field]:
                    outdated.append(field)
                if found is _UNKNOWN or as_text(found) == as_text(new) or _may_be_a_reply(call, path, found):
                    continue
                old[path] = shortened(found, self._limit)
                if last_name(field) != last_name(path):
                    selected[path] = field
            targets[update.path] = replace(targets[update.path], outdated=outdated, selected=selected)
        return replace(call, old=old, targets=list(targets.values()))

    def _before_the_calls(self, call: ShownCall, update: Update, held: dict[str, Any], field: str) -> Any:
        if _keys.is_undo_tool(call.tool):
            return _UNKNOWN if field in update.outdated else held[field]
        since = [each for each in self._index.writes_sent(update.value) if each.order > update.place.reading.order]
        for write in since:
            path, settings = self._sent_by(write).get(as_text(update.value), ("", []))
            sent = write.named | {last_name(name): as_text(value) for name, value in settings}
            if _differ(_by_name(update.parents), sent):
                continue
            for _, written, written_field in _paired(settings, held):
                if written_field == field:
                    is_sure = _surely_stands(write, path, call, update) and not _differ(_possible_parents(update), sent)
                    return written if is_sure else _UNKNOWN
        return held[field] if len(since) < KEPT else _UNKNOWN

    def _sent_by(self, write: Reading) -> dict[str, tuple[str, Settings]]:
        """For each value of a write, its path and the arguments of the object in which it stands."""
        if write.key not in self._sent:
            within: defaultdict[str, Settings] = defaultdict(list)
            for setting in settings_in(dict(write.args)):
                holder = setting[0]
                while holder:
                    holder = holder_of(holder)
                    within[holder].append(setting)
            values = reversed(list(flattened(write.args, lists=True)))
            self._sent[write.key] = {as_text(value): (path, within[holder_of(path)]) for path, value in values}
        return self._sent[write.key]


def _by_name(arguments: Mapping[str, str]) -> dict[str, str]:
    return {last_name(path): text for path, text in arguments.items()}


def _possible_parents(update: Update) -> dict[str, str]:
    return {name: text for name, text in _by_name(update.maybe_parents).items() if name not in update.place.record}


def _differ(parents: Mapping[str, str], others: Mapping[str, str]) -> bool:
    return any(others.get(name, text) != text for name, text in parents.items())


def _surely_stands(write: Reading, path: str, call: ShownCall, update: Update) -> bool:
    """Another tool or parameter may only refer to the record, and an earlier turn's write may have been undone."""
    is_alike = write.tool == call.tool and last_name(path) == last_name(update.path)
    return is_alike and write.order[0] == 0 and not reports_failure(dict(write.args), write.value)


def _may_be_a_reply(call: ShownCall, path: str, found: Any) -> bool:
    """A reply has a body too. Text that the model wrote for a final call is not shown as replacing a long text."""
    if call.can_undo is not False or not isinstance(found, str) or len(found) <= _PROSE_CHARS:
        return False
    return any(source.parameter == path and source.origin == "free" for source in call.sources)


def _paired(settings: Settings, held: dict[str, Any]) -> Iterator[tuple[str, Any, str]]:
    """Each argument with its value and the field that it sets, for `status=new` and for `field="status", value=new`."""
    counts = Counter(map(last_name, held))
    # Of `home.city` and `work.city`, a bare `city` means neither.
    fields = {last_name(path): path for path in held if counts[last_name(path)] == 1} | {path: path for path in held}
    selectors = [at for at, (_, value) in enumerate(settings) if isinstance(value, str) and value in held]
    if len(selectors) == 1 and len(settings) > 1 and last_name(settings[selectors[0]][0]) not in fields:
        at = selectors[0]
        path, new = settings[at + 1 if at + 1 < len(settings) else at - 1]
        yield path, new, settings[at][1]
        settings = [each for each in settings if each[0] != path]
    for path, new in settings:
        names = (path, path.partition(".")[2], last_name(path))
        if name := next((each for each in names if each in fields), None):
            yield path, new, fields[name]


def settings_in(args: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The arguments at any depth. A list of plain values is one value, which replaces another such list."""
    for path, value in flattened(args):
        if isinstance(value, list) and any(isinstance(each, dict) for each in value):
            yield from flattened({path: value}, lists=True)
        elif value is not None:
            yield path, value
