"""What a browser sends: its body, a user's message as a task, and what it says of its page."""

import base64
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ag_ui import core
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request

from planrail._text import clip, decode
from planrail.agent import MAX_TASK_CHARS
from planrail.errors import ToolError, UsageError
from planrail.events import RunStarted
from planrail.messages import Document, Image
from planrail.runtime.run import Run, scope_of
from planrail.serving.asgi import MAX_BODY_BYTES, read_request
from planrail.tools import tool

Body = TypeVar("Body", bound=BaseModel)

_NO_WORDS = "📎"
"""A run needs a task. This stands for a picture or a file that came alone, in no language."""
_PAGE = "ag_ui"
"""The key in `run.context` under which all that the browser says stands, so that it cannot pass for the program's."""


async def read_body(request: Request, shape: type[Body]) -> Body:
    # Another site's page cannot send this type without the server's leave, so a cookie is safe to identify by.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "The body must be JSON. Send it with 'Content-Type: application/json'.")
    if (message := await read_request(request.receive)) is None:
        advice = "The server keeps the thread, so send only the newest message, or a smaller one."
        raise HTTPException(413, f"The request is over {MAX_BODY_BYTES:,} bytes. {advice}")
    try:
        return shape.model_validate_json(message.get("body", b""))
    except ValidationError as error:
        first = error.errors()[0]
        where = clip(".".join(map(str, first["loc"])), 80) or "The body"
        fields = ", ".join(str(each.alias) for each in shape.model_fields.values() if each.is_required())
        raise UsageError(f"{where}: {clip(first['msg'], 200)}. Send a JSON object with {fields}.") from None


def refuse_tools(given: core.RunAgentInput) -> None:
    """No guard could stand before a call that a browser makes, and nothing could vouch for its result."""
    if given.tools:
        names = clip(", ".join(each.name for each in given.tools), 200)
        raise UsageError(
            f"This agent cannot call front-end tools: {names}. Send no `tools`. Give the agent a tool of that name, "
            "and have the page act when it sees the call."
        )


@dataclass
class Task:
    """What one or more of the user's messages ask for."""

    words: list[str] = field(default_factory=list)
    images: list[Image] = field(default_factory=list)
    documents: list[Document] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n\n".join(filter(str.strip, self.words)) or _NO_WORDS

    def __add__(self, other: "Task") -> "Task":
        return Task(self.words + other.words, self.images + other.images, self.documents + other.documents)


def task_in(message: core.UserMessage) -> Task:
    """Raises `UsageError` for a part that no model could be given. No URL is fetched here."""
    task = Task()
    name = repr(clip(message.id, 60))
    for part in [core.TextPart(text=message.content)] if isinstance(message.content, str) else message.content:
        if isinstance(part, core.TextPart):
            task.words.append(part.text)
        else:
            _attach(task, part, f"The {part.type} in the message {name}")
    if not (any(map(str.strip, task.words)) or task.images or task.documents):
        raise UsageError(f"The message {name} is empty. Say what the agent should do.")
    if len(task.text) > MAX_TASK_CHARS:
        raise UsageError(f"The message {name} is over {MAX_TASK_CHARS:,} characters. Send a shorter one.")
    return task


def _attach(task: Task, part: core.ImagePart | core.DocumentPart | core.AudioPart | core.VideoPart, name: str) -> None:
    source = part.source
    if not isinstance(part, core.ImagePart | core.DocumentPart):
        raise UsageError(f"{name} cannot be read. Send text, a picture, a PDF or a text file.")
    if isinstance(source, core.UrlSource) and source.value.startswith("https://"):
        if isinstance(part, core.ImagePart):
            task.images.append(Image(source.value))
        else:
            task.documents.append(Document(source.value))
        return
    kind, data = _content_of(source, name)
    if isinstance(part, core.ImagePart):
        task.images.append(Image.from_bytes(data, name=name))
    elif kind.startswith(("text/", "application/json")):
        task.words.append(decode(data))
    else:
        task.documents.append(Document(Document.from_bytes(data, name=name).url))


def _content_of(source: core.DataSource | core.UrlSource | core.FileSource, name: str) -> tuple[str, bytes]:
    if isinstance(source, core.DataSource):
        kind = source.mime_type
        encoded = source.value
    elif isinstance(source, core.UrlSource) and source.value.startswith("data:"):
        kind, _, encoded = source.value.removeprefix("data:").partition(";base64,")
    else:
        raise UsageError(f"{name} is out of this agent's reach. Send its bytes, or an https: URL.")
    try:
        return kind.lower(), base64.b64decode(encoded, validate=True)
    except ValueError:
        raise UsageError(f"{name} is not in base64. Encode its bytes, with no line breaks.") from None


def with_page(own: Any, given: core.RunAgentInput) -> tuple[Any, dict[str, Any]]:
    """A run's `context` and notes for its `launch`, from the application's `own` context and what the browser says.

    A typed context has no room for the page, which then goes into the notes.
    """
    entries = [{"description": each.description, "value": each.value} for each in given.context or ()]
    said = {"context": entries, "state": given.state, "forwarded_props": given.forwarded_props}
    page = {name: value for name, value in said.items() if value not in (None, [], {})}
    if page and isinstance(own, dict | None):
        return {**(own or {}), _PAGE: page}, {}
    return own, {_PAGE: page} if page else {}


def page_in(started: RunStarted) -> dict[str, Any]:
    """As much of what the browser said as is meant for the model."""
    context = started.context if isinstance(started.context, dict) else {}
    page = started.launch.get(_PAGE) or context.get(_PAGE) or {}
    return {name: page[name] for name in ("context", "state") if name in page}


# A page shows what outsiders wrote, such as an email. In the task, that would count as the user's own words.
@tool(effect="read", untrusted=True)
async def read_user_screen(run: Run) -> dict[str, Any]:
    """Read what the user's app showed when they sent their latest message. Their words may refer to it."""
    if page := page_in(scope_of(run).state.started):
        return page
    raise ToolError("The app sent nothing with this message.", code="not_found")
