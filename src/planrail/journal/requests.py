"""What each model call was sent, stored so that the journal grows with the conversation and not with its square.

A request is a list of references. The messages, tools and settings that they name are stored once, with the first
call that sends them. A stretch that the previous request of the same scope had too is a single reference.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from planrail import _keys
from planrail._json import digest, from_data, jsonable, to_data
from planrail.events import Event, ModelFailed, ModelReplied, Reference, StoredRequest, event_to_data
from planrail.messages import Attachment, Document, Image, Message, ModelRequest, ToolSpec

T = TypeVar("T")
ModelEvent = ModelReplied | ModelFailed

_PLAIN = ModelRequest(messages=())
_DELETED = Message("user", "[This message was stored with an earlier turn, which has been deleted.]")


@dataclass
class _Sent:
    """The messages, or the tools, of a scope's last request. After a resume only their digests are known."""

    digests: list[str] = field(default_factory=list)
    parts: list[object] = field(default_factory=list)

    def advance(self, parts: Sequence[object], keep: Callable[[object], str]) -> list[Reference]:
        """Take the next request's parts, and give them as references. Only the new ones go to `keep`."""
        parts, known = parts if isinstance(parts, list) else list(parts), len(self.parts)
        self.parts += parts[known:]
        if known == len(self.digests) and self.parts == parts:  # The usual case, which copies nothing.
            new = [keep(part) for part in parts[known:]]
            self.digests += new
            return [(0, known), *new] if known else [*new]
        digests: list[str] = []
        for start, stop in [*_equal_stretches(parts, self.parts[:known]), (len(parts), len(parts))]:
            digests += [keep(part) for part in parts[len(digests) : start]]
            digests += self.digests[start:stop]
        references = _shorten(digests, self.digests)
        self.digests, self.parts = digests, list(parts)
        return references


@dataclass
class _Latest:
    number: int | None = None
    messages: _Sent = field(default_factory=_Sent)
    tools: _Sent = field(default_factory=_Sent)


