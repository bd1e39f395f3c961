"""Pictures in a tool's result.

A picture is stored apart from the result, which holds a marker such as `[image kqzbhtwa]` in its place. The marker
travels as text through plans, programs, notes and later turns, and a model is shown the picture wherever it reads it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, is_dataclass, replace
from hashlib import sha256
from typing import Any

from planrail._json import sharing_gil
from planrail.messages import Image, Message

_MARKER = re.compile(r"\[image [a-t]{8}\]")
_LETTERS = str.maketrans("0123456789", "ghjkmnpqst")


@dataclass(frozen=True)
class WithPictures:
    """A result that held pictures: its JSON values, with markers, and the pictures."""

    value: Any
    images: tuple[Image, ...]


def marker(image: Image) -> str:
    """Letters only, so that the guards never take it for a figure."""
    return f"[image {sha256(image.url.encode()).hexdigest()[:8].translate(_LETTERS)}]"


def markers_in(text: str) -> list[str]:
    return list(dict.fromkeys(_MARKER.findall(text)))


def lift_pictures(returned: Any, data: Any) -> Any:
    """`data` is the JSON form of what a tool `returned`. Gives it unchanged, or `WithPictures` if there were any."""
    images = {image.url: image for image in _images_in(returned)}

    def marked(item: Any) -> Any:
        if isinstance(item, list):
            return [marked(each) for each in item]
        if not isinstance(item, dict):
            return item
        if len(item) == 1 and isinstance(url := item.get("url"), str) and url in images:
            return marker(images[url])
        return {name: marked(each) for name, each in item.items()}

    return WithPictures(marked(data), tuple(images.values())) if images else data


def _images_in(value: Any) -> list[Image]:
    found, pending, seen = [], [value], set()
    for _ in sharing_gil(iter(pending.__len__, 0), every=500):
        item = pending.pop()
        if item is None or isinstance(item, str | int | float) or id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, Image):
            found.append(item)
        elif isinstance(item, dict | list | tuple):
            pending += reversed(item.values() if isinstance(item, dict) else item)
        elif is_dataclass(item) or hasattr(type(item), "model_fields"):
            pending += [getattr(item, name, None) for name in reversed(_field_names(item))]
    return found


def _field_names(record: Any) -> list[str]:
    return list(getattr(record, "__dataclass_fields__", None) or type(record).model_fields)


class Pictures:
    """The pictures that tools have returned in a run and in its session, by marker."""

    def __init__(self) -> None:
        self._known: dict[str, Image] = {}
        self._in_this_run: set[Image] = set()

    def add(self, images: Sequence[Image]) -> None:
        self._known.update((marker(image), image) for image in images)
        self._in_this_run.update(images)

    def start_run(self) -> None:
        """A run stores its own copy of a picture, so that deleting an earlier turn cannot take it away."""
        self._in_this_run.clear()

    def split(self, result: Any) -> tuple[Any, tuple[Image, ...]]:
        """What `Tool.invoke` gave, as the value and the pictures that are yet to be stored."""
        if not isinstance(result, WithPictures):
            return result, ()
        return result.value, tuple(image for image in result.images if image not in self._in_this_run)

    def attach(self, messages: Sequence[Message], limit: int | None = None) -> Sequence[Message]:
        """Put each picture on the first message that holds its marker. With a `limit`, only those mentioned last."""
        if not self._known:
            return messages
        first: dict[str, int] = {}
        for index, message in enumerate(messages):
            for found in markers_in(message.content) if message.role in ("user", "tool") else ():
                if found in self._known:
                    first[found] = first.pop(found, index)  # A new mention moves it to the end of the order.
        attached = list(messages)
        for found in list(first)[-limit if limit else 0 :]:
            message, image = attached[first[found]], self._known[found]
            if image not in message.images:
                attached[first[found]] = replace(message, images=(*message.images, image))
        return attached
