"""What a run may rely on: the user's words, instructions, results and the clock."""

import re
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import Any

from planrail import _keys
from planrail._json import as_text, scalars_in
from planrail._phrases import phrase
from planrail._text import is_chinese
from planrail.conversation import result_value
from planrail.guards.amounts import tidy
from planrail.guards.index import MAX_INDEXED, Index
from planrail.guards.intake import Intake, Part, Unread, head_of
from planrail.guards.parameters import keys_in
from planrail.guards.passages import JOINERS, Cite, Trust
from planrail.guards.places import Filling
from planrail.guards.readings import names_in, read_instructions, read_text, read_words, remembered
from planrail.guards.tables import MAX_EXACT, amount_in
from planrail.language.dates import NO_CLOCK, clock_statement, dates_in
from planrail.language.words import IDENTIFIER, fold
from planrail.messages import Message, ToolCall
from planrail.results import YES_OR_NO, Origin, Source

_MAX_INDEXED_LATER = 2_000_000
"""Of what waits, this many characters are indexed at a time, which takes seconds. Any more are only searched."""

_NUMBER = re.compile(r"(?<![\w.:/-])[0-9]+(?:\.[0-9]+)?(?![\w:/-])", re.ASCII)


def _accepted(proposal: str, reply: str) -> str:
    """What a reply lets stand of the model's words: all after a bare yes, and nothing after a bare no.

    What any other reply means is for the model to read. The user has seen the amounts and times of a question that
    they answered, so those count, but such a reply vouches for no identifier.
    """
    if (answer := YES_OR_NO.get(reply.strip(" \n.!。").removesuffix("的"))) is not None:
        return proposal if answer else ""
    return IDENTIFIER.sub(" ", fold(proposal)) if "?" in fold(proposal) and "?" not in reply else ""


class Evidence(Index):
    """Grows with a run. Each addition is indexed once, so a check costs the same late in the run as early.

    Many runs never look anything up in a result, so results wait unread until a check calls `read_results`.
    """

    def __init__(self, now: datetime | None = None) -> None:
        super().__init__(now)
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
        self._unread: deque[Unread] = deque()
        """The rest of the long texts and results, the latest first."""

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
        self.timeline.instants.zone = now.tzinfo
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
        reading = read_instructions(text, minute)
        self.add_text(reading, cite)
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
        reading = read_text(text, written_at)
        counted = self.amounts.counted.copy()
        self.add_text(reading, cite)
        self.amounts.counted = counted
        self.timeline.add(reading.moments, cite)

    def add_user(self, text: str, key: str = "") -> None:
        if accepted := _accepted(self._proposal, fold(text[:2000])):
            cite = self._new_cite("user", key, phrase("derived_answered", self.chinese), Trust.RELAYED)
            self._add_words(accepted, cite)
        self._proposal = ""
        self.chinese = is_chinese(text) or (self.chinese and len(text[:200].split()) < 4)
        self.timeline.chinese = self.chinese
        self.names.extend(remembered(names_in, text))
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
        Intake(self, cite).take(value, "", self._leave_unread)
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

    def _leave_unread(self, whole: str, unread: Unread) -> None:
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
                Intake(self, unread.cite, unread.echoes).take_rest(unread, room)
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
        numbers = Intake(self, cite, echoes).take(value, tool, self._leave_unread)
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
        head = head_of(text, MAX_INDEXED // 2)
        tail = len(head_of(text, len(text) - MAX_INDEXED // 2))
        tail = max(tail, len(text) - MAX_INDEXED)
        self._leave_unread(text, Unread(cite, (), len(text), (Part(text[:tail], "", "", 0, len(head)),)))
        return f"{head}\n{text[tail:]}"

    def _add_words(self, text: str, cite: Cite) -> None:
        reading, has_table, lengths = remembered(read_words, self._indexable(text, cite), self.now)
        self.add_text(reading, cite)
        if has_table:
            self.add_table(reading.text, cite, "the table")
        for value, unit, words in lengths:
            self.timeline.add_length(value, unit, cite.saying(words))
        if reading.moments:
            self.timeline.add_request(reading.text, reading.moments, cite)
