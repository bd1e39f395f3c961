"""The cheapest way to go on after an error: change one argument to a value that the error offers, and keep the plan."""

import re
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from planrail._json import dumps
from planrail._text import clip
from planrail.errors import PlanError
from planrail.language.stems import stem
from planrail.language.words import HAN, fold, name_parts, word_set
from planrail.messages import Message, ModelRequest
from planrail.plans import REFERENCE, Plan
from planrail.strategies.lines.givens import Givens
from planrail.strategies.lines.glossary import in_english, noun_runs, words_in
from planrail.strategies.lines.lark import HEADER, any_of
from planrail.strategies.lines.mending import Bridge, bridges
from planrail.strategies.lines.phrases import LISTED_CHOICES, phrases_in, singulars
from planrail.strategies.lines.prompt import show_call
from planrail.strategies.lines.relevance import cue_for, measure_of
from planrail.strategies.lines.signatures import Parameter, Signature
from planrail.strategies.lines.wording import label_of
from planrail.strategies.notation import StepReport

_ERROR_WORDS = word_set(
    "found find known unknown no match matches such error invalid valid exist exists name named renamed called "
    "longer instead use try mean see new old must available choose"
)


Offer = str | Bridge | Signature
"""Another value, a lookup that gives the value, or another tool for the same value."""


@dataclass(frozen=True)
class Correction:
    report: StepReport
    tool: Signature
    parameter: Parameter
    candidates: dict[str, Offer]
    """By how the corrected call is written."""

    def request(self) -> ModelRequest:
        call = show_call(self.tool.name, {self.parameter.key: (self.report.step.args or {})[self.parameter.key]})
        messages = [
            Message("system", "Correct the call as the error says."),
            Message("user", 'get_length("Zaire")\nError: that river is on the map under Congo today'),
            Message("assistant", 'get_length("Congo")'),
            Message("user", f"{call}\nError: {clip(self.report.error, 400)}"),
        ]
        grammar = f"{HEADER}\nstart: CALL\nCALL: {any_of(self.candidates)}"
        return ModelRequest(messages=messages, grammar=grammar, max_tokens=100, purpose="plan")

    def apply(self, reply: str, remainder: Plan, givens: Givens) -> Plan:
        value = self.candidates.get(reply)
        if value is None:
            raise PlanError("Write the one corrected call.")
        if isinstance(value, Bridge):
            return value.inserted(remainder, self.report.step, self.parameter, givens)
        key = self.parameter.key
        wrong = (self.report.step.args or {})[key]
        if isinstance(value, Signature):
            return self._moved_to(value, remainder)
        steps = [
            replace(step, args={**step.args, key: value}) if step.args and step.args.get(key) == wrong else step
            for step in remainder.steps
        ]
        output = remainder.output and re.sub(rf"(?<=[( ]){re.escape(wrong)}(?=[,)])", lambda _: value, remainder.output)
        return Plan(tuple(steps), output=output)

    def _moved_to(self, other: Signature, remainder: Plan) -> Plan:
        """The plan with another tool in place of this one, in every step that remains."""
        steps, output = [], remainder.output
        for step in remainder.steps:
            if step.tool == self.tool.spec.name and step.args:
                moved = replace(step, tool=other.spec.name, args={other.required[0].key: step.args[self.parameter.key]})
                step, output = moved, output and output.replace(label_of(step), label_of(moved))
            steps.append(step)
        return Plan(tuple(steps), output=output)


def refused_argument(givens: Givens) -> tuple[StepReport, Signature, Parameter] | None:
    """The failed step and its argument of plain text that the error most likely concerns."""
    for report in givens.brief.progress:
        tool = next((tool for tool in givens.tools if tool.spec.name == report.step.tool), None)
        if report.state == "failed" and tool:
            args = report.step.args or {}
            texts = [
                p for p in tool.parameters if isinstance(args.get(p.key), str) and not REFERENCE.search(args[p.key])
            ]
            named = [p for p in texts if fold(args[p.key]) in fold(report.error)]
            if likely := named or [p for p in texts if p.kind != "prose"]:
                return report, tool, likely[0]
    return None


