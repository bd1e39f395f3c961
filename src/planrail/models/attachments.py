"""Pictures and PDFs in a form that the endpoint takes."""

from base64 import b64decode
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from planrail._text import printable
from planrail.errors import ModelError
from planrail.messages import Attachment, Message, media_type_of

_UNSEEN = "(The result has a picture, which you cannot see. Say so if it matters.)"


def with_true_labels(messages: Sequence[Message]) -> list[Message]:
    """Give each attachment the media type that its first bytes show. Claude refuses one with any other."""
    return [_labelled_message(each) if each.images or each.documents else each for each in messages]


def _labelled_message(message: Message) -> Message:
    images = tuple(map(_labelled, message.images))
    documents = tuple(map(_labelled, message.documents))
    if images == message.images and documents == message.documents:
        return message  # A wire keeps what it wrote for the same object.
    return replace(message, images=images, documents=documents)


def _labelled(attachment: Attachment) -> Attachment:
    head, _, start = attachment.url[:300].partition(",")
    if not (head.startswith("data:") and head.endswith(";base64")):
        return attachment
    try:
        kind = media_type_of(b64decode(start[:16]))
    except ValueError:
        return attachment
    if kind is None or head == f"data:{kind};base64":
        return attachment
    return replace(attachment, url=f"data:{kind};base64{attachment.url[len(head) :]}")


def without_tool_images(messages: Sequence[Message]) -> list[Message]:
    """Drop tools' pictures for a text-only model. The user's stay, since a task about them is better refused."""
    return [_unseen(each) if each.role == "tool" and each.images else each for each in messages]


def _unseen(message: Message) -> Message:
    return replace(message, content=f"{message.content}\n{_UNSEEN}", images=())


def without_links(messages: Sequence[Message], model: str) -> list[Message]:
    """For an endpoint that takes only a file's content. A tool's link becomes a note, and the user's is refused.

    We do not fetch it, since whoever chose the link could then reach this machine's network.
    """
    return [_without_links(each, model) if each.images or each.documents else each for each in messages]


def _without_links(message: Message, model: str) -> Message:
    inline = tuple(image for image in message.images if image.url.startswith("data:"))
    if message.role == "tool" and inline != message.images:
        message = replace(_unseen(message), images=inline)
    for url in (*(image.url for image in message.images), *(document.url for document in message.documents)):
        if not url.startswith("data:"):
            parts = urlsplit(url)
            shown = printable(f"{parts.hostname}{parts.path}")  # The rest may hold a key.
            raise ModelError(f"{model} takes no link to a picture or a PDF ({shown}). Download it, and give the file.")
    return message
