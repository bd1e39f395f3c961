"""The part of a plan's grammar that says what may stand as a value: calls, their arguments, arithmetic and text."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from planrail._json import digest, dumps
from planrail.language.words import name_parts
from planrail.strategies.lines import arithmetic, intent, lookups, writes
from planrail.strategies.lines.aliases import callees, topic
from planrail.strategies.lines.doubts import set_aside
from planrail.strategies.lines.givens import MAX_PHRASES, MAX_SOURCE_CHARS, Givens
from planrail.strategies.lines.lark import Lark, either
from planrail.strategies.lines.relevance import outranked
from planrail.strategies.lines.signatures import RESERVED, Parameter, Signature, field_for, may_give

MAX_DEPTH = 3

_ASK = '"ask()"'
_DIVISORS = ("2", "3", "4", "5")


class Place(NamedTuple):
    """Where in a program a value stands."""

    bound: tuple[str, ...] = ()
    """The tools whose result has a name that the grammar chose."""
    variables: str = ""
    """The terminal for the names that the model chose, if it has."""
    depth: int = 0

    @property
    def inside(self) -> "Place":
        return self._replace(depth=self.depth + 1)

    def __str__(self) -> str:
        return f"_{digest(list(self.bound))[:6]}_{self.variables.lower()}_{self.depth}"


def name_for_result(tool: Signature) -> str:
    name = "_".join(word for word in topic(tool) if word.isascii() and word.isalpha())
    return name if name and name not in RESERVED else "found"


def _conversion_factors(givens: Givens) -> list[str]:
    return re.findall(r"[0-9.]+(?:e\+\d+)?", " ".join(givens.conversions))


class Values:
    """A method that returns a list returns the alternatives, and there may be none."""

    def __init__(self, givens: Givens, lark: Lark) -> None:
        self._givens = givens
        self._lark = lark
        tools = lookups.usable_tools(givens)
        reads = [tool for tool in tools if not tool.writes]
        self.callable = [tool for tool in reads if lookups.can_call(givens, tool)]
        wanted = " ".join([intent.last_stage(givens), givens.brief.instructions[:MAX_SOURCE_CHARS]])
        unwanted = [*outranked(wanted, givens.tools), *set_aside(givens)]
        self.reads = [tool for tool in reads if tool not in unwanted]
        self._callees = callees(tools)
        self._never_asked = ["moment", "email", "url", *(["name"] if lookups.target(givens) else [])]
        self._amount_is_implied = writes.amount_is_implied(givens)
        self._most_terms = min(2 + intent.parts(givens) + 2 * len(givens.numbers) + 3 * len(givens.conversions), 12)
        self._digits = re.findall(r"[0-9]+", " ".join(givens.texts[:2]))[:200]

    def lookups(self, place: Place) -> list[str]:
        return [self.call(tool, place) for tool in self.reads if self._can_start(tool)]

    def assigned(self, place: Place, offered: list[Signature]) -> list[str]:
        values = [*self.amounts(place), *self.results(place)]
        if any(p.kind == "prose" for tool in offered for p in tool.parameters):
            values += self._prose(place)
        values += [f'"[" {amount} (", " {amount}){{0,11}} "]"' for amount in self.amounts(place)]
        if calls := [self.call(tool, Place((), "NAME", 1)) for tool in self.reads if self._can_start(tool)]:
            values += [f'"[" {either(calls)} " for x in " {rows} "]"' for rows in self.results(place, "list")]
        return [self._lark.rule(f"value{place}", lambda: values)] if values else []

    def results(self, place: Place, kind: str = "any", key: str = "") -> list[str]:
        """Variables, and the lookups and fields that may give this kind of value, for the parameter `key`."""
        holds = kind if kind in ("any", "number", "record", "list") else "text"
        options = [f"{place.variables} FIELD{{0,3}}"] if place.variables else []
        for tool in self.reads:
            is_callable = place.depth < MAX_DEPTH and self._can_start(tool)
            wholes = [self.call(tool, place)] if is_callable else []
            wholes += [dumps(name_for_result(tool))] if tool.name in place.bound else []
            if not wholes:
                continue
            about = f"{tool.name} {tool.summary}"
            if (holds == "any" or tool.holds in (holds, "anything")) and may_give(kind, about):
                options += wholes
            fields = self._fields(tool, kind, key)
            keys = self._keys(fields)
            if keys and tool.holds != "list":
                options.append(f"{either(wholes)} {keys[0]}")
                deep = self._keys(f for f in fields if f not in tool.text_fields | self._givens.name_fields)
                options += [f"{either(wholes)} {each} FIELD{{1,2}}" for each in deep]
                names = self._names(tool, fields) if is_callable else []
                options += [f"{name} {self._arguments(tool, place.inside)}" for name in names]
            elif tool.holds == "list" or (tool.holds in ("record", "anything") and not tool.fields):
                options.append(f"{either(wholes)} FIELD{{1,3}}")
        return [self._lark.rule(f"{kind}_{digest(options)}", lambda: options)] if options else []

    def _keys(self, fields: Iterable[str]) -> list[str]:
        return self._lark.choice(form for field in fields for form in (f".{field}", f"[{dumps(field)}]"))

    def _fields(self, tool: Signature, kind: str, key: str) -> list[str]:
        if field := field_for(key, tool):
            return [field]
        # A field that another tool takes as a name is no number.
        texts = tool.text_fields | self._givens.name_fields
        if kind == "list":
            return [f for f in tool.fields if f not in texts and f.endswith(("s", "list"))]
        return [f for f in tool.fields if may_give(kind, f) and (kind != "number" or f not in texts)]

    def _can_start(self, tool: Signature) -> bool:
        """A lookup whose code nobody gave is offered only if another may give it, or nothing else is left."""
        wanted = {*topic(tool), "id", "code"}
        others = (other for other in self.callable if other.holds != "number")
        is_fed = any(
            wanted & {w.removesuffix("s") for w in name_parts(f"{o.name} {o.summary} {o.fields}")} for o in others
        )
        return tool in self.callable or is_fed or all(other.holds == "clock" for other in self.callable)

    def _known_numbers(self, place: Place) -> list[str]:
        known = [*self.results(place, "number"), *self._lark.choice(self._givens.numbers)]
        if place.depth < MAX_DEPTH and (known or self.results(place.inside, "list")):
            known.append(self._lark.rule(f"brackets{place}", lambda: self._brackets(place.inside)))
        return known

    def _brackets(self, place: Place) -> Iterator[str]:
        total = self._sum(place)
        yield f'"(" {total} ")"'
        amounts = self.amounts(place) if arithmetic.may_use_function(self._givens) else []
        if first := [*amounts, *self.results(place, "list")]:
            yield f'FUNCTION {either(first)} (", " {total}){{0,9}} ")"'

    def _operand(self, place: Place) -> str:
        is_share = re.search(r"%|％|per ?cent|百分|比例|率|折", self._givens.request)
        shares = ["1", "100"] if is_share or any("." in number for number in self._givens.numbers) else []
        constants = self._lark.choice([*shares, *_conversion_factors(self._givens)])
        return self._lark.rule(f"operand{place}", lambda: [*self._known_numbers(place), *constants] or ['"1"'])

    def term(self, place: Place) -> str:
        divisions = [
            f'" / " {divisor}' for divisor in self._lark.choice(_DIVISORS) if arithmetic.may_divide(self._givens)
        ]
        return self._lark.rule(f"term{place}", lambda: [f"OPERATOR {self._operand(place)}", *divisions])

    def _terms(self, place: Place) -> str:
        return f"{self.term(place)}{{0,{self._most_terms}}}"

    def _sum(self, place: Place) -> str:
        return self._lark.rule(f"sum{place}", lambda: [f"{self._operand(place)} {self._terms(place)}"])

    def amounts(self, place: Place) -> list[str]:
        """Arithmetic that starts from something known, so that a constant alone cannot pass for a fact."""
        if not (known := self._known_numbers(place)):
            return []
        return [self._lark.rule(f"amount{place}", lambda: [f"{either(known)} {self._terms(place)}"])]

    def tests(self, place: Place) -> list[str]:
        tests = [f"{amount} COMPARISON {self._sum(place)}" for amount in self.amounts(place)]
        phrases = self._lark.choice(map(dumps, self._givens.phrases[:MAX_PHRASES]))
        tests += [f"{text} COMPARISON {phrase}" for text in self.results(place, "text") for phrase in phrases]
        return [self._lark.rule(f"test{place}", lambda: tests)] if tests else []

    def _prose(self, place: Place) -> list[str]:
        """Text whose only figures are the request's own and those of results."""
        words = ["WORDS", *self._lark.choice(self._digits)]
        # A message about one figure that is already looked up has no use for further calls.
        is_settled = self._has_figure(place) and not re.search(r"\band\b|[和与及、]", self._givens.order)
        quoted = place._replace(depth=MAX_DEPTH) if is_settled else place
        quotes = [f'"{{" {value} "}}"' for value in (*self.amounts(quoted), *self.results(quoted))]
        template = rf'"f\"" {either([*words, *quotes])}{{1,24}} "\""'
        # After a lookup, text that cannot quote it would have to make its value up.
        return (
            [template]
            if place.variables or self._has_figure(place)
            else [template, rf'"\"" {either(words)}{{1,12}} "\""']
        )

    def _has_figure(self, place: Place) -> bool:
        return any(tool.name in place.bound and tool.holds == "number" for tool in self.reads)

    def _names(self, tool: Signature, wanted: list[str]) -> list[str]:
        """The names that call a tool for one of these fields; the empty one stands for its whole result."""
        return self._lark.choice(
            f"{name}(" for name, c in self._callees.items() if c.tool is tool and c.field in wanted
        )

    def call(self, tool: Signature, place: Place) -> str:
        name = f"call{self._givens.tools.index(tool)}_{place}"
        return self._lark.rule(name, lambda: [f"{self._names(tool, [''])[0]} {self._arguments(tool, place.inside)}"])

    def _arguments(self, tool: Signature, place: Place) -> str:
        def options() -> list[str]:
            required, optional = [], []
            for parameter in tool.parameters:
                values, label = self._options(tool, parameter, place), dumps(f"{parameter.name}=")
                if parameter.required:
                    is_alone = len(tool.required) == 1
                    is_settled = self._is_never_asked(tool, parameter) and self._givens.values(tool, parameter)
                    required.append(f"{label}{'?' * is_alone} {either(values if is_settled else [*values, _ASK])}")
                elif values:
                    optional.append(f"{label} {either(values)}")
            # Optional arguments come in order, and only the first of all takes no comma.
            later = [f'(", " {argument})?' for argument in optional]
            if required:
                return [" ".join([' ", " '.join(required), *later, '")"'])]
            return ['")"', *(" ".join([first, *later[n + 1 :], '")"']) for n, first in enumerate(optional))]

        return self._lark.rule(f"arguments{self._givens.tools.index(tool)}_{place}", options)

    def _is_never_asked(self, tool: Signature, parameter: Parameter) -> bool:
        """Whether a value that is given must be used. A wrong name costs a lookup only an error, which is put right."""
        return parameter.kind in self._never_asked or (parameter.kind == "name" and not tool.writes)

    def _labels(self) -> list[str]:
        """The numbers that are written in digits, and not as part of a date."""
        written = {digits.lstrip("0") for digits in re.findall(r"[0-9]+", " ".join(self._givens.texts))}
        return [*(n for n in self._givens.numbers if n in written), *filter(str.isdigit, self._givens.shaped("code"))]

    def _moments(self, tool: Signature, parameter: Parameter) -> list[str]:
        return self._lark.choice(map(dumps, self._givens.values(tool, parameter)))

    def _options(self, tool: Signature, parameter: Parameter, place: Place) -> list[str]:
        """What may stand for a parameter. An optional one that nothing is given for has no options, and is left out."""
        givens, choice = self._givens, self._lark.choice

        def results(kind: str) -> list[str]:
            return self.results(place, kind, parameter.key) if parameter.required else []

        match parameter.kind:
            case "boolean":
                return ['"True"', '"False"']
            case "choice":
                named = [] if tool.writes else givens.choices(parameter)
                return [*choice(map(_literal, named or parameter.schema["enum"])), *results("text")]
            case "number" if parameter.is_label and parameter.required:
                may_be_found = place.variables or any(parameter.key in each.fields for each in self.reads)
                return [*choice(self._labels()), *(results("number") if may_be_found else [])]
            case "number" if not parameter.required:
                return self.amounts(place) if givens.numbers else []
            case "number" if tool.writes and (level := lookups.target(givens)):
                gap = '{} " - {}"' if "down to" in givens.request.lower() else '"{1} - " {0}'
                return [gap.format(present, level) for present in results("number")]
            case "number" if tool.writes:
                return self.amounts(place) if self._amount_is_implied else []
            case "number":
                return [self._sum(place), *choice(digits.lstrip("0") or "0" for digits in self._digits)]
            case "object":
                return [
                    self._lark.json({**parameter.schema, "$defs": tool.spec.parameters.get("$defs", {})}),
                    *results("record"),
                ]
            case "list":
                assert parameter.item
                items = self._options(tool, replace(parameter.item, required=parameter.required), place)
                lists = [f'"[" {either(items)} (", " {either(items)}){{0,11}} "]"'] if items else []
                return [*lists, *results("list")]
            case "prose" if tool.writes and writes.has_nothing_to_say(givens, tool):
                return []
            case "prose" if tool.writes and givens.chinese and _is_title(tool, parameter) and givens.titles:
                return choice(map(dumps, givens.titles))
            case "prose":
                return [*self._prose(place), *results("text"), *["STRING"] * (not tool.writes)]
            case "moment":
                return self._moments(tool, parameter) or results("moment")
        values = givens.values(tool, parameter)
        if parameter.kind == "name" and any(
            t.holds in ("record", "anything") for t in self.reads if t.name in place.bound
        ):
            values = [value for value in values if not any(code in value for code in givens.shaped("code"))]
        literals = ["STRING"] if givens.overflows else choice(map(dumps, values))
        return [*literals, *results(parameter.kind)]


def _is_title(write: Signature, parameter: Parameter) -> bool:
    """Whether it is the first text of something that happens at a time."""
    kinds = [each.kind for each in write.required]
    is_event = "moment" in kinds and not {"email", "phone"} & set(kinds)
    return is_event and parameter in [each for each in write.required if each.kind == "prose"][:1]


def _literal(value: object) -> str:
    return dumps(value) if isinstance(value, str) else repr(value)