def correction_for(givens: Givens) -> Correction | None:
    """The first kind of offer that there is, from what the error itself says down to a guess at another tool."""
    refused = refused_argument(givens)
    if refused is None:
        return None
    report, tool, parameter = refused
    given, error = (report.step.args or {})[parameter.key], report.error[:1000]
    lists = [match[1] for match in LISTED_CHOICES.finditer(error)]
    listed = [item for each in lists for part in re.split("[,，、]", each) if (item := part.strip(" '\"].。"))]
    values = _near_misses(given, listed) or _named_in_error(given, error, f"{tool.name} {parameter.key}")
    if not values and parameter.kind == "name":
        values = _other_forms(given, listed, givens)
    offers: dict[str, Offer] = {f"{tool.name}({dumps(value)})": value for value in values}
    others = [] if given in givens.shaped("code") else _other_lookups(tool, givens)
    if not (offers or (others and not cue_for(tool, givens.request, givens.tools))):
        offers = {f"{tool.name}({bridge})": bridge for bridge in bridges(given, tool, parameter, givens)}
    offers = offers or {f"{other.name}({dumps(given)})": other for other in others}
    if not offers and parameter.kind == "name" and not tool.writes:
        offers = {f"{tool.name}({dumps(name)})": name for name in _unused_names(listed, givens)}
    return Correction(report, tool, parameter, offers) if offers else None


def _near_misses(given: str, listed: list[str]) -> list[str]:
    """From a list of all that exists, any but a near miss would be another thing than the user asked about."""
    wrong = fold(given)
    meanings = [wrong, *(fold(sense) for word in words_in(given) if word.text == given for sense in word.senses)]
    return [item for item in listed if fold(item) != wrong and any(_is_near(fold(item), each) for each in meanings)]


def _named_in_error(given: str, error: str, call: str) -> list[str]:
    own = _ERROR_WORDS | {stem(word) for word in name_parts(f"{call} {given}")}
    rest = re.sub(re.escape(given), "…", LISTED_CHOICES.sub("", error), flags=re.IGNORECASE)
    return [
        phrase
        for phrase in phrases_in(rest)
        if phrase in error and not own.issuperset(map(stem, name_parts(phrase)))
        if _ERROR_WORDS.isdisjoint(name_parts(phrase))
    ]


def _other_forms(given: str, listed: list[str], givens: Givens) -> list[str]:
    """The whole of a Chinese name that was cut short, or else the name in the singular or in English."""
    whole = [run for run in noun_runs(givens.request) if run.startswith(given) and len(run) == len(given) + 1]
    forms = whole or ([] if listed else [*singulars(given), in_english(given)])
    return [form for form in forms if form != given]


def _unused_names(listed: list[str], givens: Givens) -> list[str]:
    """What else the request names that the tool may know, where the model took the wrong word for the name."""
    used = fold(dumps([report.step.args for report in givens.brief.progress]))
    spoken = set(map(fold, givens.phrases))
    known = [item for item in listed if fold(item) in spoken]
    return [name for name in known or noun_runs(givens.request) if fold(name) not in used]


def _other_lookups(tool: Signature, givens: Givens) -> list[Signature]:
    """The lookups that may know a name which this one does not, and that fit the request at least as well."""

    def takes_name(each: Signature) -> bool:
        return not each.writes and each.holds == "number" and [p.kind for p in each.required] == ["name"]

    cue = cue_for(tool, givens.request, givens.tools)
    return [
        other
        for other in givens.tools
        if takes_name(tool) and takes_name(other) and other.required[0].key != tool.required[0].key
        if cue_for(other, givens.request, givens.tools) >= cue + (measure_of(other) != measure_of(tool))
    ]


def _is_near(choice: str, wrong: str) -> bool:
    if re.findall(r"\d+", choice) != re.findall(r"\d+", wrong):
        return False
    short, long = sorted((choice, wrong), key=len)
    if HAN.search(wrong):
        return short in long
    # A ream is no cream: a part begins a word, and a misspelling keeps the first letter.
    is_part = len(short) > 2 and re.search(rf"\b{re.escape(short)}", long)
    return bool(is_part) or (choice[:1] == wrong[:1] and SequenceMatcher(None, choice, wrong).ratio() >= 0.75)
