"""Writes a grammar in llguidance's Lark, which llama.cpp decodes under."""

from collections.abc import Callable, Iterable
from typing import Any

from planrail._json import digest, dumps
from planrail.models.local.calls import json_rule

HEADER = "%llguidance {}"


def any_of(texts: Iterable[str]) -> str:
    return " | ".join(map(dumps, dict.fromkeys(texts)))


def either(options: list[str]) -> str:
    return f"({' | '.join(options)})"


class Lark:
    """Each method adds to the grammar and returns the name of what it added."""

    def __init__(self) -> None:
        self._rules: dict[str, str] = {}
        self._terminals: dict[str, str] = {}

    def rule(self, name: str, options: Callable[[], Iterable[str]]) -> str:
        """`options` is called only the first time, so rules may refer to each other in circles."""
        if name not in self._rules:
            self._rules[name] = ""
            self._rules[name] = " | ".join(options())
        return name

    def choice(self, texts: Iterable[str]) -> list[str]:
        """A terminal for any one of these texts, or nothing if there are none."""
        options = any_of(texts)
        return [self._terminals.setdefault(options, f"T{len(self._terminals)}")] if options else []

    def json(self, schema: dict[str, Any]) -> str:
        return self.rule(f"json_{digest(schema)}", lambda: [json_rule(schema)])

    def __str__(self) -> str:
        terminals = {name: options for options, name in self._terminals.items()}
        return "\n".join([HEADER, *(f"{name}: {body}" for name, body in (self._rules | terminals).items())])
