"""Tells a gap of the sandbox from an error that CPython raises too, and says what to write instead.

Where it can, it asks CPython: for the name, or for the same operation on values of the same types. Where it cannot, an
error about the form of a call counts as a gap, since no data causes one. So does one about a type that Monty imitates.
"""

import ast
import builtins
import codecs
import collections
import datetime
import decimal
import importlib
import json
import operator
import re
import sys
from collections.abc import Callable
from typing import Any

from planrail.sandbox.idioms import MODULES

_KNOWN_MODULES = {*MODULES, "base64", "bisect", "hashlib", "os", "sys", "unicodedata"}
_PLAIN: list[Any] = [None, True, 1, 1.5, "a", b"a", [1], (1,), {1: 1}, {1}, frozenset({1}), range(1)]
_IMITATED: list[Any] = [decimal.Decimal(1), decimal.Context(), re.match("", ""), datetime.timedelta(1), datetime.UTC]
_IMITATED += [datetime.date(2000, 1, 1), datetime.datetime(2000, 1, 1), datetime.time(1)]
_IMITATED += [collections.Counter("a"), collections.defaultdict(int), collections.deque([1])]
SAMPLES = {type(each).__name__: each for each in (*_PLAIN, *_IMITATED)}
"""A value of each type, by its name."""
_IMITATED_NAMES = "|".join(type(each).__name__ for each in _IMITATED)

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "divmod()": divmod,
    **dict.fromkeys(("<", "<=", ">", ">="), operator.lt),
}

_NO_ATTRIBUTE = re.compile(r"(module )?'([\w.]+)'(?: object)? has no attribute '(\w+)'")
_NO_IMPORT = re.compile(r"cannot import name '(\w+)' from '(\w+)'|No module named '(\w+)")
_NO_NAME = re.compile(r"name '(\w+)' is not defined")
_OPERANDS = re.compile(
    r"(?:unsupported operand type\(s\) for ([^\s:]+?)=?(?: or pow\(\))?:|'([<>]=?)' not supported between instances of)"
    r" '(?:\w+\.)*(\w+)' and '(?:\w+\.)*(\w+)'"
)
_NOT_JSON = re.compile(r"Object of type (?:\w+\.)*(\w+) is not JSON serializable")
_NOT_A_NUMBER = re.compile(r"(?:could not convert string to (float)|invalid literal for (int)\(\) with base 10): (.*)")
_FORM_OF_CALL = re.compile(r"takes (no|exactly|at most|at least|from|\d)|expected (at most |at least )?\d+ arg|keyword")
_ABOUT_AN_IMITATION = re.compile(rf"(?:'|\bnot |\bgot )(?:\w+\.)*(?:{_IMITATED_NAMES}|__[A-Z]\w+)(?:'|$)")
_MONTYS_OWN = re.compile(r"\b[Mm]onty\b|not (yet )?supported in |not yet (supported|implemented)|backtrack")

_PLAINER = "Compute the value with plainer code."
_INSTEAD = {
    "NamedTuple": "Use collections.namedtuple, a dataclass or a dict.",
    "calendar": 'Use the methods of a date, such as strftime("%b").',
    "cmp_to_key": "Sort with a key that gives a tuple.",
    "dataclasses": "Read the fields by name, and call the class to make a changed copy. Or use a dict.",
    "format_map": "Write text.format(**values).",
    "heapq": "Keep a plain list, and use append, sort, min and pop.",
    "maketrans": "Use replace or re.sub.",
    "move_to_end": "Write items[key] = items.pop(key).",
    "operator": "Write the operator itself, in a lambda if need be.",
    "translate": "Use replace or re.sub.",
    "zoneinfo": "Use timezone(timedelta(hours=...)), or astimezone() for local time.",
}
"""By the name that is missing, or by its module."""


def advice_on(kind: str, message: str) -> str | None:
    """What to tell the model, if this error is a gap of the sandbox or may be one."""
    if kind == "NotImplementedError" and message.startswith("The sandbox cannot"):
        return message
    if kind == "NotImplementedError" and "cannot suspend" in message:
        return (
            "The sandbox cannot call a tool, parse a date, scale a timedelta or use a new pattern from inside this "
            "built-in function. Compute the values first, in a list comprehension or a for loop."
        )
    if kind == "AttributeError":
        return _on_attribute(message)
    if "exceptions can only be called with" in message:
        return "The sandbox cannot give an exception anything but one text. Write, for example, ValueError(str(value))."
    if _MONTYS_OWN.search(message):
        return f"{kind}: {message}. That is a limit of the sandbox, so write it with plainer code."
    advice = _JUDGES[kind](message) if kind in _JUDGES else None
    return advice and f"{kind}: {message}. {advice}"


