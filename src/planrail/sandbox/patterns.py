"""Writes a regular expression, as CPython reads it, in terms that mean the same to Monty's engine.

The matching stays in the sandbox, where a slow pattern uses the program's time and not the host's.
"""

import re
import warnings
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

_parser: Any = import_module("re._parser")

_CLASSES = {"DIGIT": r"\d", "SPACE": r"\s\x1c-\x1f"}
_ASCII_CLASSES = {"DIGIT": "0-9", "SPACE": r"\x09-\x0d\x20", "WORD": "0-9A-Za-z_"}
_DOTTED_AND_DOTLESS_I = "iI\u0130\u0131"
"""CPython takes all four for one letter when it ignores case."""


class Unsupported(Exception):
    """Monty cannot match this as CPython would. The message says what to write."""


@lru_cache(maxsize=256)
def translate(pattern: str, flags: int) -> dict[str, Any]:
    """The pattern for Monty, and the facts about it that the prelude needs."""
    if not isinstance(pattern, str):
        raise Unsupported("A pattern must be a str, so decode any bytes first")
    with warnings.catch_warnings(action="ignore"):
        compiled = re.compile(pattern, flags)
        tree = _parser.parse(pattern, flags)
    writer = _Writer({number: name for name, number in compiled.groupindex.items()})
    text = writer.sequence(tree, compiled.flags)
    shortest, longest = tree.getwidth()
    return {
        "text": text,
        # On ASCII, Monty's own word boundary is the same, and it needs no backtracking, of which there is a limit.
        "text_for_ascii": text.replace(_position("AT_BOUNDARY", 0), r"\b").replace(_word_characters(), r"\w"),
        "flags": int(compiled.flags),
        "groups": compiled.groups,
        "names": dict(compiled.groupindex),
        # Monty leaves out an empty match that touches another match, and CPython does not.
        "may_be_empty": shortest == 0 < longest,
        "is_anchored": text.startswith(r"\A"),
        "is_greedy": writer.is_greedy,
    }


def template_parts(pattern: str, flags: int, template: str) -> list[str | int]:
    """A replacement as its texts and group numbers. CPython expands it on groups that each hold their own number."""
    facts = translate(pattern, flags)
    names = {number: f"?P<{name}>" for name, number in facts["names"].items()}
    marks = [f"\ud800{number}\ud800" for number in range(facts["groups"] + 1)]  # No text of Monty's has a surrogate.
    groups = "".join(f"({names.get(number, '')}{mark})" for number, mark in enumerate(marks) if number)
    match = re.match(f"{marks[0]}(?={groups})", "".join(marks))
    assert match is not None
    return [int(part) if at % 2 else part for at, part in enumerate(match.expand(template).split("\ud800"))]


class _Writer:
    def __init__(self, names: dict[int, str]) -> None:
        self._names = names
        self.is_greedy = True
        """Whether an empty match is the last thing that the pattern tries."""

    def sequence(self, items: Any, flags: int) -> str:
        return "".join(self._item(str(operation), value, flags) for operation, value in items)

    def _item(self, operation: str, value: Any, flags: int) -> str:
        match operation:
            case "LITERAL" if not flags & re.IGNORECASE:
                return _character(value)
            case "LITERAL":
                return _set([("LITERAL", value)], flags)
            case "NOT_LITERAL":
                return _set([("NEGATE", None), ("LITERAL", value)], flags)
            case "IN":
                return _set(value, flags)
            case "ANY":
                return "(?s:.)" if flags & re.DOTALL else r"[^\n]"
            case "AT":
                return _position(str(value), flags)
            case "BRANCH":
                self.is_greedy &= all(each.getwidth()[0] > 0 for each in value[1][:-1])
                return f"(?:{'|'.join(self.sequence(each, flags) for each in value[1])})"
            case "SUBPATTERN":
                number, added, removed, items = value
                if number is None:
                    head = "?:"
                elif number in self._names:
                    head = f"?P<{self._names[number]}>"
                else:
                    head = ""
                return f"({head}{self.sequence(items, (flags | added) & ~removed)})"
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                return self._repeat(operation, value, flags)
            case "ATOMIC_GROUP":
                return f"(?>{self.sequence(value, flags)})"
            case "ASSERT" | "ASSERT_NOT":
                head = ("?<" if value[0] < 0 else "?") + ("=" if operation == "ASSERT" else "!")
                return f"({head}{self.sequence(value[1], flags)})"
            case "GROUPREF":
                reference = f"(?P={self._names[value]})" if value in self._names else f"\\{value}"
                return f"(?{'i' if flags & re.IGNORECASE else ''}:{reference})"
        raise Unsupported("Write the pattern without a conditional group or an empty look-around")

    def _repeat(self, operation: str, value: Any, flags: int) -> str:
        least, most, items = value
        shortest, longest = items.getwidth()
        if (shortest == 0 and most > 1) or longest == 0 or most == 0:
            raise Unsupported("The pattern repeats a part that can match nothing. Make that part match a character")
        self.is_greedy &= operation != "MIN_REPEAT"
        text = f"(?:{self.sequence(items, flags)}){{{least},{'' if most == _parser.MAXREPEAT else most}}}"
        return {"MAX_REPEAT": text, "MIN_REPEAT": f"{text}?", "POSSESSIVE_REPEAT": f"(?>{text})"}[operation]


