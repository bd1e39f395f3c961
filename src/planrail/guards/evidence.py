"""What a run may rely on (the user's words, instructions, results and the clock), and what only a model said."""

import json
import re
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from itertools import islice, pairwise
from typing import Any, TypeVar

from planrail import _keys
from planrail._json import as_text, dumps, scalars_in
from planrail._phrases import phrase
from planrail._text import clip, is_chinese
from planrail.conversation import result_value
from planrail.guards.amounts import Amounts, tidy
from planrail.guards.bulk import Bulk
from planrail.guards.parameters import keys_in
from planrail.guards.passages import JOINERS, Cite, Passage, Passages, Trust
from planrail.guards.places import Filling, Places
from planrail.guards.scales import scale_of_field
from planrail.guards.tables import MAX_EXACT, Table, amount_in, delimited_rows, with_cells_apart
from planrail.guards.timeline import Timeline, moments_in
from planrail.language.dates import ISO, NO_CLOCK, TIME_OF_DAY, Moment, clock_statement, dates_in
from planrail.language.numbers import (
    UNITS,
    Figure,
    Unit,
    code_spans,
    conversions,
    figures_in,
    fractions_in,
    implied_lengths,
    list_marks,
    numbers_in,
)
from planrail.language.words import IDENTIFIER, fold, proper_names, terms
from planrail.messages import Message, ToolCall
from planrail.results import YES_OR_NO, Origin, Source

MAX_INDEXED = 30_000
"""Of one text or result, about this many characters are indexed at once. The rest waits until a check needs it."""
_MAX_INDEXED_LATER = 2_000_000
"""Of what waits, this many characters are indexed at a time, which takes seconds. Any more are only searched."""

T = TypeVar("T")

_MAX_REMEMBERED_CHARS = 2000
_MAX_DEPTH = 40
_COST_OF_A_VALUE = 8
# A row is read whole even past the budget, so that its numbers stay with its names.
_MAX_FIELDS_OF_A_ROW = 50
_MAX_SHORT_TEXT = 100
_SURELY_A_DATE = re.compile(
    r"\d[-:/.]\d+[-/.]\d|\d:\d\d|[ap]\.?m\b|月|(?<![a-z])(?!at|till|until|and|through)[a-z]{3}", re.IGNORECASE
)
_YEAR = re.compile(r"[12][0-9]{3}")
_TO = re.compile(r" ?(?:to|and|or|-|~|到|至) ?[$€£¥]?")
_NUMBER = re.compile(r"(?<![\w.:/-])[0-9]+(?:\.[0-9]+)?(?![\w:/-])", re.ASCII)
_FREE_BEFORE = re.compile(r"(?<![0-9a-z])(?<![0-9][.,])")
_FREE_AFTER = re.compile(r"(?:\.0+)?(?![0-9a-z]|[.,][0-9])")
_HOURS_AND_MINUTES = re.compile(
    r"(?<![\w.-])([0-9]{1,3}) ?h(?: ?(?=[0-9]+ ?m))?([0-5]?[0-9])(?: ?m)?(?![\w-])", re.ASCII
)
"""1h 45m and 1h45, where the m is no metre."""
_JOINED = re.compile(r"[0-9a-z][-_:/][0-9a-z]")

_TOKEN = re.compile(r"[a-z0-9]+|[^\W\x00-\x7f]")


def _accepted(proposal: str, reply: str) -> str:
    """What a reply lets stand of the model's words: all after a bare yes, and nothing after a bare no.

    What any other reply means is for the model to read. The user has seen the amounts and times of a question that
    they answered, so those count, but such a reply vouches for no identifier.
    """
    if (answer := YES_OR_NO.get(reply.strip(" \n.!。").removesuffix("的"))) is not None:
        return proposal if answer else ""
    return IDENTIFIER.sub(" ", fold(proposal)) if "?" in fold(proposal) and "?" not in reply else ""


