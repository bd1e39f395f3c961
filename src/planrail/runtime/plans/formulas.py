"""Expressions over references, as in `expr`, `when` and `expect`. A result is a value there, never source text."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from planrail.plans import REFERENCE, look_up
from planrail.tools.expressions import check_syntax, evaluate

# Models quote a reference that holds text, as they would in a template.
_OPERAND = re.compile(rf"""(?P<quote>["']?)(?P<reference>{REFERENCE.pattern})(?P=quote)""")


def compute(formula: str, results: Mapping[str, Any]) -> Any:
    """The exact value, with numbers as fractions."""
    return evaluate(*_with_names(formula, lambda reference: look_up(reference, results)))


def check_formula(formula: str) -> None:
    check_syntax(_with_names(formula, lambda _: None)[0])


def _with_names(formula: str, value_of: Callable[[re.Match[str]], Any]) -> tuple[str, dict[str, Any]]:
    names: dict[str, Any] = {}

    def name(operand: re.Match[str]) -> str:
        reference = REFERENCE.fullmatch(operand["reference"])
        assert reference is not None
        variable = f"result_{len(names)}"
        names[variable] = value_of(reference)
        return f" {variable} "

    return _OPERAND.sub(name, formula), names