def type_has(owner: str, name: str) -> bool:
    owner = owner.rpartition(".")[2]
    return owner in SAMPLES and hasattr(type(SAMPLES[owner]), name)


def _module_has(module: str, name: str) -> bool:
    return module in _KNOWN_MODULES and hasattr(importlib.import_module(module), name)


def _works(operation: Callable[..., Any], *args: Any) -> bool:
    try:
        operation(*args)
    except (LookupError, SyntaxError, TypeError, ValueError):
        return False
    return True


def _on_attribute(message: str) -> str | None:
    if not (found := _NO_ATTRIBUTE.search(message)):
        return None
    is_module, owner, name = found.groups()
    is_ordered = owner == "dict" and hasattr(collections.OrderedDict, name)  # A dict stands in for one.
    if not (owner.startswith("__") or is_ordered or (_module_has(owner, name) if is_module else type_has(owner, name))):
        return None
    owner = owner.lstrip("_")
    advice = _INSTEAD.get(name) or _INSTEAD.get(owner)
    if advice or is_module or owner in MODULES:
        return f"The sandbox cannot use {owner}.{name}. {advice or _PLAINER}"
    return (
        f"The sandbox cannot use {owner}.{name} in this way. To pass a method as a value, put its call in a lambda. "
        "Otherwise the sandbox lacks it, so compute the value with plainer code."
    )


def _on_import(message: str) -> str | None:
    if not (found := _NO_IMPORT.match(message)):
        return None
    name, owner, module = found.groups()
    if module in sys.stdlib_module_names:
        return f"The sandbox cannot import it. {_INSTEAD.get(module) or 'It has ' + ', '.join(MODULES) + '.'}"
    if name and _module_has(owner, name):
        return f"The sandbox cannot import it. {_INSTEAD.get(name) or _INSTEAD.get(owner) or _PLAINER}"
    return None


def _on_name(message: str) -> str | None:
    found = _NO_NAME.match(message)
    return f"The sandbox cannot use this built-in. {_PLAINER}" if found and hasattr(builtins, found[1]) else None


def _on_encoding(message: str) -> str | None:
    before, _, name = message.partition("unknown encoding: ")
    return "The sandbox cannot use it. Use UTF-8." if not before and _works(codecs.lookup, name) else None


def _on_value(message: str) -> str | None:
    found = _NOT_A_NUMBER.fullmatch(message)
    if found and _works(lambda: (float if found[1] else int)(ast.literal_eval(found[3]))):
        return "The sandbox cannot read these digits. Replace them with 0 to 9 first."
    return None


def _on_type(message: str) -> str | None:
    convert = "Convert the values first, for example with int, float, str, list or dict."
    if found := _OPERANDS.match(message):
        operation = _OPERATORS.get(found[1] or found[2])
        operands = [SAMPLES[name] for name in found.groups()[2:] if name in SAMPLES]
        is_gap = operation is not None and len(operands) == 2 and _works(operation, *operands)
        return f"The sandbox cannot combine these types. {convert}" if is_gap else None
    if found := _NOT_JSON.match(message):
        is_gap = found[1] not in SAMPLES or _works(json.dumps, SAMPLES[found[1]])
        return "The sandbox cannot write it as JSON. Make it a list or a dict first." if is_gap else None
    if _FORM_OF_CALL.search(message):
        return "The sandbox may take fewer forms of a call than Python. Check the arguments, and use the plainest form."
    if _ABOUT_AN_IMITATION.search(message) or message.startswith("'float' object cannot be interpreted"):
        return f"The sandbox may take fewer types here than Python. {convert}"
    return None


_JUDGES: dict[str, Callable[[str], str | None]] = {
    "ImportError": _on_import,
    "LookupError": _on_encoding,
    "ModuleNotFoundError": _on_import,
    "NameError": _on_name,
    "TypeError": _on_type,
    "ValueError": _on_value,
}
