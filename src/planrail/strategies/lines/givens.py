"""What a conversation gives a plan to work with. The grammar lets a model write these values and few others."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any

from planrail.guards.language.dates import dates_in
from planrail.guards.language.figures import Figure, figures_in, scalars_in
from planrail.guards.language.moments import Moment
from planrail.guards.language.units import UNITS, Unit
from planrail.guards.language.words import FILLER, HAN, fold, name_parts, stem, terms, word_set
from planrail.strategies.lines.signatures import Parameter, Signature
from planrail.strategies.notation import Brief
from planrail.tools.arithmetic import is_numeric
from planrail.types.codec import as_text
from planrail.types.text import is_chinese

MAX_SOURCE_CHARS = 4000
"""How much of each text is searched for values. From a longer one a model may quote freely, and the guards check it."""
MAX_PHRASES = 4000

_WORD = re.compile(r"[^\s\u3000-\u303f\u4e00-\u9fff\uff00-\uff20,;!?\"“”()\[\]{}\\]+")
_QUOTED = re.compile(r"\"([^\"\n]+)\"|“([^”\n]+)”|「([^」\n]+)」|《([^》\n]+)》|(?<!\w)'([^'\n]+)'(?!\w)")
_SHAPES = {
    "email": re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+", re.ASCII),
    "phone": re.compile(r"\+?\(?\d[\d ()-]{4,20}\d"),
    "url": re.compile(r"(?:https?://|\b(?=[\w-]+\.[a-z]{2,}))[!#-;=?-~]*[\w/]", re.ASCII),
    "code": re.compile(r"(?<![\w-])(?=[\w-]*\d)\w(?:[\w./-]*\w)?", re.ASCII),
}
LISTED_CHOICES = re.compile(r"[:：]\s*\[?((?:[^,，、:：;；\n]{1,60}[,，、]\s*)+[^,，、:：;；\n]{1,60})")
_NAMES_NOTHING = FILLER | word_set(
    "us more much many there when where why tell give show check let need want get just also now saying someone "
    "something somebody anything one"
)
_PARTICLES = frozenset("的了吗呢吧我你请帮把是")
_JOINT = re.compile(r".[比和与跟].{2}|..[比和与跟]$|多少|[0-9][个只次件张位台份本杯瓶箱辆间条支朵盒袋天晚]")
"""Marks of Chinese words that run past one name: a conjunction, a question or a count."""
_SCALES = {"celsius|°c|℃|摄氏": "C", "fahrenheit|°f|℉|华氏": "F", "kelvin|开尔文": "K"}
_TEMPERATURE_RULES = {"CF": "F = C * 9 / 5 + 32", "FC": "C = (F - 32) * 5 / 9", "CK": "K = C + 273.15"}


@dataclass
class Givens:
    brief: Brief
    tools: Sequence[Signature]

    @property
    def now(self) -> datetime:
        """The time by the agent's own clock, where it has been read."""
        return self.brief.evidence.now or self.brief.now

    @property
    def chinese(self) -> bool:
        return is_chinese(self.brief.task)

    @cached_property
    def request(self) -> str:
        """The words that say what to do. In a long request they stand before or after the text that it quotes."""
        task = self.brief.task
        return (
            task
            if len(task) <= 1000
            else task.partition("\n")[0][:300] + "\n" + task.strip().rpartition("\n")[2][-300:]
        )

    @cached_property
    def texts(self) -> list[str]:
        """The request first, then whatever else a value may come from."""
        brief = self.brief
        results = [as_text(value) for report in brief.progress for value in scalars_in(report.value)][:100]
        turns = [message.content for message in brief.history if message.role in ("user", "assistant")][-6:]
        return [text for text in (brief.task, brief.context, *turns, brief.instructions, *results) if text]

    @cached_property
    def overflows(self) -> bool:
        return sum(map(len, self.texts)) > MAX_SOURCE_CHARS or len(self.phrases) > MAX_PHRASES

    @cached_property
    def _sources(self) -> list[str]:
        return [text[:MAX_SOURCE_CHARS] for text in self.texts]

    @cached_property
    def moments(self) -> list[Moment]:
        """The request's dates and times. A request with none may be following up on an earlier one."""
        return next(filter(None, (dates_in(text, self.now) for text in self._sources)), [])

    @cached_property
    def figures(self) -> list[Figure]:
        """The request's quantities: its numbers, without those inside dates and codes."""
        return self._quantities(self._sources[0]) if self._sources else []

    @cached_property
    def numbers(self) -> list[str]:
        """Every quantity given, and each percentage as the shares that it stands for."""
        brief = self.brief
        results = {as_text(value) for report in brief.progress for value in scalars_in(report.value)}
        figures = [figure for text in self._sources if text not in results for figure in self._quantities(text)]
        return _unique(show_number(value) for figure in figures for value in readings(figure))

    def _quantities(self, text: str) -> list[Figure]:
        dates = [moment.span for moment in dates_in(text, self.now) if moment.stated != "relative" or moment.times]
        codes = [match.span() for match in _SHAPES["code"].finditer(text) if match[0][0].isalpha()]
        return [f for f in figures_in(text) if not any(start <= f.span[0] < end for start, end in dates + codes)]

    @cached_property
    def conversions(self) -> list[str]:
        """Rules between the units that the request asks for and those that it or the tools use."""
        request = fold(self._sources[0]) if self._sources else ""
        about = fold(" ".join(" ".join([*name_parts(tool.name), tool.summary]) for tool in self.tools))
        asked, known = ([s for words, s in _SCALES.items() if re.search(words, text)] for text in (request, about))
        pairs = [source + target for source in [*known, *asked] or "C" for target in asked]
        rules = [_TEMPERATURE_RULES[pair] for pair in pairs or ["C" + s for s in asked] if pair in _TEMPERATURE_RULES]
        spoken, given = _units_in(request), [UNITS[figure.unit] for figure in self.figures if figure.unit in UNITS]
        for target in spoken:
            others = [*given, *_units_in(about)] if target not in given else _units_in(about)
            rules += [_rule(source, target) for source in others if source.kind == target.kind and source != target]
        return _unique(rules)[:3]

    @cached_property
    def phrases(self) -> list[str]:
        # The 4 of "4 tickets" or 4张 names nothing.
        counts = {
            f.text
            for f in self.figures
            if re.fullmatch(r"[a-z]{2,}[a-rt-z]s", f.unit) or _JOINT.search(f.text + f.unit)
        }
        return _unique(phrase for text in self._sources for phrase in phrases_in(text) if phrase not in counts)

    @cached_property
    def text_fields(self) -> dict[str, list[str]]:
        """For each finished step that gave a record, the fields that turned out to hold words."""
        records = {report.step.id: report.value for report in self.brief.progress if isinstance(report.value, dict)}
        return {
            step: [key for key, value in record.items() if isinstance(value, str) and not is_numeric(value)]
            for step, record in records.items()
        }

    def choices(self, parameter: Parameter) -> list[Any]:
        """The choices of a parameter that the conversation names."""
        said = terms(fold(" ".join(self._sources)))
        return [choice for choice in parameter.schema["enum"] if terms(fold(as_text(choice))) <= said]

    def shaped(self, kind: str) -> list[str]:
        """The codes, or the addresses of one kind."""
        matches = [match for text in self._sources for match in _SHAPES[kind].finditer(text)]
        return [match[0] for match in matches if kind != "code" or self._is_code(match)]

    def _is_code(self, match: re.Match[str]) -> bool:
        """A short number is a quantity, unless it is marked as in "room 12", "#12" or 12号."""
        if not re.fullmatch(r"\d{1,3}(?:\.\d+)?", match[0]) or match[0] == match.string:
            return True
        before = fold(match.string[: match.start()]).rstrip(" .:")
        coded = " ".join(f"{tool.name} {p.key}" for tool in self.tools for p in tool.parameters if p.kind == "code")
        marks = {"#", "号", "单", "id", "no", "number", *name_parts(coded)} - {"get", "find"}
        return before.removesuffix("s").endswith(tuple(marks)) or match.string[match.end() :].startswith("号")

    def values(self, tool: Signature, parameter: Parameter) -> list[str]:
        """The texts that may stand for one parameter, without those that the tool has just refused."""
        if parameter.kind == "moment":
            found = self._moment_values(parameter, exact=tool.writes)
        elif parameter.kind in _SHAPES:
            found = self.shaped(parameter.kind)
            if parameter.kind == "url":
                found = [url if "://" in url else f"https://{url}" for url in found]
            if parameter.kind == "code" and not found:
                found = [phrase for phrase in self.phrases if not tool.writes or phrase.isupper()]
        else:
            found = self.phrases
        if parameter.kind in ("name", "code"):
            # "Book a room" names no room: a word of a tool's name is a placeholder, not a value.
            names = [tool.name, parameter.key, *(other.name for other in self.tools if other.writes)]
            own = {stem(word) for word in name_parts(" ".join([*names, "a an the"]))}
            found = [phrase for phrase in found if not own.issuperset(map(stem, name_parts(phrase) or [phrase]))]
            # The error listed all that this kind of name can be, so other words of the request would fare no better.
            failures = [report for report in self.brief.progress if parameter.key in (report.step.args or {})]
            if parameter.kind == "name" and any(LISTED_CHOICES.search(report.error[:1000]) for report in failures):
                return []
        refused = [
            str((report.step.args or {}).get(parameter.key)).lower()
            for report in self.brief.progress
            if report.state == "failed" and report.step.tool == tool.spec.name and len(report.step.args or {}) == 1
        ]
        return _unique(value for value in found if value.lower() not in refused)

    def _moment_values(self, parameter: Parameter, *, exact: bool) -> list[str]:
        days = [day for moment in self.moments if moment.has_date for day in moment.days[:1]]
        times = [clock for moment in self.moments for clock in moment.times[:1]]
        if not exact:
            days += [day for moment in self.moments if moment.until for day in (moment.days[0], moment.until)]
        if "%d" not in parameter.layout or (not days and (times or not exact)):
            days = [self.now.date()]
        if "%H" not in parameter.layout or (not times and not exact):
            times = [time()]
        starts = [datetime.combine(day, clock) for day in days for clock in times]
        if {"end", "until", "out"} & set(name_parts(parameter.key)):
            lengths = [(f.value, UNITS[f.unit]) for f in self.figures if f.unit in UNITS and abs(f.value) < 1000]
            seconds = [float(count) * unit.size for count, unit in lengths if unit.kind == "time"]
            starts = [start + timedelta(seconds=length) for start in starts for length in seconds] or starts
        values = [start.strftime(parameter.layout) for start in starts]
        # "Day of the week" wants the word, which only the description can tell.
        return (
            [*values, *(m.text for m in self.moments)] if re.search("(?i)week|星期", parameter.description) else values
        )