def _members(name: str, flags: int) -> str:
    return _ASCII_CLASSES[name] if flags & re.ASCII else _CLASSES.get(name) or _word_characters()


@cache
def _word_characters() -> str:
    """Monty's own class also has accents and other marks, and lacks ² and ½."""
    characters = "".join(map(chr, range(0x40000)))  # The higher planes have no letter or digit.
    return "".join(f"{run[0]}-{run[-1]}" for run in re.findall(r"\w+", characters))


def _character(code: int) -> str:
    return chr(code) if chr(code).isalnum() else f"\\U{code:08x}"


def _set(items: Any, flags: int) -> str:
    ranges: list[tuple[int, int]] = []
    classes = ""
    sign = ""
    for operation, value in items:
        if str(operation) == "NEGATE":
            sign = "^"
        elif str(operation) == "CATEGORY":
            members = _members(str(value).rpartition("_")[2], flags)
            if "_NOT_" in str(value):
                return _set_with_complement(items, (operation, value), members, flags)
            classes += members
        else:
            ranges.append(value if str(operation) == "RANGE" else (value, value))
    if flags & re.IGNORECASE and flags & re.ASCII:
        letters = [code for code in range(128) if chr(code).isalpha() and _covers(ranges, code)]
        ranges += [(code ^ 32, code ^ 32) for code in letters]
    elif flags & re.IGNORECASE and any(_covers(ranges, ord(each)) for each in _DOTTED_AND_DOTLESS_I):
        ranges += [(ord(each), ord(each)) for each in _DOTTED_AND_DOTLESS_I]
    spans = "".join(f"{_character(low)}-{_character(high)}" for low, high in ranges)
    text = f"[{sign}{classes}{spans}]"
    return f"(?i:{text})" if ranges and flags & re.IGNORECASE and not flags & re.ASCII else text


def _set_with_complement(items: Any, complement: Any, members: str, flags: int) -> str:
    """A set such as [\\W_] or [^\\W\\d]. Monty reads a bracket inside a set as a character."""
    rest = [each for each in items if each != complement and str(each[0]) != "NEGATE"]
    if str(items[0][0]) == "NEGATE":
        return f"(?:(?!{_set(rest, flags)})[{members}])" if rest else f"[{members}]"
    return f"(?:[^{members}]|{_set(rest, flags)})" if rest else f"[^{members}]"


def _covers(ranges: list[tuple[int, int]], code: int) -> bool:
    return any(low <= code <= high for low, high in ranges)


def _position(name: str, flags: int) -> str:
    word = f"[{_members('WORD', flags)}]"
    positions = {
        "AT_BEGINNING": "(?m:^)" if flags & re.MULTILINE else r"\A",
        "AT_BEGINNING_STRING": r"\A",
        "AT_END": "(?m:$)" if flags & re.MULTILINE else r"(?=\n?\z)",
        "AT_END_STRING": r"\z",
        "AT_BOUNDARY": f"(?:(?<={word})(?!{word})|(?<!{word})(?={word}))",
        "AT_NON_BOUNDARY": f"(?:(?<={word})(?={word})|(?<!{word})(?!{word}))",
    }
    return positions[name]
