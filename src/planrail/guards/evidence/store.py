"""What a run may rely on: the user's words, the instructions, tool results and the clock."""

import re
from collections import deque
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from planrail._json import as_text, scalars_in
from planrail._text import clip, is_chinese
from planrail.guards.evidence.facts import MAX_INDEXED, Facts, moments_in, read
from planrail.guards.evidence.intake import Intake, echoes_of, reports_failure
from planrail.guards.evidence.passages import Cite, Passage
from planrail.guards.evidence.replies import confirms
from planrail.guards.evidence.timeline import Timeline
from planrail.language.dates import NO_CLOCK, dates_in
from planrail.language.units import implied_lengths, times_a_year
from planrail.language.words import fold, name_parts, proper_names, stem

_STATED_CLOCK = re.compile(
    r"(?:today|current (?:date|time|day)|\bnow|^date|今天|今日|现在|当前)(?:'s)?"
    r"(?: ?(?:and|date|time|的?日期|的?时间))*"
    r" ?(?:is\b|:|是|为)([^\n]{4,50})",
    re.MULTILINE,
)
_CLOCK_TOOL = re.compile(
    r"(?:(?:get|check|read|tell|fetch|show|look ?up|what is|whats) )?(?:the )?(?:current |local |system |todays )*"
    r"(?:time|date|datetime|today|now|(?:\w+ )?clock)(?: and)?(?: \w*(?:time|date|now))?"
)
_CLOCK_DIGITS = re.compile(r"(?<![+0-9:-])[0-9]+(?:[-/:.T][0-9]+)*")

# An agent's instructions are the same in every run.
_read_instructions = lru_cache(maxsize=16)(read)


@lru_cache(maxsize=1024)
def is_clock(tool: str) -> bool:
    """Whether a tool's name says that it tells the time."""
    return bool(_CLOCK_TOOL.fullmatch(" ".join(name_parts(tool.rpartition("__")[2]))))


