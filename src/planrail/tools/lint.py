"""Points out what a tool's definition lacks. It counts and compares, and does not judge the wording."""

import re

from planrail.language.words import keywords
from planrail.messages import ToolSpec

MAX_DESCRIPTION_CHARS = 1024
_MIN_KEYWORDS = 5
"""Fewer hardly say what a tool does and also what it gives."""
_PORTABLE_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def weaknesses(spec: ToolSpec) -> list[str]:
    """One sentence for each weakness, with its remedy. Empty for a well-described tool."""
    found = []
    if not _PORTABLE_NAME.fullmatch(spec.name):
        found.append("Many endpoints refuse this name: use up to 64 ASCII letters, digits, '_' and '-'.")
    text = spec.description.strip()
    if not text:
        return [*found, "No description: say what it does, what it takes, what it returns and when to use it."]
    if unexplained := _unexplained_parameters(spec):
        found.append(f"Nothing on the input: describe {', '.join(unexplained)}.")
    if len(keywords(text)) < _MIN_KEYWORDS:
        found.append("Only a few words: say what it does, what the output is and when to use it.")
    if len(text) > MAX_DESCRIPTION_CHARS:
        found.append(f"The description has {len(text):,} characters and is sent with every call: shorten it.")
    return found


def _unexplained_parameters(spec: ToolSpec) -> list[str]:
    mentioned = set(keywords(spec.description))
    return [
        name
        for name, schema in (spec.parameters.get("properties") or {}).items()
        if not (isinstance(schema, dict) and schema.keys() & {"description", "enum", "const"})
        and not mentioned.intersection(keywords(name))
    ]
