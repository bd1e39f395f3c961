"""What goes to a model and what comes back, in no vendor's terms."""

import base64
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from os import PathLike
from pathlib import PurePath
from typing import Any, Literal, Protocol, TypeVar

from planrail.errors import UsageError

Effect = Literal["read", "write"]

MAX_ATTACHMENT_BYTES = 20_000_000
_SIGNATURES = {
    rb"\x89PNG": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8": "image/gif",
    rb"(?s)RIFF.{4}WEBP": "image/webp",
    rb"%PDF-": "application/pdf",
}


def media_type_of(data: bytes) -> str | None:
    """The media type that a file's first bytes show, if it is one that models take."""
    return next((kind for signature, kind in _SIGNATURES.items() if re.match(signature, data)), None)


@dataclass(frozen=True)
class Image:
    """A picture in a task or in a tool's result: an `https:` or `data:` URL. `Image.load("a.png")` reads a file."""

    url: str

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Image":
        return cls.from_bytes(_read_attachment("image", path, "Scale it down."), name=str(path))

    @classmethod
    def from_bytes(cls, data: bytes, *, name: str = "The data") -> "Image":
        """From the content of a PNG, JPEG, GIF or WebP file."""
        if (kind := media_type_of(data)) and kind.startswith("image/"):
            return cls(f"data:{kind};base64,{base64.b64encode(data).decode()}")
        raise UsageError(f"{name} is not a PNG, JPEG, GIF or WebP image. Convert it to one of those.")


@dataclass(frozen=True)
class Document:
    """A PDF in a task: an `https:` or `data:` URL. `Document.load("lease.pdf")` reads a file."""

    url: str
    name: str = "document.pdf"

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Document":
        return cls.from_bytes(_read_attachment("document", path, "Split it."), name=PurePath(path).name)

    @classmethod
    def from_bytes(cls, data: bytes, *, name: str = "document.pdf") -> "Document":
        """From the content of a PDF file."""
        if b"%PDF-" not in data[:1024]:  # Readers allow other bytes before the header.
            raise UsageError(f"{name} is not a PDF. Convert it to one, or put its text in the task.")
        return cls(f"data:application/pdf;base64,{base64.b64encode(data).decode()}", name)


Attachment = TypeVar("Attachment", Image, Document)


def attachments(kind: type[Attachment], given: object) -> tuple[Attachment, ...]:
    """A task's `images=` or `documents=`: objects, paths, or `https:` and `data:` URLs. One alone needs no list."""
    found = []
    for each in given if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]:
        if isinstance(each, kind):
            found.append(each)
        elif isinstance(each, str) and each.startswith(("https://", "data:")):
            found.append(kind(each))
        elif isinstance(each, str | PathLike):
            found.append(kind.load(each))
        else:
            name = kind.__name__
            raise UsageError(
                f"{name.lower()}s= cannot take {type(each).__name__}. Give paths, URLs or {name}.from_bytes(data)."
            )
    return tuple(found)


def _read_attachment(kind: str, path: str | PathLike[str], if_too_large: str) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_ATTACHMENT_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the {kind} {path}: {error.strerror}. Check the path.") from error
    if len(data) > MAX_ATTACHMENT_BYTES:
        raise UsageError(f"The {kind} {path} is larger than {MAX_ATTACHMENT_BYTES:,} bytes. {if_too_large}")
    return data


@dataclass(frozen=True)
class ToolSpec:
    """A tool as models and guards see it."""

    name: str
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)
    """The JSON Schema of its arguments."""
    effect: Effect | None = None
    free: tuple[str, ...] = ()
    """Parameters that are the model's to write."""
    strict: tuple[str, ...] = ()
    """Parameters that must match the evidence exactly."""
    returns: dict[str, Any] | None = None
    """The JSON Schema of its result, where known."""
    untrusted: bool = False
    """Whether it reaches outsiders, who write its results."""


@dataclass(frozen=True)
class ToolCall:
    """A call that a model proposes."""

    name: str
    args: dict[str, Any] = field(default_factory=dict)
    id: str = ""
    problem: str | None = None
    """Why the arguments could not be read, such as a reply that was cut off. Such a call never runs."""
    extra: dict[str, Any] = field(default_factory=dict)
    """Vendor fields that must go back unchanged."""


@dataclass(frozen=True)
class Message:
    """One message of a conversation."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    """On a tool message, the call that it answers."""
    is_error: bool = False
    images: tuple[Image, ...] = ()
    """On a user's or a tool's message."""
    documents: tuple[Document, ...] = ()
    reasoning: str = ""
    extra: dict[str, Any] = field(default_factory=dict)
    """Vendor fields that must go back unchanged: signatures, thinking blocks."""
    note: str = field(default="", compare=False, repr=False)
    """On a request of an earlier turn, what followed the user's words when it was sent, such as the date."""


