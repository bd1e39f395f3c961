"""References to results, `{{id.field[0]}}`. They are expanded once: what a result holds is never read as one."""

import re
from collections.abc import Mapping
from typing import Any

from planrail.types.codec import as_text
from planrail.types.errors import PlanError
from planrail.types.text import clip
from planrail.types.values import map_strings, strings_in

REFERENCE = re.compile(r"\{\{\s*([\w-]+)((?:\.[^{}.\[\]]+?|\[[^{}\[\]]+\])*)\s*\}\}")
_ACCESSOR = re.compile(r"\.([^.\[]+)|\[\s*[\"']?(.*?)[\"']?\s*\]")


def reference_to(step_id: str, path: str = "") -> str:
    return "{{" + step_id + path + "}}"


def referenced(value: Any) -> list[str]:
    """The ids that a value refers to, each once, in order."""
    return list(dict.fromkeys(match[1] for text in strings_in(value) for match in REFERENCE.finditer(text)))


def look_up(reference: re.Match[str], results: Mapping[str, Any]) -> Any:
    """The value of one reference. The error says what is there instead, so that a model can correct it."""
    if reference[1] not in results:
        raise PlanError(f"{reference[0]} refers to '{reference[1]}', which has no result.")
    value = results[reference[1]]
    for dotted, bracketed in _ACCESSOR.findall(reference[2]):
        part = (dotted or bracketed).strip()
        if isinstance(value, dict) and part in value:
            value = value[part]
        elif isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", part) and -len(value) <= int(part) < len(value):
            value = value[int(part)]
        elif isinstance(value, list) and value and all(isinstance(row, dict) and part in row for row in value):
            value = [row[part] for row in value]
        else:
            raise PlanError(f"{reference[0]} does not exist: there is no '{part}' in {_describe(value)}.")
    return value


def _describe(value: Any) -> str:
    if isinstance(value, dict):
        return f"an object with the fields {clip(', '.join(value), 300) or '(none)'}"
    if isinstance(value, list):
        return f"a list of {len(value)}"
    return f"the value {clip(as_text(value), 80)}"


def resolve(value: Any, results: Mapping[str, Any]) -> Any:
    """Replace references at any depth. One that is the whole string keeps its type."""

    def expand(text: str) -> Any:
        if whole := REFERENCE.fullmatch(text.strip()):
            return look_up(whole, results)
        return REFERENCE.sub(lambda match: as_text(look_up(match, results)), text)

    return map_strings(value, expand)


def fill_in(goal: str, inputs: Mapping[str, Any]) -> str:
    """A plan's goal with the values of its inputs. Any other reference stays as it is."""
    return REFERENCE.sub(lambda found: as_text(look_up(found, inputs)) if found[1] in inputs else found[0], goal)