class Evidence(Facts):
    """Grows with a run. Each addition is indexed once, so a check costs the same late in the run as early.

    Many runs never look anything up in a result, so results wait unread until a check calls `read_results`.
    """

    def __init__(self, now: datetime | None = None) -> None:
        super().__init__(now)
        self.turn = Timeline()
        """The days and times of the current turn's words, which are read again if a tool gives another clock."""
        self.requests: deque[str] = deque(maxlen=8)
        """The user's latest words, folded."""
        self.names: deque[frozenset[str]] = deque(maxlen=64)
        """The capitalised names in them, each as a set of stems."""
        self.sent: dict[str, Cite] = {}
        """The arguments of calls that succeeded. An answer may report them, but they support no other call."""
        self.reported = Timeline()
        """The days and times among those, and a clock tool's readings."""
        self.result_count = 0
        self.succeeded: set[str] = set()
        """The tools that have run without an error."""
        self.failures: set[str] = set()
        """The keys of the results that were errors."""
        self.chinese = False
        self._turn_texts: list[tuple[str, Cite]] = []
        self._unconfirmed = ""
        self._clock_is_stated = False
        self._waiting: deque[Callable[[], object]] = deque()
        self._is_reading = False

    @property
    def request(self) -> str:
        return self.requests[-1] if self.requests else ""

    def set_clock(self, now: datetime) -> None:
        """Begin a later turn. An earlier "tomorrow" keeps its meaning."""
        for text, cite in self._turn_texts:
            self.add_moments(self.timeline, moments_in(text, self.now), cite)
        self._turn_texts, self.turn = [], Timeline()
        if not self._clock_is_stated:
            self.now = now

    def add_instructions(self, text: str) -> None:
        """Instructions that say what day it is set the clock."""
        if not text:
            return
        cite = Cite("instructions")
        text = self._indexable(text, cite)
        if stated := _stated_clock(text):
            self._clock_is_stated = True
            self._correct_clock(stated)
        reading = _read_instructions(text, self.now.replace(second=0, microsecond=0) if self.now else None)
        self.add_reading(reading, cite)
        moments = [moment for moment in reading.moments if not (stated and moment.days == (stated.date(),))]
        self.add_moments(self.timeline, moments, cite)

    def add_user(self, text: str, key: str = "") -> None:
        proposal, self._unconfirmed = self._unconfirmed, ""
        if proposal and confirms(text):
            self._add_words(proposal, Cite("user", key, "confirmed: "))
        if stated := _stated_clock(text[:MAX_INDEXED]):
            self._correct_clock(stated)
        self.chinese = is_chinese(text) or (self.chinese and len(text[:200].split()) < 4)
        self.names.extend(proper_names(text[:3000]))
        self.requests.append(fold(text[:MAX_INDEXED]))
        self._add_words(text, Cite("user", key))

    def add_assistant(self, text: str) -> None:
        """The model's words count only if the user's next words confirm them."""
        self._unconfirmed = text or self._unconfirmed

    def add_result(self, key: str, tool: str, args: dict[str, Any], value: Any, *, failed: bool = False) -> None:
        """Add a tool's result, or its error message, less whatever only repeats an unsupported argument."""
        self.result_count += 1
        if failed or reports_failure(value):
            self.failures.add(key)
        else:
            self.succeeded.add(tool)
        cite = Cite("tool", key, f"{tool}: ")
        if failed or not is_clock(tool) or not self._add_clock(value, cite):
            self._defer(partial(self._read_result, cite, tool, args, value, failed))

    def add_computed(self, key: str, value: Any) -> None:
        """Add an exact result of the runtime's own arithmetic."""
        self._defer(partial(Intake(self, Cite("derived", key, "computed: ")).take, value, ""))

    def read_results(self) -> bool:
        """Index the results that wait, and from now on each as it comes. Says whether there were any."""
        had_any, self._is_reading = bool(self._waiting), True
        while self._waiting:
            self._waiting.popleft()()
        return had_any

    def _defer(self, read_it: Callable[[], object]) -> None:
        if self._is_reading:
            read_it()
        else:
            self._waiting.append(read_it)

    def _read_result(self, cite: Cite, tool: str, args: dict[str, Any], value: Any, failed: bool) -> None:
        given = [fold(as_text(scalar)).strip() for scalar in islice(scalars_in(args), 200)]
        echoes = echoes_of(self, given)
        numbers = Intake(self, cite, echoes).take(value, tool)
        if failed:
            return
        self.sent.update(dict.fromkeys((text for text in given if len(text) < 80), cite.saying(f"sent to {tool}")))
        for text in echoes:
            if 3 < len(text) < 40 and text[0].isdigit():
                self.add_moments(self.reported, dates_in(text.upper(), self.now or NO_CLOCK), cite)
        if 0 < len(numbers) <= 8:
            self.amounts.add_record((stem(text) for text in given if len(text) < 60), numbers)

    def _indexable(self, text: str, cite: Cite) -> str:
        if len(text) <= MAX_INDEXED:
            return text
        self.passages.add_bulk(text, cite)
        return f"{text[: MAX_INDEXED // 2]}\n{text[-MAX_INDEXED // 2 :]}"

    def _add_words(self, text: str, cite: Cite) -> None:
        reading = read(self._indexable(text, cite), self.now)
        self.amounts.asked.extend(self.add_reading(reading, cite))
        for value, unit, words in implied_lengths(reading.folded):
            self.amounts.add_length(value, unit, cite.saying(words))
        for value, words in times_a_year(reading.folded):
            self.amounts.add_length(value, None, cite.saying(words))
        if reading.moments:
            self._turn_texts.append((reading.text, cite))
            self.add_moments(self.turn, reading.moments, cite)

    def _correct_clock(self, now: datetime) -> None:
        self.now, self.turn = now, Timeline()
        for text, cite in self._turn_texts:
            self.add_moments(self.turn, moments_in(text, now), cite)

    def _add_clock(self, value: Any, cite: Cite) -> bool:
        """A clock's reading dates the request, and an answer may report it. It is not a time that anyone chose."""
        scalars = list(islice(scalars_in(value), 20))
        text = clip(" ; ".join(map(str, scalars)), 400)
        moments = dates_in(text, self.now or NO_CLOCK)
        day = next((moment.when for moment in moments if moment.has_date and moment.stated == "fully"), None)
        clock = next((moment.times[0] for moment in moments if moment.times), None)
        if not day and not clock:
            return False
        if now := day or self.now:
            self._correct_clock(datetime.combine(now.date(), clock or now.time()))
        self.add_moments(self.reported, moments, cite)
        zone = _CLOCK_DIGITS.sub(" ", text)
        self.passages.add(Passage(zone, fold(zone), cite))
        self.sent.update(dict.fromkeys(re.findall(r"[0-9]+", text), cite.saying(cite.quote + text)))
        return True


def _stated_clock(text: str) -> datetime | None:
    for match in _STATED_CLOCK.finditer(fold(text)):
        for moment in dates_in(match[1], NO_CLOCK):
            if moment.has_date and moment.stated == "fully" and moment.span[0] < 12:
                return moment.when
    return None
