"""A GBNF grammar under which a model can write only one valid call of a routine, or say that none fits."""

from collections.abc import Sequence
from typing import Any

from planrail._json import dumps
from planrail.routines.definition import Definition
from planrail.routines.parameters import Parameter, as_python

NONE = "none()"

_VALUES = r"""
string ::= "\"" ([^"\\\n] | "\\" ["\\n])* "\""
integer ::= "-"? [0-9]{1,15}
number ::= integer ("." [0-9]{1,10})?
boolean ::= "True" | "False"
date ::= "\"" [0-9]{4} "-" [01] [0-9] "-" [0-3] [0-9] "\""
"""


def call_grammar(routines: Sequence[Definition]) -> str:
    calls = [f'{dumps(each.name + "(")} {_arguments(each.parameters)} ")"' for each in routines]
    return f"root ::= {' | '.join([dumps(NONE), *calls])}{_VALUES}"


def _arguments(parameters: Sequence[Parameter]) -> str:
    """The required ones, and then any of the others, each in the order of the signature."""
    required = [_argument(each) for each in parameters if each.is_required]
    others = [_argument(each) for each in parameters if not each.is_required]
    if required or not others:
        return ' ", " '.join(required) + _any_of(others)
    return f"({' | '.join(first + _any_of(others[at + 1 :]) for at, first in enumerate(others))})?"


def _any_of(arguments: Sequence[str]) -> str:
    return "".join(f' (", " {each})?' for each in arguments)


def _argument(parameter: Parameter) -> str:
    value = _value(parameter.schema)
    name = dumps(f"{parameter.name}=")
    return f'{name} ({value} | "None")' if parameter.takes_none else f"{name} {value}"


def _value(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return f"({' | '.join(dumps(as_python(each)) for each in schema['enum'])})"
    if schema["type"] == "array":
        item = _value(schema["items"])
        return f'("[" ({item} (", " {item})*)? "]")'
    return str(schema.get("format", schema["type"]))
