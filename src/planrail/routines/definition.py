"""`Routine`: a function's source, with what its signature and its docstring say."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from planrail._json import as_text
from planrail.messages import ToolSpec
from planrail.routines.parameters import Parameter, as_python, literal

PLACEHOLDER = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class Example:
    request: str
    args: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Definition:
    """One routine, as it was read."""

    name: str
    source: str = field(repr=False)
    """The function, after the imports, constants and helpers that it uses."""
    summary: str
    """The docstring's first line, with `{parameter}` where a value goes."""
    details: str = field(default="", repr=False)
    parameters: tuple[Parameter, ...] = field(default=(), repr=False)
    examples: tuple[Example, ...] = field(default=(), repr=False)
    file: str = field(default="", repr=False)
    line: int = field(default=1, repr=False)
    file_lines: tuple[int, ...] = field(default=(), repr=False, compare=False)
    """For each line of `source`, its line in the file."""
    code: tuple[ast.stmt, ...] = field(default=(), repr=False, compare=False)
    """The statements of `source`, with their lines in the file."""
    needs: Mapping[str, int] = field(default_factory=dict, repr=False)
    """The names that `source` uses and does not define, each with its first line in the file."""

    @cached_property
    def spec(self) -> ToolSpec:
        schema = {
            "type": "object",
            "properties": {each.name: each.schema for each in self.parameters},
            "required": [each.name for each in self.parameters if each.is_required],
            "additionalProperties": False,
        }
        return ToolSpec(self.name, " ".join(filter(None, [self.summary, self.details])), schema)

    @property
    def unused_parameters(self) -> list[str]:
        used = {each.id for each in ast.walk(self.code[-1]) if isinstance(each, ast.Name)}
        return [each.name for each in self.parameters if each.name not in used]

    @property
    def signature(self) -> str:
        parts = [
            f"{each.name}: {each.annotation}" + ("" if each.is_required else f" = {as_python(each.schema['default'])}")
            for each in self.parameters
        ]
        return f"{self.name}({', '.join(parts)})"

    def arguments(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """JSON arguments as the function gets them. Raises `ValueError` if they do not fit its signature."""
        parameters = {each.name: each for each in self.parameters}
        if unknown := [name for name in args if name not in parameters]:
            raise ValueError(f"{self.name} has no parameter {unknown[0]}. It is {self.signature}")
        if missing := [each.name for each in self.parameters if each.is_required and each.name not in args]:
            raise ValueError(f"{self.name} needs a value for {', '.join(missing)}. It is {self.signature}")
        return {name: parameters[name].read(value) for name, value in args.items()}

    def read_call(self, call: ast.Call) -> dict[str, Any]:
        """The JSON arguments of a call that is written with plain values. Raises `ValueError`."""
        if len(call.args) > len(self.parameters):
            raise ValueError(f"{self.name} is given too many values. It is {self.signature}")
        args = {each.name: literal(node) for each, node in zip(self.parameters, call.args, strict=False)}
        args |= {keyword.arg or "**": literal(keyword.value) for keyword in call.keywords}
        self.arguments(args)
        return args

    def write_call(self, args: Mapping[str, Any]) -> str:
        given = [f"{each.name}={as_python(args[each.name])}" for each in self.parameters if each.name in args]
        return f"{self.name}({', '.join(given)})"

    def sentence(self, args: Mapping[str, Any]) -> str:
        """The first line with these values in it. A value that has no place there follows it, so none is hidden."""
        values = {each.name: each.schema.get("default") for each in self.parameters} | dict(args)
        placed = set(PLACEHOLDER.findall(self.summary))
        filled = PLACEHOLDER.sub(lambda match: _in_words(values[match[1]]), self.summary)
        others = ", ".join(f"{name}: {_in_words(value)}" for name, value in args.items() if name not in placed)
        return f"{filled} ({others})" if others else filled


def _in_words(value: Any) -> str:
    """On one line, so that a value cannot pass for another line of a question."""
    text = ", ".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
    return " ".join(text.split())