def phrases_in(text: str) -> Iterator[str]:
    """The runs of words that could name something, also in the singular and in lower case."""
    for quoted in _QUOTED.finditer(text):
        yield next(filter(None, quoted.groups()))
    words = list(_WORD.finditer(text))
    for first, opening in enumerate(words):
        for last in range(first, min(first + 5, len(words))):
            if last > first and (text[words[last - 1].end() : words[last].start()] != " "):
                break
            if words[last][0] in ("is", "are", "was", "then"):
                break
            phrase = re.sub(r"(?:['’]s?|[.:])+$", "", text[opening.start() : words[last].end()]).lstrip("'‘#")
            if re.match(r"\d{1,3} [a-z]", phrase):  # A count and what is counted.
                break
            edges = (phrase.split() or [""])[0], phrase.rpartition(" ")[2]
            capital = (
                opening.start() > 0 and phrase[:1].isupper() and (last > first or phrase.isupper() != (phrase == "I"))
            )
            if phrase and (capital or not _NAMES_NOTHING.intersection(edge.lower() for edge in edges)):
                # A capital at the start of a sentence, or on a plural, may be no part of the name.
                for form in singulars(phrase):
                    yield from (form, form.lower()) if opening.start() == 0 else (form,)
    for run in re.findall(r"[\u4e00-\u9fffA-Za-z0-9-]+", text):
        pieces = re.findall(r"[A-Za-z0-9-]+|.", run) if HAN.search(run) else []
        for first in range(len(pieces)):
            for last in range(first, min(first + 10, len(pieces))):
                phrase = "".join(pieces[first : last + 1])
                if not (_PARTICLES & {pieces[first], pieces[last]} or _JOINT.search(phrase)):
                    yield phrase


