"""Every place in a run where a value stands, the likeliest source first.

A guard needs only one place, and records the first. A reader must not be told that it is the only one.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

from planrail import events as ev
from planrail._json import as_text, strings_in
from planrail._text import clip
from planrail.conversation import result_value
from planrail.messages import Message, ToolCall
from planrail.results import Origin, Source

FOUND_AS_WRITTEN = ("user", "instructions", "tool", "untrusted")
"""The origins of a value that stands somewhere, as against one that was worked out or chosen."""

COMPUTED = "planrail:computed"
"""The name under which the runtime records its own arithmetic."""

_MAX_PLACES_IN_A_RESULT = 50
_MAX_LABEL_CHARS = 60
_NUMBER = re.compile(r"[^0-9A-Za-z]*([0-9][0-9,]*)(?:\.([0-9]+))?[^0-9]{0,6}")


@dataclass(frozen=True)
class Evidence:
    """Something that a person or a tool said."""

    origin: Origin
    key: str
    value: Any
    tool: str = ""
    args: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def leaves(self) -> list[tuple[str, str, Any]]:
        """Each name and scalar in the value as text, with its path and the object or list that holds it."""
        leaves: list[tuple[str, str, Any]] = []
        pending: list[tuple[str, Any, Any]] = [("", self.value, None)]
        while pending:
            path, value, record = pending.pop()
            if isinstance(value, dict):
                leaves += [(path, name, value) for name in value]
                pending += reversed([(f"{path}.{name}".lstrip("."), item, value) for name, item in value.items()])
            elif isinstance(value, list):
                pending += reversed([(f"{path}[{at}]", item, value) for at, item in enumerate(value)])
            elif value is not None:
                leaves.append((path, as_text(value), record))
        return leaves


@dataclass(frozen=True)
class Place:
    evidence: Evidence
    path: str
    """Where in a result, such as `items[2].price`."""
    text: str
    span: tuple[int, int] | None
    """Where the value stands in `text`, if it can be pointed at."""
    record: Any = None
    """The object or list that holds it."""

    @property
    def labels(self) -> set[str]:
        """Words by which a sentence might say which place it means."""
        beside = self.record.values() if isinstance(self.record, dict) else ()
        names = [*strings_in(self.evidence.args), *re.split(r"\[\d+\]|\.", self.path), *beside]
        return {name.casefold() for name in names if isinstance(name, str) and 1 < len(name) <= _MAX_LABEL_CHARS}


def evidence_in(events: Iterable[ev.Event], prefix: str = "") -> Iterator[Evidence]:
    """`prefix` is how a later turn's keys name this run."""
    for event in events:
        match event:
            case ev.RunStarted():
                yield Evidence("user", prefix, event.task)
                if event.instructions and not prefix:
                    yield Evidence("instructions", "", event.instructions)
                if event.plan:
                    yield Evidence("user", prefix, event.plan)
                yield from _evidence_in_history(event.history, prefix)
            case ev.Steered():
                yield Evidence("user", prefix + event.key, event.text)
            case ev.QuestionAnswered() if event.reason:
                yield Evidence("user", prefix + event.key, event.reason)
            case ev.QuestionAnswered() if not isinstance(event.answer, bool):
                yield Evidence("user", prefix + event.key, event.answer)
            case ev.ToolFinished() if event.ran:
                said = event.message if event.error else event.value
                yield Evidence("tool", prefix + event.key, said, event.tool, event.args)
            case ev.ValueRecorded() if event.name == COMPUTED:
                yield Evidence("derived", prefix + event.key, event.value)
            case ev.ValueRecorded() if not event.name.startswith("planrail:"):
                yield Evidence("tool", prefix + event.key, event.value, event.name)


def _evidence_in_history(history: Sequence[Message], prefix: str) -> Iterator[Evidence]:
    calls = {call.id: call for message in history for call in message.calls}
    for index, message in enumerate(history):
        if message.role == "tool":
            call = calls.get(message.call_id, ToolCall("tool"))
            yield Evidence("tool", f"{prefix}history#{index}", result_value(message.content), call.name, call.args)
        elif message.role != "assistant":
            yield Evidence("user" if message.role == "user" else "instructions", prefix, message.content)


