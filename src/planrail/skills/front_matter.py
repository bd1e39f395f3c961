"""The front matter of a SKILL.md. Much of what is published is not valid YAML, and other clients read it anyway."""

import re
from collections.abc import Iterator
from textwrap import dedent
from typing import Any

from planrail.errors import UsageError

MAX_CHARS = 30_000

_MAX_PREAMBLE_CHARS = 2000

_OPENING = re.compile(r"^[ \t]*---[ \t]*\n", re.MULTILINE)
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*$", re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+)[ \t]*[:：]", re.MULTILINE)


def split(text: str) -> tuple[str, str]:
    """The front matter, which is empty if there is none, and the body."""
    text = text.lstrip()
    if not (opening := _opening_in(text)):
        return "", text.strip()
    if not (closing := _CLOSING.search(text, opening.end())):
        raise UsageError("its front matter is not closed. End it with a line of three dashes.")
    if closing.start() > MAX_CHARS:
        raise UsageError(f"its front matter is over {MAX_CHARS:,} characters. Move the details into the body.")
    return text[opening.end() : closing.start()], (text[: opening.start()] + text[closing.end() :]).strip()


def _opening_in(text: str) -> re.Match[str] | None:
    """A licence or a title may stand above it. There, dashes are only a rule unless a skill's fields follow."""
    for opening in _OPENING.finditer(text, 0, _MAX_PREAMBLE_CHARS):
        if opening.start() == 0:
            return opening
        closing = _CLOSING.search(text, opening.end(), MAX_CHARS)
        block = text[opening.end() : closing.start()] if closing else ""
        is_an_example = "```" in text[: opening.start()]
        if not is_an_example and _FIELD.match(block) and {"name", "description"} & {*_FIELD.findall(block)}:
            return opening
    return None


def fields_in(front_matter: str) -> dict[str, str]:
    """Each top-level field as text. One that YAML does not read as text is taken as it is written."""
    whole = _as_mapping(front_matter)
    fields = {name: value for name, value in whole.items() if isinstance(value, str)}
    for name, written in _written_fields(dedent(front_matter)):
        if name not in fields:
            value = _as_mapping(f"value: {written}").get("value")
            fields[name] = value if isinstance(value, str) else _unquoted(written.strip())
    return {name.lower(): " ".join(value.split()) for name, value in fields.items()}


def _as_mapping(text: str) -> dict[str, Any]:
    import yaml

    try:
        data = yaml.load(text, yaml.BaseLoader)  # With this loader `no` and `2048` stay text.
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        return {}
    return data if isinstance(data, dict) else {}


def _written_fields(front_matter: str) -> Iterator[tuple[str, str]]:
    _, *parts = _FIELD.split(front_matter)
    return zip(parts[::2], parts[1::2], strict=True)


def _unquoted(text: str) -> str:
    return text[1:-1] if text[:1] in ("'", '"') and text.endswith(text[0]) else text
