"""The part of a plan's grammar that says what may stand as a value: calls, their arguments, arithmetic and text."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from planrail.guards.language.words import name_parts
from planrail.strategies.lines import intent
from planrail.strategies.lines.aliases import callees, topic
from planrail.strategies.lines.givens import MAX_PHRASES, Givens
from planrail.strategies.lines.lark import Lark, either
from planrail.strategies.lines.signatures import Parameter, Signature, may_give
from planrail.types.codec import dumps

MAX_DEPTH = 3

_ASK = '"ask()"'
_DIVISORS = ("2", "3", "4", "5")


class Place(NamedTuple):
    """Where in a program a value stands."""

    variables: str
    """The terminal for the names that have a value here, if any do."""
    depth: int = 0

    @property
    def inside(self) -> "Place":
        return Place(self.variables, self.depth + 1)

    def __str__(self) -> str:
        return f"_{self.variables.lower()}_{self.depth}"


def conversion_factors(givens: Givens) -> list[str]:
    return re.findall(r"[0-9.]+(?:e\+\d+)?", " ".join(givens.conversions))


class Values:
    """A method that returns a list returns the alternatives, and there may be none."""

    def __init__(self, givens: Givens, lark: Lark) -> None:
        self._givens = givens
        self._lark = lark
        is_timely = intent.mentions_time(givens)
        self.reads = [tool for tool in givens.tools if not tool.writes and (tool.holds != "clock" or is_timely)]
        self.callable = [tool for tool in self.reads if intent.can_call(givens, tool)]
        self._callees = callees(givens.tools)
        self._never_asked = ["moment", "email", "url", *(["name"] if intent.target(givens) else [])]
        self._name_parameters = {p.key for tool in givens.tools for p in tool.parameters if p.kind == "name"}
        self._amount_is_implied = intent.amount_is_implied(givens)
        self._digits = re.findall(r"[0-9]+", " ".join(givens.texts[:2]))[:200]

    def assigned(self, place: Place, writes: list[Signature]) -> list[str]:
        values = [*self.amounts(place), *self.results(place)]
        if any(p.kind == "prose" for tool in writes for p in tool.parameters):
            values += self._prose(place)
        values += [f'"[" {amount} (", " {amount}){{0,11}} "]"' for amount in self.amounts(place)]
        if calls := [self.call(tool, Place("NAME", 1)) for tool in self.reads if self._can_start(tool)]:
            values += [f'"[" {either(calls)} " for x in " {rows} "]"' for rows in self.results(place, "list")]
        return [self._lark.rule(f"value{place}", lambda: values)] if values else []

    def results(self, place: Place, kind: str = "any") -> list[str]:
        """Variables, and the lookups and fields that may give this kind of value."""
        holds = kind if kind in ("any", "number", "record", "list") else "text"
        tools = [tool for tool in self.reads if place.depth < MAX_DEPTH and self._can_start(tool)]
        options = [f"{place.variables} FIELD{{0,3}}"] if place.variables else []
        for tool in tools:
            call = self.call(tool, place)
            if (holds == "any" or tool.holds in (holds, "anything")) and may_give(kind, f"{tool.name} {tool.summary}"):
                options.append(call)
            # A field that another tool takes as a name is no number.
            fields = [
                f for f in tool.fields if may_give(kind, f) and (kind != "number" or f not in self._name_parameters)
            ]
            keys = self._lark.choice(form for field in fields for form in (f".{field}", f"[{dumps(field)}]"))
            if keys and tool.holds != "list":
                options.append(f"{call} {keys[0]} FIELD{{0,2}}")
                options += [f"{name} {self._arguments(tool, place.inside)}" for name in self._names(tool, fields)]
            elif tool.holds == "list" or (tool.holds in ("record", "anything") and not tool.fields):
                options.append(f"{call} FIELD{{1,3}}")
        return [self._lark.rule(f"{kind}{place}", lambda: options)] if options else []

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
        if first := [*self.amounts(place), *self.results(place, "list")]:
            yield f'FUNCTION {either(first)} (", " {total}){{0,9}} ")"'

    def _operand(self, place: Place) -> str:
        percent = ["100"] if re.search(r"%|％|per ?cent|百分|比例|率", self._givens.request) else []
        constants = self._lark.choice(["1", *percent, *conversion_factors(self._givens)])
        return self._lark.rule(f"operand{place}", lambda: [*self._known_numbers(place), *constants])

    def term(self, place: Place) -> str:
        [divisor] = self._lark.choice(_DIVISORS)
        return self._lark.rule(f"term{place}", lambda: [f"OPERATOR {self._operand(place)}", f'" / " {divisor}'])

    def _sum(self, place: Place) -> str:
        return self._lark.rule(f"sum{place}", lambda: [f"{self._operand(place)} {self.term(place)}{{0,12}}"])

    def amounts(self, place: Place) -> list[str]:
        """Arithmetic that starts from something known, so that a constant alone cannot pass for a fact."""
        if not (known := self._known_numbers(place)):
            return []
        return [self._lark.rule(f"amount{place}", lambda: [f"{either(known)} {self.term(place)}{{0,12}}"])]

    def tests(self, place: Place) -> list[str]:
        tests = [f"{amount} COMPARISON {self._sum(place)}" for amount in self.amounts(place)]
        phrases = self._lark.choice(map(dumps, self._givens.phrases[:MAX_PHRASES]))
        tests += [f"{text} COMPARISON {phrase}" for text in self.results(place, "text") for phrase in phrases]
        return [self._lark.rule(f"test{place}", lambda: tests)] if tests else []

    def _prose(self, place: Place) -> list[str]:
        """Text whose only figures are the request's own and those of results."""
        words = ["WORDS", *self._lark.choice(self._digits)]
        quotes = [f'"{{" {value} "}}"' for value in (*self.amounts(place), *self.results(place))]
        template = rf'"f\"" {either([*words, *quotes])}{{1,24}} "\""'
        # After a lookup, text that cannot quote it would have to make its value up.
        return [template] if place.variables else [template, rf'"\"" {either(words)}{{1,12}} "\""']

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
                    is_alone = sum(other.required for other in tool.parameters) == 1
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

    def _moments(self, tool: Signature, parameter: Parameter) -> list[str]:
        return self._lark.choice(map(dumps, self._givens.values(tool, parameter)))

    def _options(self, tool: Signature, parameter: Parameter, place: Place) -> list[str]:
        """What may stand for a parameter. An optional one that nothing is given for has no options, and is left out."""
        givens, choice = self._givens, self._lark.choice

        def results(kind: str) -> list[str]:
            return self.results(place, kind) if parameter.required else []

        match parameter.kind:
            case "boolean":
                return ['"True"', '"False"']
            case "choice":
                return [
                    *choice(
                        map(
                            _literal, (givens.choices(parameter) if not tool.writes else []) or parameter.schema["enum"]
                        )
                    ),
                    *results("text"),
                ]
            case "number" if not parameter.required:
                return self.amounts(place) if givens.numbers else []
            case "number" if tool.writes and (level := intent.target(givens)):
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
            case "prose":
                return [*self._prose(place), *results("text"), *["STRING"] * (not tool.writes)]
            case "moment":
                return self._moments(tool, parameter) or results("moment")
        literals = ["STRING"] if givens.overflows else choice(map(dumps, givens.values(tool, parameter)))
        return [*literals, *results(parameter.kind)]


def _literal(value: object) -> str:
    return dumps(value) if isinstance(value, str) else repr(value)
