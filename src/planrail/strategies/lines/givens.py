"""What a conversation gives a plan to work with. The grammar lets a model write these values and few others."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any

from planrail._json import as_text, scalars_in
from planrail._text import is_chinese
from planrail.language.dates import dates_in
from planrail.language.figures import Figure, figures_in
from planrail.language.moments import Moment
from planrail.language.stems import stem
from planrail.language.units import UNITS
from planrail.language.words import fold, name_parts, terms
from planrail.strategies.lines.conversions import conversion_rules
from planrail.strategies.lines.glossary import blanked, english_names, in_english, noun_runs, words_in
from planrail.strategies.lines.phrases import JOINT, LISTED_CHOICES, phrases_in
from planrail.strategies.lines.signatures import Parameter, Signature, address_kind, field_for
from planrail.strategies.notation import Brief
from planrail.tools.arithmetic import is_numeric

MAX_SOURCE_CHARS = 4000
"""How much of each text is searched for values. From a longer one a model may quote freely, and the guards check it."""
MAX_PHRASES = 4000

_REPORTED = re.compile(r"\b(?:that|saying|about|to ask|to say|regarding)\b[^.?!]*|[\"“「].*[\"”」]|(?:说|关于)[^。]*")
_ARRANGING = re.compile(r"安排|预[约订定]|添加|[创新]建|提醒|[加放记排][到进入在]|[日行][历程][里上中]?")
_SHAPES = {
    "email": re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+", re.ASCII),
    "phone": re.compile(r"\+?\(?\d[\d ()-]{4,20}\d"),
    "url": re.compile(r"(?:https?://|\b(?=[\w-]+\.[a-z]{2,}))[!#-;=?-~]*[\w/]", re.ASCII),
    "code": re.compile(r"(?<![\w-])(?=[\w-]*\d)\w(?:[\w./-]*\w)?", re.ASCII),
}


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
    def order(self) -> str:
        """The request, folded, without the words of a message that it wants sent."""
        return _REPORTED.sub("", fold(self.request))

    @cached_property
    def texts(self) -> list[str]:
        """The request first, then whatever else a value may come from."""
        brief = self.brief
        turns = [message.content for message in brief.history if message.role in ("user", "assistant")][-6:]
        return [text for text in (brief.task, brief.context, *turns, brief.instructions, *self._results) if text]

    @cached_property
    def _results(self) -> list[str]:
        clocks = [tool.spec.name for tool in self.tools if tool.holds == "clock"]
        values = [report.value for report in self.brief.progress if report.step.tool not in clocks]
        return [as_text(value) for value in scalars_in(values)][:100]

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
        figures = [figure for text in self._sources if text not in self._results for figure in self._quantities(text)]
        return _unique(show_number(value) for figure in figures for value in readings(figure))

    def _quantities(self, text: str) -> list[Figure]:
        dates = [moment.span for moment in dates_in(text, self.now) if moment.stated != "relative" or moment.times]
        codes = [match.span() for match in _SHAPES["code"].finditer(text) if match[0][0].isalpha()]
        words = [(word.start, word.end) for word in words_in(text) if not word.is_grammar and len(word.text) > 2]
        taken = dates + codes + words
        figures = [f for f in figures_in(text) if f.text + f.unit not in ("一批", "一堆", "一点")]  # "Some".
        return [f for f in figures if not any(start <= f.span[0] < end for start, end in taken)]

    @cached_property
    def conversions(self) -> list[str]:
        lookups = [tool for tool in self.tools if tool.holds != "clock" and not tool.writes]
        about = " ".join(" ".join([*name_parts(tool.name), tool.summary]) for tool in lookups)
        return conversion_rules(fold(self._sources[0]) if self._sources else "", self.figures, fold(about))

    @cached_property
    def english(self) -> str:
        """The request, in English word for word where it is Chinese."""
        return in_english(self.request) if self.chinese else self.request

    @cached_property
    def chinese_names(self) -> dict[str, str]:
        """The names in a Chinese request, by their English. A model may write either."""
        return english_names(words_in(self.request))

    @cached_property
    def phrases(self) -> list[str]:
        # The 4 of "4 tickets" or 4张 names nothing.
        counts = {
            f.text for f in self.figures if re.fullmatch(r"[a-z]{2,}[a-rt-z]s", f.unit) or JOINT.search(f.text + f.unit)
        }
        skipped = counts | {word.text for word in words_in(self.request) if word.is_grammar}
        return _unique(phrase for text in self._sources for phrase in phrases_in(text) if phrase not in skipped)

    @cached_property
    def titles(self) -> list[str]:
        """What a Chinese request may call an event. Left to itself, a small model makes an English title up."""
        text = blanked(self.request, [moment.span for moment in dates_in(self.request, self.now)])
        return noun_runs(_ARRANGING.sub(" ", text))

    @cached_property
    def text_fields(self) -> dict[str, list[str]]:
        """For each finished step that gave a record, the fields that turned out to hold words."""
        records = {report.step.id: report.value for report in self.brief.progress if isinstance(report.value, dict)}
        return {
            step: [key for key, value in record.items() if isinstance(value, str) and not is_numeric(value)]
            for step, record in records.items()
        }

    @cached_property
    def name_fields(self) -> set[str]:
        """The fields of records that some tool takes as a name, and so hold no number."""
        keys = {parameter.key for tool in self.tools for parameter in tool.parameters if parameter.kind == "name"}
        return keys | {field for key in keys for tool in self.tools if (field := field_for(key, tool))}

    def choices(self, parameter: Parameter) -> list[Any]:
        """The choices of a parameter that the conversation names."""
        said = terms(fold(" ".join([*self._sources, self.english])))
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
            found = [*self.phrases, *self.chinese_names]
        if address_kind(tool) and any(other.writes for other in self.tools) and "?" not in fold(self.request):
            # Whoever a message speaks of is not who gets it.
            said = fold(" ".join([self.order, *self._sources[1:]]))
            found = [name for name in found if fold(self.chinese_names.get(name, name))[:-1] in said]
        if parameter.kind in ("name", "code"):
            # "Book a room" names no room: a word of a tool's name is a placeholder, not a value.
            acts = [f"{other.name} {other.summary.partition(' ')[0]}" for other in self.tools if other.writes]
            names = [tool.name, parameter.key, *(p.key for p in tool.parameters if p.kind == "number"), *acts]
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
        return _unique(value for value in found if self.chinese_names.get(value, value).lower() not in refused)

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


def _unique(values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(values))
