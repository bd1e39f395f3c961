"""What a model sees of text that is too long: both ends, and an id with which `read_result` gives the rest."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from planrail._json import Large, as_text, digest
from planrail._text import clip
from planrail.errors import ToolError
from planrail.tools.pictures import markers_in

READ_RESULT = "read_result"

_NOTE_CHARS = 140
_LEAST_CHARS_PER_LINE = 120
_LEAST_TOKENS = 70
"""The smallest excerpt that says anything beside its note."""
_MAX_SHARED_DEPTH = 3
_MAX_MATCHES = 20
_PAGE_NOTE = re.compile(r"^\[(Characters|At|More matches follow from offset) \d[\d tof]*\]", re.MULTILINE)
_LETTERS = str.maketrans("0123456789", "ghjkmnpqst")


def estimate_tokens(text: str) -> int:
    """On the high side: three bytes a token covers JSON, and Chinese at one character a token."""
    return len(text if text.isascii() else text.encode(errors="replace")) // 3


def chars_for(text: str, tokens: int) -> int:
    """How many characters of this text come to so many tokens."""
    return tokens * len(text) // max(estimate_tokens(text), 1)


def result_id(key: Any) -> str:
    """Letters only, so that it is never taken for a figure."""
    return "r" + digest(key)[:6].translate(_LETTERS)


def page_content(page: str) -> str:
    """What `Excerpts.read` gave, less its own notes."""
    return _PAGE_NOTE.sub("", page)


def fair_shares(sizes: Sequence[int], room: int) -> list[int]:
    """Small things get what they need, and the others equal parts of the rest."""
    shares = list(sizes)
    for place, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[index] = min(sizes[index], max(room, 0) // (len(sizes) - place))
        room -= shares[index]
    return shares


def fit_lines(lines: Sequence[str], chars: int) -> str:
    """Clip lines to share so many characters. If there are too many for that, the oldest go."""
    kept = lines[-max(chars // _LEAST_CHARS_PER_LINE, 1) :]
    shares = fair_shares([len(line) for line in kept], chars)
    left_out = [f"({len(lines) - len(kept)} earlier lines are left out)"] if len(lines) > len(kept) else []
    return "\n".join([*left_out, *(clip(line, max(share, 1)) for line, share in zip(kept, shares, strict=True))])


class Excerpts:
    """Cuts text for one scope. `whole` holds what was cut, by id, and a replay fills it again."""

    def __init__(self, whole: dict[str, Any], window: int, result_chars: int | Literal["auto"] | None) -> None:
        self._whole = whole
        self._result_chars = result_chars
        # A third of a small window. In a large one a result is paid for in every later turn, so it grows more slowly.
        self.result_tokens = min(window // 3, 16_000 + window // 16) if result_chars == "auto" else window // 3
        self.input_tokens = min(window // 2, 3 * self.result_tokens)
        """The room that all the inputs of one prompt share."""
        self.has_cut = False

    def keep(self, value: Any, *, key: str = "", alias: str = "") -> str:
        """Give a value an id, made from its call's key if it has one."""
        name = result_id(key or value)
        self._whole[name] = self._whole[alias or name] = value
        return name

    def result(self, text: str, name: str = "") -> str:
        """One result of a tool."""
        return text if self._result_chars is None else self.cut(text, self.result_tokens, name)

    def cut(self, text: str, tokens: int, name: str = "", *, is_whole: bool = True) -> str:
        """The text, or as much of its start and its end as fits. One that is an excerpt already always gets its id."""
        room = self._room(text, max(tokens, _LEAST_TOKENS))
        if len(text) <= max(room, _NOTE_CHARS) and is_whole:
            return text
        self.has_cut = True
        shown = room - min(_NOTE_CHARS, room // 2)
        start, end = (shown * 2 // 3, len(text) - shown // 3) if shown < len(text) else (len(text), len(text))
        place = f": characters {start} to {end} of {len(text)}" if is_whole else ""
        note = f'[Cut{place}. Call read_result with id "{name or self.keep(text)}".]'
        head, tail = text[:start], text[end:]
        pictures = "".join(each for each in markers_in(text) if each not in head and each not in tail)
        return f"{head}\n{note}{pictures}\n{tail}"

    def share(self, values: Mapping[str, Any], tokens: int, depth: int = 0) -> str:
        """A line for each value. They share the room fairly, and so do the items of a list or an object that is cut."""
        texts = [as_text(value) for value in values.values()]
        labels = [f"{'  ' * depth}- {label}: " for label in values]
        room = tokens - estimate_tokens("".join(labels))
        rooms = fair_shares([estimate_tokens(text) + 1 for text in texts], room)
        lines = []
        for label, value, text, own in zip(labels, values.values(), texts, rooms, strict=True):
            count = len(value) if isinstance(value, list | dict) else 0
            if len(text) > self._room(text, own) and 0 < count <= own // _LEAST_TOKENS and depth < _MAX_SHARED_DEPTH:
                items = dict(enumerate(value)) if isinstance(value, list) else value
                lines.append(f"{label}\n{self.share({str(name): items[name] for name in items}, own, depth + 1)}")
            else:
                lines.append(label + self.cut(text, own, self.keep(value) if isinstance(value, Large) else ""))
        joined = "\n".join(lines)
        # So many values that even their notes do not fit.
        return self.cut(joined, tokens) if estimate_tokens(joined) > 1.3 * tokens and not depth else joined

    def read(self, name: str, offset: int, search: str) -> str:
        """A page of what an id stands for, or the passages around each match of a search."""
        if name not in self._whole:
            raise ToolError(f"No result has the id {name!r}. Use the id given where it was cut.", code="not_found")
        text, offset = as_text(self._whole[name]), max(offset, 0)
        room = max(self._room(text[offset:][:20_000], self.result_tokens) * 9 // 10 - 60, 100)
        if not search:
            end = min(offset + room, len(text))
            return f"[Characters {offset} to {end} of {len(text)}]\n{text[offset:end]}"
        lines: list[str] = []
        for match in re.compile(re.escape(search), re.IGNORECASE).finditer(text, offset):
            line = f"[At {match.start()}] {text[max(match.start() - 120, 0) : match.end() + 200]}"
            if lines and (len(lines) == _MAX_MATCHES or sum(map(len, lines)) + len(line) > room):
                lines.append(f"[More matches follow from offset {match.start()}]")
                break
            lines.append(clip(line, room))
        return "\n".join(lines) or "That text does not occur in this result."

    def _room(self, text: str, tokens: int) -> int:
        room = chars_for(text, tokens)
        return min(room, self._result_chars) if isinstance(self._result_chars, int) else room