@dataclass(frozen=True, kw_only=True)
class Thinking:
    """One setting for a model's native thinking, translated for each endpoint."""

    enabled: bool = True
    effort: Literal["low", "medium", "high"] | None = None
    budget: int | None = None
    """The most tokens to spend on thinking."""

    def __post_init__(self) -> None:
        if self.effort not in (None, "low", "medium", "high"):
            raise UsageError(f"Thinking effort {self.effort!r} is unknown. Use 'low', 'medium' or 'high'.")
        if self.budget is not None and self.budget <= 0:
            raise UsageError(f"A thinking budget of {self.budget} is not positive. To turn it off use enabled=False.")


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    """One call of a model. A setting left at `None` falls back to the model's own."""

    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    force_tool: str | None = None
    """Forced where the endpoint allows it; the prompt asks for it as well."""
    schema: dict[str, Any] | None = None
    """A JSON Schema for the reply, enforced where the endpoint can. Never sent beside tools."""
    grammar: str | None = None
    """A GBNF grammar for the reply, for a model whose `takes_grammar` is true."""
    logprobs: bool = False
    """Whether to ask how likely the model found each token of its reply."""
    thinking: Thinking | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Raw fields for the request's body."""
    purpose: str = "act"
    """Why the model is called: `act`, `plan`, `step`, `answer`, `route`, `split` or `format`."""


@dataclass(frozen=True)
class ModelReply:
    """A model's whole reply. A token count is `None` where the endpoint gave none."""

    message: Message
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    truncated: bool = False
    model: str = ""
    """The model that answered, which may be a fallback."""
    cost: float | None = None
    """Money spent, or `None` where the model's prices are unknown."""
    response_model: str = ""
    """The exact version that answered, as the endpoint names it."""
    thoughts: tuple[tuple[str, str], ...] = ()
    """Set by a planner: named sections of the reply, each emitted as a `Thought`."""
    unfinished: bool = False
    """Set by a planner: the reply is neither a call nor an answer, so the model should go on."""
    logprobs: tuple[tuple[str, float], ...] = ()
    """Each token with the logarithm of its probability, if that was asked for and the endpoint gives it."""
    cache_written_tokens: int | None = None
    """Those of `input_tokens` that were written to the endpoint's cache."""
    filtered: bool = False
    """It is `truncated` by the provider's content filter, and not by a limit."""


@dataclass(frozen=True)
class Billed:
    """What an endpoint charged for the unusable replies of a call that then failed."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost: float | None


billed_failures: ContextVar[list[Billed]] = ContextVar("planrail_billed_failures")
"""A model whose call fails adds to `billed_failures.get([])`. The runtime counts that in the run's usage."""


@dataclass(frozen=True)
class FailedTry:
    """A request within one model call that was made again: the endpoint failed, or its reply was unusable."""

    model: str
    error: str
    time: float
    """When it failed, in seconds since 1970."""
    text: str = ""
    """The reply that was thrown away, if there was one."""


failed_tries: ContextVar[list[FailedTry]] = ContextVar("planrail_failed_tries")
"""During a call, a model adds to `failed_tries.get([])`. The runtime stores the list with the call."""


@dataclass
class Exchange:
    """One HTTP request of a model call and its response, without headers or keys."""

    model: str
    url: str
    sent: bytes
    status: int | None = None
    """`None` if no response came."""
    received: bytearray = field(default_factory=bytearray)
    unkept: int = 0
    """How many more bytes a very long response had."""
    error: str = ""
    """Why the try gave no usable reply."""


exchanges: ContextVar[list[Exchange]] = ContextVar("planrail_exchanges")
"""During a call, a model adds each try to `exchanges.get([])`. The runtime stores them with the call."""

OnDelta = Callable[[Literal["text", "reasoning", "reset"], str], None]
"""Receives a reply piece by piece. `reset` withdraws what was sent so far, before a retry."""


class ChatModel(Protocol):
    """What the runtime needs of a model."""

    @property
    def name(self) -> str: ...

    @property
    def takes_grammar(self) -> bool:
        """Whether replies can be decoded under `ModelRequest.grammar`."""

    @property
    def context_tokens(self) -> int:
        """The size of the context window; a history is compacted well before it."""

    async def complete(self, request: ModelRequest, on_delta: OnDelta | None = None) -> ModelReply:
        """Return a whole reply, or raise `ModelError`."""


class Planner(Protocol):
    """Two hooks around each model call. Use `dataclasses.replace` to change what they are given."""

    def prepare(self, request: ModelRequest) -> ModelRequest:
        """Add instructions or settings to a request."""

    def process(self, reply: ModelReply) -> ModelReply:
        """Change a reply. The journal keeps the original, so this runs again on a resume and must give the same."""


class StreamFilter(Protocol):
    """Decides which of a reply's text the user sees as it streams. A planner may offer one from `stream()`."""

    def feed(self, text: str) -> str:
        """The text that can be shown now."""

    def close(self) -> str:
        """What was held back and can be shown after all."""
