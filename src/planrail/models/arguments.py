"""A call's arguments from the text that a model wrote. Malformed JSON is repaired; cut-off JSON never is."""

import json
import math
import re
from typing import Any, NoReturn

from planrail._json import dumps
from planrail._text import clip

CUT_OFF = "The call was cut off before its arguments ended, so it did not run. Send it again, complete and shorter."

_MAX_REPAIR_CHARACTERS = 100_000
_MAX_DEPTH = 64
_FENCE = re.compile(r"\A```\w*|```\Z")
_TOKEN = re.compile(r"""(?s)"[^"\\]*(?:\\.[^"\\]*)*"|(?<!\w)'[^'\\]*(?:\\.[^'\\]*)*'|["{}\[\]]""")
_DIGITS = re.compile(r"\\u[0-9a-fA-F]{4}|(\d+)")


class BadArguments(ValueError):
    """Its message tells the model what to do."""


def _refuse_constant(name: str) -> NoReturn:
    raise BadArguments(f"{name} is not a JSON value. Send the call again with a real number.")


def _finite(digits: str) -> float:
    if math.isinf(number := float(digits)):
        raise BadArguments(f"{clip(digits, 40)} is too large a number. Send the call again with a smaller one.")
    return number


_DECODER = json.JSONDecoder(strict=False, parse_constant=_refuse_constant, parse_float=_finite)


def end_of_json(text: str, start: int = 0) -> int | None:
    """Where the object or array that opens at `start` closes, or `None` if it never does."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if token[0] == '"' or depth > _MAX_DEPTH:
            return None
        depth += (token[0] in "{[") - (token[0] in "}]")
        if depth <= 0:
            return token.end()
    return None


def read_json(text: str) -> Any:
    """One whole JSON value, with slips such as single quotes and trailing commas repaired."""
    try:
        return _DECODER.decode(text)
    except BadArguments:
        raise
    except (ValueError, RecursionError):
        if len(text) > _MAX_REPAIR_CHARACTERS:
            raise _not_an_object(text) from None
    from json_repair import repair_json

    try:
        value = repair_json(text, return_objects=True, skip_json_loads=True)
    except (ValueError, RecursionError):
        raise _not_an_object(text) from None
    # A repair that loses or changes a figure, as of `3*4` or `1,000`, is a guess.
    if not value or _figures(text) != _figures(dumps(value)) or re.search(r":\s*-?\d+,\d", text):
        raise _not_an_object(text)
    return value


def _figures(text: str) -> list[str]:
    return [digits.strip("0") for digits in _DIGITS.findall(text) if digits.strip("0")]


def read_arguments(text: str, *, may_close: bool = False) -> dict[str, Any]:
    """Raises `BadArguments`. `may_close` allows a missing last brace after a finished value."""
    text = _FENCE.sub("", text.strip()).strip()
    found: list[dict[str, Any]] = []
    rest = text
    while rest.startswith("{"):
        end = end_of_json(rest)
        if end is None and may_close and rest[-1] in '"]}' and end_of_json(rest + "}"):
            rest, end = rest + "}", len(rest) + 1
        if end is None:
            raise BadArguments(CUT_OFF)
        value = read_json(rest[:end])
        if not isinstance(value, dict):
            raise _not_an_object(text)
        # Proxies repeat the arguments, and some servers send `{}` before the real ones.
        if value and value not in found:
            found.append(value)
        if len(found) > 1:
            raise BadArguments("The arguments hold several JSON objects. Send one call for each.")
        rest = rest[end:].lstrip()
    if rest.strip("}] \n") or (text and rest == text):
        raise _not_an_object(text)
    return found[0] if found else {}


def _not_an_object(text: str) -> BadArguments:
    return BadArguments(f"The arguments are not a valid JSON object: {clip(text, 200)}. Send the call again with one.")