class Evidence:
    """Grows with a run. Each addition is indexed once, so a check costs the same late in the run as early.

    Many runs never look anything up in a result, so results wait unread until a check calls `read_results`.
    """

    def __init__(self, now: datetime | None = None) -> None:
        self.passages = Passages()
        self.amounts = Amounts()
        self.timeline = Timeline(now)
        self.requests: deque[str] = deque(maxlen=8)
        """The user's latest words, folded."""
        self.names: deque[frozenset[str]] = deque(maxlen=64)
        """The capitalised names in them, each as a set of stems."""
        self.sent: dict[str, Cite] = {}
        """The arguments of calls that succeeded. An answer may report them, but they support no other call."""
        self.result_count = 0
        self.has_untrusted = False
        self.has_pictures = False
        """Whether the model has ever seen a picture or a document, whose figures no check can read."""
        self.rests_on_pictures = False
        """Whether an answer is likely to: from the turn of a picture until a later turn gets a result."""
        self.dates = Places()
        self.computed: dict[float, dict[str, Cite]] = {}
        """The numbers that were worked out, each at its latest record by each step. A program has no step."""
        self.filled_in: tuple[str, tuple[Filling, ...]] = ("", ())
        """The latest answer that a plan or a program put together, with the parts that it filled in, in order."""
        self.run_began = 0
        """The arrival of this run's first evidence."""
        self._arrivals = 0
        self._turn_has_pictures = False
        self.chinese = False
        self._proposal = ""
        self._clock_is_stated = False
        self._waiting: deque[Callable[[Evidence], object]] = deque()
        """They are not bound to this object, so that a copy of it reads them for itself."""
        self._is_reading = False
        self._unread: deque[_Unread] = deque()
        """The rest of the long texts and results, the latest first."""

    @property
    def now(self) -> datetime | None:
        return self.timeline.now

    @property
    def request(self) -> str:
        return self.requests[-1] if self.requests else ""

    def start_run(self, now: datetime) -> None:
        """A date that an earlier turn's instructions stated does not hold for this one."""
        self._clock_is_stated = False
        self.run_began = self._arrivals + 1
        self.set_clock(now)

    def set_clock(self, now: datetime) -> None:
        """Read later words against this time, unless the instructions state the date."""
        self.timeline.end_turn()
        if not self._clock_is_stated:
            self.timeline.now = now

    def begin_turn(self) -> None:
        self._turn_has_pictures = False

    def add_pictures(self, *attached: Sequence[object]) -> None:
        if any(attached):
            self.has_pictures = self.rests_on_pictures = self._turn_has_pictures = True

    def add_message(
        self, message: Message, key: str = "", call: ToolCall | None = None, *, untrusted: bool = False
    ) -> None:
        """One message of a conversation that took place elsewhere. `key` and `call` are those of a tool's result."""
        if message.role == "system":
            self.add_instructions(message.content)
        elif message.role == "user":
            self.begin_turn()
            self.add_user(message.content)
        elif message.role == "assistant":
            self.add_assistant(message.content)
        else:
            call = call or ToolCall("tool")
            value = result_value(message.content)
            self.add_result(key, call.name, call.args, value, failed=message.is_error, untrusted=untrusted)
        self.add_pictures(message.images, message.documents)

    def _new_cite(self, origin: Origin, key: str = "", quote: str = "", trust: Trust = Trust.DIRECT) -> Cite:
        self._arrivals += 1
        return Cite(origin, key, quote, trust, arrival=self._arrivals)

    def add_instructions(self, text: str) -> None:
        if not text:
            return
        cite = self._new_cite("instructions")
        text = self._indexable(text, cite)
        if stated := clock_statement(text):
            self._clock_is_stated = True
            self.timeline.correct_clock(stated.when)
            self.timeline.years.add(stated.when.year)
            # It is the clock, which is no source for the date of a write.
            start, end = stated.span
            text = text[:start] + " " * (end - start) + text[end:]
        # Without its zone, since the same instant in two zones would be one key of the cache.
        minute = self.now.replace(second=0, microsecond=0, tzinfo=None) if self.now else None
        reading = _read_instructions(text, minute)
        self.index(reading, cite)
        today = (self.now.date(),) if self.now else None
        moments = [each for each in reading.moments if each.stated != "relative" or each.days != today]
        self.timeline.add(moments, cite)

    def add_skill(self, text: str) -> None:
        """Instructions that were written for any day, so a date in them does not set the clock."""
        cite = self._new_cite("instructions")
        self._add_standing(self._indexable(text, cite), cite, self.now)

    def add_memory(self, key: str, vouched: Mapping[str, str], saved_at: datetime) -> None:
        """`vouched` is as `retelling.retell` gave it."""
        self.has_untrusted |= "untrusted" in vouched
        self._defer(lambda evidence: evidence._read_memory(key, vouched, saved_at))

    def _read_memory(self, key: str, vouched: Mapping[str, str], saved_at: datetime) -> None:
        for origin, text in vouched.items():
            trust = Trust.OUTSIDER if origin == "untrusted" else Trust.DIRECT
            self._add_standing(text, Cite("user" if origin == "user" else "tool", key, "memory: ", trust), saved_at)

    def _add_standing(self, text: str, cite: Cite, written_at: datetime | None) -> None:
        """A text that is no part of the request, whose own numbers stay the ones to calculate with."""
        reading = _read(text, written_at)
        counted = self.amounts.counted.copy()
        self.index(reading, cite)
        self.amounts.counted = counted
        self.timeline.add(reading.moments, cite)

    def add_user(self, text: str, key: str = "") -> None:
        if accepted := _accepted(self._proposal, fold(text[:2000])):
            cite = self._new_cite("user", key, phrase("derived_answered", self.chinese), Trust.RELAYED)
            self._add_words(accepted, cite)
        self._proposal = ""
        self.chinese = is_chinese(text) or (self.chinese and len(text[:200].split()) < 4)
        self.timeline.chinese = self.chinese
        self.names.extend(_remembered(_names_in, text))
        self.requests.append(fold(text[:MAX_INDEXED]))
        self._add_words(text, self._new_cite("user", key))

    def add_assistant(self, text: str) -> None:
        """Hold the model's latest words. They become evidence only once the user has answered them."""
        self._proposal = text or self._proposal

    def add_answer(self, sources: Sequence[Source]) -> None:
        """Keep the figures that an answer worked out or read from a picture, which a later answer may repeat."""
        for source in sources:
            cite = Cite(source.origin, source.key, source.quote)
            is_from_a_picture = source.origin == "assumed" and self.rests_on_pictures
            if is_from_a_picture:
                self.sent[fold(source.value)] = cite
            if (is_from_a_picture or source.origin == "derived") and (amount := amount_in(source.value)) is not None:
                self.sent[as_text(abs(amount))] = cite

    def add_result(
        self, key: str, tool: str, args: dict[str, Any], value: Any, *, failed: bool = False, untrusted: bool = False
    ) -> None:
        """Add a tool's result, or its error message, less whatever only repeats an unsupported argument."""
        self.result_count += 1
        self.has_untrusted |= untrusted
        self.rests_on_pictures = self._turn_has_pictures
        cite = self._new_cite("tool", key, f"{tool}: ", Trust.OUTSIDER if untrusted else Trust.DIRECT)
        self._defer(lambda evidence: evidence._read_result(cite, tool, args, value, failed))

    def add_computed(self, key: str, value: Any) -> None:
        """Add an exact result of the runtime's own computation."""
        cite = self._new_cite("derived", key, "= ", Trust.RELAYED)
        self._defer(lambda evidence: evidence._read_computed(cite, value))

    def _read_computed(self, cite: Cite, value: Any) -> None:
        _Intake(self, cite).take(value, "")
        step = _keys.step_of(cite.key)
        for scalar in scalars_in(value):
            if type(scalar) in (int, float) and abs(scalar) < MAX_EXACT:
                by_step = self.computed.setdefault(tidy(abs(scalar)), {})
                by_step.pop(step, None)  # The latest is last.
                by_step[step] = cite.saying(f"= {as_text(scalar)}", as_text(scalar))

    def read_results(self) -> bool:
        """Index the results that wait, and from now on each as it comes. Says whether there were any."""
        had_any = bool(self._waiting)
        self._is_reading = True
        while self._waiting:
            self._waiting.popleft()(self)
        return had_any

    def read_results_so_far(self) -> None:
        """Index the results that wait. Later ones wait again."""
        self.read_results()
        self._is_reading = False

    def leave_unread(self, whole: str, unread: "_Unread") -> None:
        self.passages.add_bulk(whole, unread.cite)
        self._unread.appendleft(unread)
        while sum(each.size for each in self._unread) - self._unread[-1].size > _MAX_INDEXED_LATER:
            self._unread.pop()

    def read_the_rest(self, *, only_if_whole: bool = False) -> bool:
        """Index the rest of the long texts and results. Says whether there was any.

        With `only_if_whole`, nothing is done if there is too much to index it all.
        """
        if not self._unread or (only_if_whole and sum(each.size for each in self._unread) > _MAX_INDEXED_LATER):
            return False
        # The latest numbers and tables stay the ones to calculate with.
        counted = self.amounts.counted.copy()
        tables = self.amounts.tables.copy()
        room = _MAX_INDEXED_LATER
        for unread in self._unread:
            if room > 0:
                _Intake(self, unread.cite, unread.echoes).take_rest(unread, room)
            room -= unread.size
        self._unread.clear()
        self.amounts.counted = counted
        self.amounts.tables = tables
        return True

    def find_stated(self, value: float) -> Cite | None:
        """Where this exact number stands, with either sign."""
        size = abs(value)
        if size < MAX_EXACT:
            cite = self.amounts.stated.get(size)
            return cite or self.passages.find_in_bulk(str(size).removesuffix(".0"), joiners=".")
        if not size < 10**300:
            return None
        # A float cannot tell two long ids apart, but it can stand for 5e20.
        is_id = isinstance(size, int) and size % MAX_EXACT
        return self.passages.find(str(size)) if is_id else self.amounts.stated.get(float(size))

    def numbers(self) -> list[float]:
        """Every number that the evidence states, without its sign, the latest first."""
        self.read_results()
        return list(reversed(self.amounts.stated))

    def _defer(self, read_it: Callable[["Evidence"], object]) -> None:
        if self._is_reading:
            read_it(self)
        else:
            self._waiting.append(read_it)

    def _read_result(self, cite: Cite, tool: str, args: dict[str, Any], value: Any, failed: bool) -> None:
        keys = (key.value for key in islice(keys_in(args), 200) if " " in key.value or not key.is_field_name)
        given = [fold(as_text(scalar)).strip() for scalar in (*islice(scalars_in(args), 200), *keys)]
        echoes = self._unsupported(given)
        numbers = _Intake(self, cite, echoes).take(value, tool)
        if failed:
            return
        self.sent.update(dict.fromkeys((text for text in given if len(text) < 80), cite.saying(f"sent to {tool}")))
        for text in echoes:
            if 3 < len(text) < 40 and text[0].isdigit():
                self.timeline.reported.add(dates_in(text.upper(), self.now or NO_CLOCK), cite, has_clock=True)
        if 0 < len(numbers) <= 8:
            self.amounts.add_record((text for text in given if len(text) < 60), numbers)

    def _unsupported(self, given: list[str]) -> list[str]:
        """The arguments, and the ids and numbers inside them, that no direct evidence holds. Longest first."""

        def lacks(folded: str) -> bool:
            cite = self.amounts.stated.get(abs(float(folded))) if _NUMBER.fullmatch(folded.removeprefix("-")) else None
            cite = cite or self.passages.find(folded[:200], joiners=JOINERS, bulk=False)
            return cite is None or cite.trust is Trust.OUTSIDER

        unknown = {text for text in given if text and lacks(text)}
        inside = {
            part for text in unknown for pattern in (IDENTIFIER, _NUMBER) for part in pattern.findall(text[:1000])
        }
        return sorted(unknown | set(filter(lacks, inside - unknown)), key=lambda text: (-len(text), text))

    def _indexable(self, text: str, cite: Cite) -> str:
        if len(text) <= MAX_INDEXED:
            return text
        head = _head_of(text, MAX_INDEXED // 2)
        tail = len(_head_of(text, len(text) - MAX_INDEXED // 2))
        tail = max(tail, len(text) - MAX_INDEXED)
        self.leave_unread(text, _Unread(cite, (), len(text), (_Part(text[:tail], "", "", 0, len(head)),)))
        return f"{head}\n{text[tail:]}"

    def _add_words(self, text: str, cite: Cite) -> None:
        reading, has_table, lengths = _remembered(_read_words, self._indexable(text, cite), self.now)
        self.index(reading, cite)
        if has_table:
            self.index_table(reading.text, cite, "the table")
        for value, unit, words in lengths:
            self.timeline.add_length(value, unit, cite.saying(words))
        if reading.moments:
            self.timeline.add_request(reading.text, reading.moments, cite)

    def index(self, reading: "_Reading", cite: Cite) -> None:
        """Index a text's words and numbers."""
        bulk = Bulk(reading.folded) if len(reading.text) > 2 * MAX_INDEXED else None
        passage = Passage(reading.text, reading.folded, cite, bulk)
        amounts = self.amounts
        self.passages.add(passage, reading.terms)
        self.timeline.years.update(map(int, filter(_YEAR.fullmatch, reading.terms)))
        self.index_dates(reading.moments, passage)
        for figure in reading.figures:
            amounts.add_figure(figure, passage.around(*figure.span))
            unit = UNITS.get(figure.unit)
            if unit and unit.kind == "time" and cite.origin != "tool":
                self._add_duration(abs(float(figure.value)) * unit.size, f"{figure.text} {figure.unit}")
        for left, right in pairwise(reading.figures):
            if right.span[0] - left.span[1] <= len(left.unit) + len(" and "):
                self._add_compound(left, right, passage.around(left.span[0], right.span[1]))
            if _TO.fullmatch(reading.folded, left.span[1], right.span[0]):
                amounts.add_range_start(left, right, passage.around(left.span[0], right.span[1]))
        for length in _HOURS_AND_MINUTES.finditer(reading.folded) if reading.figures else ():
            minutes = int(length[1]) * 60 + int(length[2])
            self._add_total(minutes, UNITS["minute"], passage.around(*length.span()))
        for top, bottom, words in fractions_in(reading.folded) if cite.origin != "tool" else ():
            for form in (top / bottom, top / bottom * 100, bottom):
                amounts.add_converted(form, None, cite.saying(words))

    def index_dates(self, moments: Sequence[Moment], passage: Passage) -> None:
        for moment in moments:
            cite = passage.around(*moment.span)
            for point in () if moment.until else (*moment.days, *moment.times):
                self.dates.add(point, cite)

    def index_table(self, text: str, cite: Cite, name: str) -> None:
        if not (rows := delimited_rows(text)):
            return
        self.amounts.tables.append((Table(rows, name), cite))
        cells = ((row, cell) for row in rows for cell in row)
        for row, cell in islice(cells, 4000):
            if (amount := amount_in(cell)) is None:
                continue
            # As prose, "120,340" was read as one number.
            if all(known.arrival != cite.arrival for known in self.amounts.places_near(abs(amount))):
                self.amounts.add(amount, cite.saying(cite.quote + clip(",".join(row[:20]), 120), cell))

    def _add_compound(self, left: Figure, right: Figure, cite: Cite) -> None:
        """Two neighbours that make one amount, as in "5 feet 10 inches"."""
        large = UNITS.get(left.unit)
        small = UNITS.get(right.unit)
        if large and small and large.kind == small.kind and large.size > small.size:
            self._add_total(float(left.value) * large.size / small.size + float(right.value), small, cite)

    def _add_total(self, total: float, own: Unit, cite: Cite) -> None:
        for amount, unit in [(total, own), *conversions(total, own.name)]:
            self.amounts.add_converted(amount, unit, cite)
        if own.kind == "time":
            self._add_duration(total * own.size, cite.quote)

    def _add_duration(self, seconds: float, words: str) -> None:
        if 0 <= seconds < 10**10:
            self.timeline.durations.append((timedelta(seconds=tidy(seconds)), words))


@dataclass(frozen=True)
class _Reading:
    """One text, analysed."""

    text: str
    folded: str
    terms: set[str]
    figures: list[Figure]
    moments: list[Moment]


def _read(text: str, now: datetime | None) -> _Reading:
    folded = fold(text)
    moments = moments_in(text, now)
    figures = [figure for figure in figures_in(with_cells_apart(text)) if not figure.embedded]
    if figures:
        # The 19 of "May 19" is no quantity. "3/4" and "in 3 days" may be either.
        dated = [each for each in moments if each.stated in ("fully", "no year") and _SURELY_A_DATE.search(each.text)]
        skipped = list_marks(text).union(*(range(*each.span) for each in dated if "century" not in each.text.lower()))
        skipped.update(*(range(*span) for span in code_spans(folded)))
        figures = [figure for figure in figures if figure.span[0] not in skipped]
    return _Reading(text, folded, terms(folded), figures, moments)


_read_instructions = lru_cache(maxsize=16)(_read)
"""An agent's instructions are the same in every run."""


def _names_in(text: str, now: datetime | None) -> list[frozenset[str]]:
    return proper_names(text[:3000])


def _read_words(text: str, now: datetime | None) -> tuple[_Reading, bool, list[tuple[float, Unit | None, str]]]:
    """With whether they hold a table, and the lengths of time that they imply."""
    reading = _read(text, now)
    return reading, bool(delimited_rows(text)), list(implied_lengths(reading.folded))


def _remembered(read: Callable[..., T], text: str, now: datetime | None = None) -> T:
    """Each turn of a session reads the user's words of all the earlier turns."""
    if len(text) > _MAX_REMEMBERED_CHARS:
        return read(text, now)
    found: T = _remember(read, text, now, now and now.utcoffset())
    return found


@lru_cache(maxsize=1024)
def _remember(read: Callable[..., Any], text: str, now: datetime | None, offset: timedelta | None) -> Any:
    """`offset` is part of the key, since one moment is equal in all zones and yet may be another day."""
    return read(text, now)


def _head_of(text: str, size: int) -> str:
    """At most so many characters, cut where no number or date is divided."""
    if len(text) <= size:
        return text
    head = text[:size]
    line_end = head.rfind("\n", max(size - 1000, 0))
    return head[:line_end] if line_end > 0 else head.rstrip("0123456789.,")


@dataclass(frozen=True)
class _Part:
    """A text, a list or a record that has been read only up to the character or the item at `start`."""

    value: Any
    name: str
    path: str
    depth: int
    start: int


@dataclass(frozen=True)
class _Unread:
    cite: Cite
    echoes: Sequence[str]
    size: int
    """Of the whole text or result, in characters."""
    parts: tuple[_Part, ...]
    values_read: int = 0


class _Intake:
    """Walks one result, within a budget, and leaves out its `echoes`."""

    def __init__(self, evidence: Evidence, cite: Cite, echoes: Sequence[str] = ()) -> None:
        self._evidence = evidence
        self._cite = cite
        self._echoes = echoes
        self._numbers: list[float] = []
        self._budget = MAX_INDEXED
        self._values_read = 0
        self._left: list[_Part] = []
        self._known_words: set[str] = set()
        """Short texts with nothing more to index. Each row repeats the names of its fields."""

    def take(self, value: Any, name: str) -> list[float]:
        """Index a result and return its numbers."""
        if isinstance(value, str) and value.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):  # Many tools return their JSON as text.
                value = json.loads(value)
        self._read(value, name, "", 0)
        if self._budget < 0:
            whole = value if isinstance(value, str) else dumps(value)
            unread = _Unread(self._cite, self._echoes, len(whole), tuple(self._left), self._values_read)
            self._evidence.leave_unread(self._without_echoes(whole), unread)
        if self._numbers:
            self._evidence.amounts.results.append(self._numbers)
        return self._numbers

    def take_rest(self, unread: _Unread, room: int) -> None:
        self._values_read = unread.values_read
        # A value may cost more than its characters, and what fits is to be read whole.
        self._budget = room if unread.size > room else _COST_OF_A_VALUE * (unread.size + 1)
        for part in unread.parts:
            self._read(part.value, part.name, part.path, part.depth, part.start)

    def _without_echoes(self, text: str) -> str:
        folded = fold(text) if self._echoes else ""
        for echo in self._echoes:
            kept = []
            position = 0
            start = folded.find(echo)
            while start >= 0:
                after = _FREE_AFTER.match(folded, start + len(echo)) if _FREE_BEFORE.match(folded, start) else None
                # The 1 of FEE-1-7014 is no echo of page=1.
                if after and not (len(echo) < 3 and _JOINED.search(folded[max(start - 2, 0) : after.end() + 2])):
                    kept.append(text[position:start])
                    position = after.end()
                start = folded.find(echo, max(position, start + 1))
            if kept:
                text = "*".join([*kept, text[position:]])
                folded = fold(text)
        return text

    def _read(self, value: Any, name: str, path: str, depth: int, start: int = 0) -> None:
        self._budget -= _COST_OF_A_VALUE
        self._values_read += 1
        if depth > _MAX_DEPTH:
            self._budget = -1
        elif isinstance(value, str):
            self._read_text(value, name, path, start)
        elif isinstance(value, int | float) and not isinstance(value, bool):
            self._read_number(value, name, path)
        elif self._budget < 0 and isinstance(value, dict | list | tuple):
            self._left.append(_Part(value, name, path, depth, start))
        elif isinstance(value, dict):
            self._read_record(value, name, path, depth, start)
        elif isinstance(value, list | tuple):
            self._read_list(value, name, path, depth, start)

    def _read_number(self, value: float, name: str, path: str) -> None:
        if not abs(value) < MAX_EXACT:
            self._read_text(str(value) if abs(value) < 10**300 else "", name, path)
        elif not (self._echoes and str(value).removesuffix(".0") in self._echoes):
            cite = self._cite.at(path, self._values_read)
            self._numbers.append(abs(float(value)))
            label = "" if cite.quote.startswith(name) else f"{name} "
            cite = cite.saying(f"{cite.quote}{label}{value}", str(value))
            self._evidence.amounts.add(float(value), cite)
            if (scale := scale_of_field(name)) > 1:
                self._evidence.amounts.add(tidy(float(value * scale)), cite)

    def _read_text(self, whole: str, name: str, path: str, start: int = 0) -> None:
        """What stands before `start` has been read."""
        evidence = self._evidence
        if whole in self._known_words:
            self._budget -= len(whole)
            return
        head = _head_of(whole, max(self._budget + start, _MAX_SHORT_TEXT))
        self._budget -= len(whole) - start
        text = self._without_echoes(head)
        if len(head) < len(whole):
            self._left.append(_Part(whole, name, path, 0, len(text)))
        is_known = len(text) < 40 and evidence.passages.is_known(fold(text), self._cite.trust)
        if is_known and not any(map(str.isdigit, text)):
            self._known_words.add(text)
            return
        cite = self._cite.at(path, self._values_read)
        if text.isascii() and text.replace("_", "").replace("-", "").isalnum() and not text[0].isdigit():
            evidence.passages.add(Passage(text, text.lower(), cite))  # A name or an id holds no figure.
        elif ISO.fullmatch(text) or TIME_OF_DAY.fullmatch(text):
            passage = Passage(text, text.lower(), cite)
            moments = moments_in(text, evidence.now)
            evidence.index_dates(moments, passage)
            if not is_known:
                evidence.passages.add(passage)
                evidence.timeline.add(moments, cite)
                evidence.timeline.years.update([int(text[:4])] if text[:4].isdigit() else [])
        else:
            reading = _read(text, evidence.now)
            if start:
                figures = [each for each in reading.figures if each.span[1] > start]
                moments = [each for each in reading.moments if each.span[1] > start]
                reading = replace(reading, figures=figures, moments=moments)
            evidence.index(reading, cite)
            if not start:
                evidence.index_table(self._without_echoes(whole) if len(head) < len(whole) else text, cite, name)
            evidence.timeline.add(reading.moments, cite)
            self._numbers += [abs(float(figure.value)) for figure in reading.figures]

    def _read_record(self, record: dict[Any, Any], name: str, path: str, depth: int, start: int) -> None:
        amounts = self._evidence.amounts
        labels = [name] if depth else []
        numbers = []
        for index, (field, item) in islice(enumerate(record.items()), start, None):
            if self._budget < 0 and len(record) > _MAX_FIELDS_OF_A_ROW:
                self._left.append(_Part(record, name, path, depth, index))
                break
            known = len(self._numbers)
            self._read_text(field := str(field), "", path)
            del self._numbers[known:]  # Nobody calculates with the digits of a field's name.
            self._read(item, field, f"{path}.{field}" if path else field, depth + 1)
            if amount_in(item) is not None:
                numbers += self._numbers[known:]
                amounts.add_record([field], self._numbers[known:])
            elif isinstance(item, str) and len(item) < 60:
                labels.append(item)
        if numbers:
            amounts.add_record(labels, numbers)
        is_keyed = all(isinstance(item, dict | list) for item in islice(record.values(), 20))
        if len(record) > 1 and (is_keyed or len(numbers) == len(record)):
            amounts.tables.append((Table(list(record.values()), name), self._cite))

    def _read_list(self, items: Sequence[Any], name: str, path: str, depth: int, start: int) -> None:
        amounts = self._evidence.amounts
        for index, item in islice(enumerate(items), start, None):
            if self._budget < 0:
                self._left.append(_Part(items, name, path, depth, index))
                break
            self._read(item, name, f"{path}[{index}]", depth + 1)
        amounts.counts[float(len(items))] = self._cite.derived(f"{len(items)} × {name}")
        if len(items) > 1 and (isinstance(items[0], dict | list) or amount_in(items[0]) is not None):
            amounts.tables.append((Table(items, name), self._cite))


class ModelWords:
    """All that models have written. It is indexed on first need, since most runs never ask."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._indexed = 0
        self._numbers: set[Decimal] = set()
        self._holders: dict[str, list[str]] = {}

    def add(self, text: str) -> None:
        self._texts.append(text)

    def __contains__(self, value: Any) -> bool:
        self._index()
        text = as_text(value).casefold()
        numbers = set(numbers_in(text)) if re.fullmatch(r"[^a-z]{1,40}", text) else set()
        if numbers and numbers <= self._numbers:
            return True
        exact = re.compile(rf"(?<![a-z0-9]){re.escape(text)}(?![a-z0-9])")
        candidates = min((self._holders.get(token, []) for token in _TOKEN.findall(text)), key=len, default=[])
        return any(exact.search(words) for words in reversed(candidates))

    def _index(self) -> None:
        for text in self._texts[self._indexed :]:
            folded = text.casefold()
            self._numbers.update(numbers_in(text))
            for token in set(_TOKEN.findall(folded)):
                self._holders.setdefault(token, []).append(folded)
        self._indexed = len(self._texts)