def places_of(source: Source, evidence: Sequence[Evidence], sentence: str, span: tuple[int, int] | None) -> list[Place]:
    """Where a value stands. It is used at `span` of `sentence`, whose other words tell which place is meant."""
    pattern = _pattern(as_text(source.value))

    def is_recorded(each: Evidence) -> bool:
        if not source.key and source.origin not in FOUND_AS_WRITTEN:
            return False
        return each.key == source.key and (each.origin == "instructions") == (source.origin == "instructions")

    recorded = [each for each in evidence if is_recorded(each)]
    # A derivation rests on the one place that it names.
    is_stated = source.origin in FOUND_AS_WRITTEN
    others = [each for each in evidence if is_stated and each.origin != "derived" and not is_recorded(each)]
    places = _places_in_all(recorded, pattern) or [_recorded_place(each, source) for each in recorded[:1]]
    places += _places_in_all(others, pattern)
    return _ranked(places, sentence.casefold(), span, pattern) if span and len(places) > 1 else places


def likeliest(source: Source, evidence: Sequence[Evidence], answer: str) -> Source:
    """A figure of an answer, credited to its likeliest place, with the keys of the others in `also`."""
    if source.origin not in FOUND_AS_WRITTEN or not any(each.key == source.key for each in evidence):
        return source
    if not (places := places_of(source, evidence, answer, source.span)):
        return source  # It stands in instructions that the run's first event does not hold, such as another agent's.
    first, *others = places
    best = first.evidence
    if best.key != source.key:
        call = f"{best.tool}({', '.join(map(as_text, best.args.values()))}): " if best.tool else ""
        quote = clip(call + as_text(first.text if first.record is None else first.record), 120)
        source = replace(source, origin=best.origin, key=best.key, quote=quote)
    return replace(source, also=tuple(dict.fromkeys(p.evidence.key for p in others if p.evidence.key != best.key)))


def _pattern(value: str) -> re.Pattern[str]:
    """Finds 15587.5 for "$15,587.50", and the reverse. Each starts with a literal, which keeps a long search quick."""
    if not (number := _NUMBER.fullmatch(value)):
        after = "(?![0-9])" if value[-1:].isdigit() else ""
        return re.compile(re.escape(value) + after if value else "(?!)", re.IGNORECASE)
    first, rest = number[1][0], number[1][1:].replace(",", "")
    whole = "".join(f",?{digit}" if (len(rest) - at) % 3 == 0 else digit for at, digit in enumerate(rest))
    decimals = (number[2] or "").rstrip("0")
    fraction = rf"\.{decimals}0*" if decimals else r"(?:\.0+)?"
    return re.compile(rf"{first}(?<![0-9A-Za-z].)(?<![0-9]\..){whole}{fraction}(?!\.?[0-9])")


def _places_in_all(evidence: Iterable[Evidence], pattern: re.Pattern[str]) -> list[Place]:
    return [place for each in evidence for place in islice(_places_in(each, pattern), _MAX_PLACES_IN_A_RESULT)]


def _places_in(evidence: Evidence, pattern: re.Pattern[str]) -> Iterator[Place]:
    for path, text, record in evidence.leaves:
        if found := pattern.search(text):
            yield Place(evidence, path, text, found.span(), record)


def _recorded_place(evidence: Evidence, source: Source) -> Place:
    """The place of the guard's quote, for a value that it read in another form, such as "fifty"."""
    text, quote = as_text(evidence.value), source.quote.strip("…")
    start = text.find(quote) if quote else -1
    return Place(evidence, "", text, (start, start + len(quote)) if start >= 0 else None)


def _mentions(label: str, sentence: str) -> list[tuple[int, int]]:
    """Where a sentence names a label. Its last letter is dropped, so that "lily" is found in "lilies"."""
    stem = label[:-1] if label.isascii() and label.isalpha() and len(label) > 3 else label
    return [found.span() for found in re.finditer(f"(?<![a-z]){re.escape(stem)}", sentence)]


def _ranked(places: list[Place], sentence: str, span: tuple[int, int], pattern: re.Pattern[str]) -> list[Place]:
    """The places, by how near the value the sentence names them. A name before it counts more than one after."""
    labels = [place.labels for place in places]
    counts = Counter(label for each in labels for label in each)
    mentions = [[at for label in each if counts[label] == 1 for at in _mentions(label, sentence)] for each in labels]
    distances = [
        min((max(span[0] - end, 2 * (start - span[1])) for start, end in each), default=math.inf) for each in mentions
    ]
    order = sorted(range(len(places)), key=distances.__getitem__)

    # "12.5 for a rose and 12.5 for a lily": as many uses as named places, so they pair up in order.
    named = sorted((at for at in order if mentions[at]), key=lambda at: min(mentions[at]))
    uses = [found.end() for found in pattern.finditer(sentence)]
    if len(uses) == len(named) and (nth := sum(end <= span[0] for end in uses)) < len(named):
        order.sort(key=lambda at: at != named[nth])
    return [places[at] for at in order]
