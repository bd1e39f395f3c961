"""The stored form of a request's messages, tools and settings."""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from planrail._json import digest, jsonable, to_data
from planrail.messages import Attachment, Document, Image, Message


def part_data(part: object) -> Any:
    if isinstance(part, Message) and (part.images or part.documents):  # The task or a result holds their bytes.
        part = replace(part, images=_without_bytes(part.images), documents=_without_bytes(part.documents))
    try:
        data = to_data(part, defaults=False)
    except ValueError:  # Vendor fields can hold anything, and keeping a request must not fail its run.
        data = jsonable(part)
    return data


_short_urls: "WeakKeyDictionary[Image | Document, str]" = WeakKeyDictionary()
"""Every turn of a session sends the earlier turns' pictures again, and hashing one is slow."""


def _without_bytes(attachments: tuple[Attachment, ...]) -> tuple[Attachment, ...]:
    """A `data:` URL keeps its type, and a digest in place of its content."""
    return tuple(replace(each, url=_short_url(each)) if each.url.startswith("data:") else each for each in attachments)


def _short_url(attachment: Image | Document) -> str:
    if (short := _short_urls.get(attachment)) is None:
        short = f"{attachment.url[:100].partition(';')[0]};digest={digest(attachment.url)},"
        _short_urls[attachment] = short
    return short
