"""A GBNF grammar for short programs, in which every call names a real function with the parameters that it has.

It leaves identifiers and numbers free. Restricting them would turn a guess into a real but wrong value.

The alternatives did no better for SmolLM3 on request 2 of WorkBench's 26 simple kinds. A grammar of any Python also
solved 6, but 39 of its 60 programs failed, against 11 of 51. Monty's type checker found no real error that running the
program did not, and flagged no harmful program. Nearby routines as examples cannot be cached, and took over ten times
as long on the two tasks that were tried.
"""

from collections.abc import Mapping
from typing import Any

from planrail._json import dumps
from planrail._schema import alternatives
from planrail.messages import ToolSpec
from planrail.sandbox.stubs import identifier, parameters_of

_MAX_LINES = 8
_MAX_OPERATORS = 20
_PYTHON_FUNCTIONS = (
    "abs all any ask dict enumerate float int len list max min next print range reversed round set sorted str sum zip "
    "date datetime timedelta"
)

_RULES = rf"""
program ::= comment "\n" statement "\n" (indent statement "\n"){{0,{_MAX_LINES - 1}}}
indent ::= "    "{{0,3}}
comment ::= "# " [^\n`]+
statement ::= (target (" = " | " " [-+*/] "= "))? expression | ("if " | "elif ") expression ":" | "else:" | (
    "for " names " in " expression ":") | "break" | imports
imports ::= "from datetime import " names | "import " ("datetime" | "math" | "re")
target ::= names | name "[" expression "]"
names ::= name (", " name)?
name ::= [a-zA-Z_] [a-zA-Z0-9_]*
expression ::= term (operator term){{0,{_MAX_OPERATORS}}}
sign ::= [-+*/%<>] | "**" | "//" | [=!<>] "="
operator ::= sign | " " (
    sign | "and" | "or" | "in" | "not in" | "is" | "is not" | "if" | "else" | "for " names " in") " "
term ::= ("-" | "not " | "lambda " name ": ")? (atom | tool) ("." name ("(" arguments ")")? | "[" index "]")*
index ::= expression | expression? ":" expression?
atom ::= name | number | string | python "(" arguments ")" | "(" items ")" | "[" items? "]" | "{{" pairs? "}}"
items ::= expression (", " expression)*
pairs ::= expression ": " expression (", " expression ": " expression)*
arguments ::= ((name "=")? expression (", " (name "=")? expression)*)?
number ::= [0-9]{{1,16}} ("." [0-9]{{1,10}})?
string ::= "f"? ("\"" ([^"\\\n] | "\\" [^\n])* "\"" | "'" ([^'\\\n] | "\\" [^\n])* "'")
variable ::= name ("." name | "[" index "]")*
python ::= {" | ".join(map(dumps, _PYTHON_FUNCTIONS.split()))}
"""


def program_rules(functions: Mapping[str, ToolSpec]) -> str:
    """The rule `program` and those that it needs."""
    calls = [f'{dumps(name + "(")} {_arguments(spec)} ")"' for name, spec in functions.items()]
    return f"{_RULES}tool ::= {' | '.join(calls) or 'name'}\n"


def _arguments(spec: ToolSpec) -> str:
    parameters = parameters_of(spec)
    if not parameters:
        return "arguments" if spec.parameters.get("additionalProperties") else ""
    each = {}
    for name, schema in parameters.items():
        keyword = dumps(identifier(name) + "=")
        value = _value(schema, spec.parameters)
        # Where any expression could stand, a keyword that the tool lacks would come out as `keyword==value`.
        is_required = name in (spec.parameters.get("required") or ())
        each[name] = f"{keyword}? {value}" if is_required else f"({keyword} {value} | string | number)"
    return argument_list(spec, each)


def argument_list(spec: ToolSpec, each: Mapping[str, str]) -> str:
    """The required arguments in their order, and then any of the others. `each` has the rule for each parameter."""
    required = spec.parameters.get("required") or ()
    first = ' ", " '.join(rule for name, rule in each.items() if name in required)
    others = [rule for name, rule in each.items() if name not in required]
    if not others:
        return first
    other = f"({' | '.join(others)})"
    more = f'(", " {other}){{0,{len(others) - (0 if first else 1)}}}'
    return f"{first} {more}" if first else f"({other} {more})?"


def _value(schema: Any, root: dict[str, Any]) -> str:
    kinds = [each for each in alternatives(schema, root) if each.get("type") not in (None, "null")]
    choices = [choice for each in kinds for choice in each.get("enum") or [None]]
    if not choices or not all(isinstance(choice, str) for choice in choices):
        return "expression"
    return f"({' | '.join(dumps(dumps(choice)) for choice in choices)} | variable)"
