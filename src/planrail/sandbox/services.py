"""What a program has CPython do for it, because Monty would do it differently. Each is pure, and quick on any input."""

import collections
import datetime
import decimal
import importlib
import re
import time
from collections.abc import Callable
from typing import Any

import pydantic_monty as monty

from planrail.sandbox.idioms import DATE_METHODS
from planrail.sandbox.patterns import Unsupported, template_parts, translate

_MAX_TEXT_CHARS = 20_000
_MODULES = "base64 bisect collections copy csv dataclasses datetime decimal functools hashlib itertools json math "
_MODULES += "os random re statistics sys time typing unicodedata"
_KINDS: list[type] = [bool, bytes, dict, float, frozenset, int, list, range, set, str, tuple, re.Match, decimal.Decimal]
_KINDS += [datetime.date, datetime.datetime, datetime.time, datetime.timedelta, datetime.timezone, decimal.Context]
_KINDS += [collections.Counter, collections.defaultdict, collections.deque]
_TYPES = {kind.__name__: kind for kind in _KINDS}
_NO_ATTRIBUTE = re.compile(r"(module )?'([\w.]+)'(?: object)? has no attribute '(\w+)'")
_MONTYS_OWN = re.compile(r"\b[Mm]onty\b|not (yet )?supported in |not yet (supported|implemented)|backtrack")


def serve(name: str = "", *args: Any) -> monty.ExternalResult:
    """The result of one of the prelude's calls of `__service`."""
    try:
        if any(isinstance(each, str) and len(each) > _MAX_TEXT_CHARS for each in args):
            raise Unsupported(f"A pattern, a replacement or a date can have {_MAX_TEXT_CHARS:,} characters")
        return {"return_value": _SERVICES[name](*args)}
    except re.error as error:
        return {"exc_type": "re.PatternError", "message": str(error)}
    except (Unsupported, RecursionError) as error:
        return {"exception": NotImplementedError(f"The sandbox cannot run this. {error}.")}
    except Exception as error:  # The arguments are a program's, and so is the error.
        return {"exception": error}


def advice_on(kind: str, message: str) -> str | None:
    """What to tell the model, if this error is a lack of the sandbox and CPython would not have raised it."""
    if kind == "NotImplementedError" and message.startswith("The sandbox cannot"):
        return message
    if kind == "NotImplementedError" and "cannot suspend" in message:
        return (
            "The sandbox cannot call a tool, parse a date or use a new pattern from inside this built-in function. "
            "Compute the values first, in a list comprehension or a for loop."
        )
    if kind == "AttributeError" and (found := _NO_ATTRIBUTE.search(message)):
        is_module, owner, name = found.groups()
        if owner.startswith("__") or (_module_has(owner, name) if is_module else _type_has(owner, name)):
            return (
                f"The sandbox cannot use {owner.lstrip('_')}.{name} in this way. If it is a method, call it directly "
                "or in a lambda. If that fails too, compute the value with plainer code."
            )
    if kind != "AttributeError" and _MONTYS_OWN.search(message):
        return f"{kind}: {message}. That is a limit of the sandbox, so write it with plainer code."
    return None


def _type_has(owner: str, name: str) -> bool:
    kind = _TYPES.get(owner.rpartition(".")[2])
    return kind is not None and hasattr(kind, name)


def _module_has(module: str, name: str) -> bool:
    return module in _MODULES.split() and hasattr(importlib.import_module(module), name)


def _date_method(owner: Any, name: str, *args: Any) -> Any:
    """`owner` is a date, or the name of a class of `datetime`, or "time module"."""
    if name not in DATE_METHODS:
        raise AttributeError(name)
    if isinstance(owner, str):
        owner = time if owner == "time module" else _TYPES[owner]
    result = getattr(owner, name)(*args)
    return tuple(result) if isinstance(result, tuple) else result


_SERVICES: dict[str, Callable[..., Any]] = {
    "advice": advice_on,
    "date": _date_method,
    "has": _type_has,
    "pattern": translate,
    "template": template_parts,
}