class RequestWriter:
    """Turns the requests of one run into `StoredRequest`s, which must reach the journal in the order made."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self._holders: dict[str, str] = {}
        """The run that holds each part, or "" for this one."""
        self._latest: defaultdict[str, _Latest] = defaultdict(_Latest)
        self._count = 0
        for event, stored in _stored_requests(events):
            self._holders |= dict.fromkeys([*stored.parts, *stored.borrowed, stored.reply], "")
            latest = self._latest[_keys.parent(event.key)]
            latest.number = stored.number
            latest.messages.digests = _expand(stored.messages, latest.messages.digests)
            latest.tools.digests = _expand(stored.tools, latest.tools.digests)
            self._count = stored.number

    def borrow_from(self, events: Iterable[Event], earlier: Sequence[str]) -> None:
        """Refer to the history that the session's previous turn sent, if one of the `earlier` runs holds it.

        The system prompt and the tools are stored with every run, so that deleting old turns leaves them readable.
        """
        for event, stored in _stored_requests(events):
            own = {name: event.run_id for name, part in stored.parts.items() if part.get("role", "system") != "system"}
            for name, holder in (own | stored.borrowed).items():
                if holder in earlier:
                    self._holders.setdefault(name, holder)

    def write(self, key: str, request: ModelRequest, reply: Message | None = None) -> StoredRequest:
        latest = self._latest[_keys.parent(key)]
        self._count += 1
        stored = StoredRequest(number=self._count, base=latest.number)
        latest.number = stored.number
        stored.messages = latest.messages.advance(request.messages, partial(self._keep, stored))
        stored.tools = latest.tools.advance(request.tools, partial(self._keep, stored))
        settings = replace(request, messages=(), tools=(), purpose=_PLAIN.purpose)
        if settings != _PLAIN:
            stored.settings = self._keep(stored, settings)
        if reply is not None:  # Its event holds it already.
            stored.reply = digest(_as_data(reply))
            self._holders[stored.reply] = ""
        return stored

    def _keep(self, stored: StoredRequest, part: object) -> str:
        data = _as_data(part)
        name = digest(data)
        if name not in self._holders:
            stored.parts[name] = data
        elif holder := self._holders[name]:
            stored.borrowed[name] = holder
        self._holders[name] = ""
        return name


class RequestReader:
    """Rebuilds the requests of a run from its events. Get one from `Journal._requests`."""

    def __init__(self, events: Iterable[Event]) -> None:
        self.calls = [event for event in events if isinstance(event, ModelEvent)]
        self._stored = {stored.number: stored for _, stored in _stored_requests(self.calls)}
        self._expanded: dict[int | None, tuple[list[str], list[str]]] = {}
        self._parts: dict[str, Any] = {}
        self.add_parts(self.calls)

    @property
    def lenders(self) -> set[str]:
        """The earlier turns that hold some of its messages. Pass the events of each to `add_parts`."""
        return {holder for stored in self._stored.values() for holder in stored.borrowed.values()}

    def add_parts(self, events: Iterable[Event]) -> None:
        for event, stored in _stored_requests(events):
            self._parts |= stored.parts
            if isinstance(event, ModelReplied):
                self._parts[stored.reply] = event.reply.message

    def read(self, event: ModelEvent) -> ModelRequest | None:
        """`None` if the call was stored before requests were kept."""
        if event.request is None:
            return None
        chain = [event.request]
        while (base := chain[-1].base) is not None and base not in self._expanded:
            if base not in self._stored:  # Its append was cancelled. Half a request would mislead.
                return None
            chain.append(self._stored[base])
        messages, tools = self._expanded.pop(base, ([], []))
        for stored in reversed(chain):
            messages, tools = _expand(stored.messages, messages), _expand(stored.tools, tools)
        self._expanded[event.request.number] = messages, tools
        return replace(
            self._part(ModelRequest, event.request.settings, _PLAIN),
            messages=[self._part(Message, name, _DELETED) for name in messages],
            tools=[self._part(ToolSpec, name, ToolSpec("?")) for name in tools],
            purpose=event.purpose,
        )

    def to_data(self, event: ModelEvent) -> dict[str, Any]:
        """A call as JSON values: its event, with the whole request in place of the references."""
        request = self.read(event)
        return event_to_data(replace(event, request=None)) | {"request": request and to_data(request)}

    def _part(self, kind: type[T], name: str, missing: T) -> T:
        part = self._parts.get(name, missing)
        if not isinstance(part, kind):
            part = self._parts[name] = from_data(kind, part)
        return part


def _stored_requests(events: Iterable[Event]) -> Iterator[tuple[ModelEvent, StoredRequest]]:
    return ((event, event.request) for event in events if isinstance(event, ModelEvent) and event.request)


def _as_data(part: object) -> Any:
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


def _equal_stretches(new: Sequence[object], old: Sequence[object]) -> list[tuple[int, int]]:
    """Where two lists agree, found by halving, since comparing whole slices is far quicker than a loop."""
    stretches: list[tuple[int, int]] = []
    pending = [(0, min(len(new), len(old)))]
    while pending:
        start, stop = pending.pop()
        if start < stop and new[start:stop] == old[start:stop]:
            stretches.append((stretches.pop()[0] if stretches and stretches[-1][1] == start else start, stop))
        elif stop - start > 1:
            middle = (start + stop) // 2
            pending += [(middle, stop), (start, middle)]
    return stretches


def _shorten(digests: Sequence[str], base: Sequence[str]) -> list[Reference]:
    references: list[Reference] = []
    done = 0
    for start, stop in _equal_stretches(digests, base):
        references += [*digests[done:start], (start, stop)]
        done = stop
    return [*references, *digests[done:]]


def _expand(references: Iterable[Reference], base: Sequence[str]) -> list[str]:
    digests: list[str] = []
    for reference in references:
        digests += [reference] if isinstance(reference, str) else base[reference[0] : reference[1]]
    return digests
