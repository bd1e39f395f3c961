"""What a caller's message asks for: a new task, or answers."""

import base64
from typing import Any

from a2a import types
from a2a.utils.errors import ContentTypeNotSupportedError

from planrail._json import dumps
from planrail._text import decode
from planrail.a2a.parts import IMAGE_TYPES, data_in, field_in, text_in
from planrail.errors import UsageError
from planrail.journal import RunView
from planrail.messages import Image
from planrail.peers.served import read_answer


def task_in(message: types.Message) -> tuple[str, list[Image]]:
    """Text, data and text files make up the task's words. No URL is fetched."""
    words, images = [], []
    for part in message.parts:
        kind = part.media_type.partition(";")[0].strip().lower()
        if part.HasField("text"):
            words.append(part.text)
        elif part.HasField("data"):
            words.append(dumps(data_in([part])[0]))
        elif part.HasField("raw") and kind in IMAGE_TYPES:
            images.append(Image(f"data:{kind};base64,{base64.b64encode(part.raw).decode()}"))
        elif part.HasField("raw") and (kind.startswith("text/") or kind == "application/json"):
            words.append(f"{part.filename or 'File'}:\n{decode(part.raw)}")
        else:
            raise ContentTypeNotSupportedError("Send text, data, or the bytes of a text file or an image, not a URL.")
    return "\n\n".join(words), images


def answers_in(message: types.Message, view: RunView) -> dict[str, Any]:
    """`{"answers": {ID: ANSWER}}` in a data part names its questions. Anything else answers the first open one."""
    if isinstance(named := field_in(message.parts, "answers"), dict):
        return {
            key: read_answer(view.asked[key], given) if key in view.asked else given for key, given in named.items()
        }
    if view.status != "waiting" or not view.questions:
        return {}
    given = next(iter(data_in(message.parts)), text_in(message.parts).strip())
    if given in ("", None):
        raise UsageError("The message is empty. Send the answer to the task's question.")
    return {view.questions[0].id: read_answer(view.questions[0], given)}
