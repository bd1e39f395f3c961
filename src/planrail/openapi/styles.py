"""Writes one value in one of OpenAPI's styles, or refuses it where the service could not read it back.

The libraries for RFC 6570 lack three of the styles, headers and multipart, and leave out a null or an empty list.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from planrail._json import as_text, dumps
from planrail._schema import Schema
from planrail.openapi.documents import is_set

Pairs = list[tuple[str, str]]
Escape = Callable[[str], str]

_STYLES = {
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "header": ("simple",),
}
"""By location. The first is the default."""
_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}
_RESERVED = ":/?@!$'()*;"
"""What `allowReserved` lets through, less the characters that would end or split a value in a query."""
_ESCAPED = re.compile(r"(%[0-9A-Fa-f]{2})")
_HEADER_VALUE = re.compile(r"(?:[!-~](?:[ -~]*[!-~])?)?")


class Unsupported(Exception):
    """A part of an operation that we cannot send, whatever its value."""


class Unsendable(Exception):
    """Why a value would not arrive as it is, as a phrase that follows its name."""


@dataclass(frozen=True)
class Style:
    """How a parameter, or a field of a form, is written."""

    name: str
    explode: bool = False
    allows_reserved: bool = False
    media_type: str = ""
    """That of a parameter with `content`, whose value is one text."""
    charset: str = "utf-8"

    @classmethod
    def of(cls, declared: Schema, location: str) -> "Style":
        known = _STYLES[location]
        if content := declared.get("content"):
            return cls(known[0], media_type=next(iter(content)))
        name = declared.get("style", known[0])
        if location != "query" and name == "form":  # A common slip, and only the default can be meant.
            name = known[0]
        if name not in known:
            raise Unsupported(f"the style {name!r} in a {location}")
        return cls(name, is_set(declared.get("explode", name == "form")), is_set(declared.get("allowReserved")))

    def in_path(self, name: str, value: Any) -> str:
        value = self._content(value)
        if self.name == "matrix":
            text = "".join(f";{key}={item}" if item else f";{key}" for key, item in self._pairs(name, value, _escape))
        elif self.name == "label":
            text = "." + self._joined(value, "." if self.explode else ",", _escape)
        else:
            text = self._joined(value, ",", _escape)
        if not text or {".", ".."} & set(re.split("%2F|%5C", text)):
            raise Unsendable(f"is {as_text(value)!r}, which cannot be part of a URL's path")
        return text

    def in_header(self, value: Any) -> str:
        text = self._joined(self._content(value), ",", str)
        if not _HEADER_VALUE.fullmatch(text):
            raise Unsendable("goes in a header, which takes only printable ASCII with no space at either end")
        return text

    def in_query(self, name: str, value: Any) -> Pairs:
        """Percent-encoded names and values, for a query or a URL-encoded form."""
        return self._pairs(name, self._content(value), self._escape_in_query)

    def in_parts(self, name: str, value: Any) -> Pairs:
        """The names and texts of the parts of a multipart form."""
        return self._pairs(name, value, str)

    def _content(self, value: Any) -> Any:
        return as_media(value, self.media_type) if self.media_type else value

    def _escape_in_query(self, text: str) -> str:
        if not self.allows_reserved:
            return quote(text, safe="", encoding=self.charset)
        pieces = _ESCAPED.split(text)
        return "".join(each if _ESCAPED.fullmatch(each) else quote(each, _RESERVED, self.charset) for each in pieces)

    def _pairs(self, name: str, value: Any, escape: Escape) -> Pairs:
        if self.name == "deepObject":
            return [(escape(key), escape(text)) for key, text in _bracketed(name, value)]
        if not self.explode:
            delimiter = _DELIMITERS.get(self.name)
            return [(escape(name), self._joined(value, escape(delimiter) if delimiter else ",", escape))]
        _require_filled(value)
        fields = value if isinstance(value, dict) else {name: value}
        for item in fields.values():
            _require_filled(item)
        return [(escape(key), escape(_scalar(each))) for key, item in fields.items() for each in items_of(item)]

    def _joined(self, value: Any, delimiter: str, escape: Escape) -> str:
        if not isinstance(value, dict | list):
            return escape(_scalar(value))
        if isinstance(value, list):
            texts = [escape(_scalar(each)) for each in value]
        elif self.explode:
            if any("=" in escape(key) for key in value):
                raise Unsendable("has a key with '=', which the service takes for the end of a key")
            texts = [f"{escape(key)}={escape(_scalar(each))}" for key, each in value.items()]
        else:
            texts = [escape(_scalar(each)) for pair in value.items() for each in pair]
        if any(delimiter in text for text in texts):
            shown = _DELIMITERS.get(self.name, delimiter)
            raise Unsendable(f"has an item with {shown!r}, which the service takes for the end of an item")
        if texts == [""]:
            raise Unsendable("has only an empty item, which the service cannot tell from none")
        return delimiter.join(texts)


def essence(media_type: str) -> str:
    """A media type without its parameters."""
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return bool(re.search(r"[/+](x-)?(amz-)?json(-[\d.]+)?$", essence(media_type)))


def as_media(value: Any, media_type: str) -> str:
    """A value as the text of this media type. We write JSON; any other must come as text."""
    if is_json(media_type):
        return dumps(value)
    if isinstance(value, list) and essence(media_type).endswith(("ndjson", "jsonl", "jsonlines")):
        return "".join(f"{dumps(each)}\n" for each in value)
    if isinstance(value, dict | list):
        raise Unsendable(f"is sent as {essence(media_type)}, so it must be text")
    return _scalar(value)


def items_of(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _escape(text: str) -> str:
    return quote(text, safe="")


def _scalar(value: Any) -> str:
    if value is None:
        raise Unsendable("is or holds a null, which only JSON can carry. Leave it out, or give a value")
    if isinstance(value, dict | list):
        raise Unsendable("holds a list or an object, which its style cannot carry")
    return as_text(value)


def _require_filled(value: Any) -> None:
    """Nothing would be written, and a filter that is left out matches everything."""
    if value in ([], {}):
        raise Unsendable(f"is or holds {dumps(value)}, which would not be sent. Leave it out, or fill it")


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """OpenAPI defines one level. Below that, this is the form of Stripe, PHP and qs: `lines[0][price]`."""
    _require_filled(value)
    if isinstance(value, list):
        for position, item in enumerate(value):
            yield from _bracketed(f"{name}[{position}]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if not key or "[" in key or "]" in key:
                raise Unsendable(f"has the key {key!r}, which cannot stand between brackets")
            yield from _bracketed(f"{name}[{key}]", item)
    else:
        yield name, _scalar(value)