def singulars(phrase: str) -> list[str]:
    endings = ((r"ies$", "y"), (r"(?<=[sxzho])es$", ""), (r"ves$", "f"), (r"(?<=[a-rt-z])s$", ""))
    return [phrase, *(re.sub(plural, singular, phrase) for plural, singular in endings)]


def readings(figure: Figure) -> list[Decimal]:
    """The numbers that a figure may be written as: 20% is also 0.2, and 0.8 or 1.2 once it is applied."""
    if figure.unit == "%":
        share = figure.value / 100
        return [figure.value, share, 1 + share, *([1 - share] if share < 1 else [])]
    if figure.unit == "折":
        return [figure.value / (10 if figure.value < 10 else 100)]
    return [figure.value]


def show_number(value: Decimal) -> str:
    return f"{value.normalize():f}"


def _units_in(folded: str) -> list[Unit]:
    words = re.findall(r"[a-z]{2,}", folded) + [
        word for word in UNITS if len(word) > 1 and HAN.match(word) and word in folded
    ]
    return list(dict.fromkeys(UNITS[word] for word in words if word in UNITS))


def _rule(source: Unit, target: Unit) -> str:
    ratio = max(source.size / target.size, target.size / source.size)
    # A year has 12 months and 52 weeks, though neither fits it exactly.
    factor = round(ratio) if source.kind == "time" else f"{ratio:.7g}"
    return f"{target.name}s = {source.name}s {'*' if source.size > target.size else '/'} {factor}"


def _unique(values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(values))
