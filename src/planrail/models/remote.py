"""A model behind an HTTP endpoint: one call, with its retries, under one deadline."""

import asyncio
import random
import time
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import httpx2

from planrail.errors import ModelError
from planrail.messages import (
    Billed,
    Exchange,
    FailedTry,
    Message,
    ModelReply,
    ModelRequest,
    OnDelta,
    Thinking,
    billed_failures,
    exchanges,
    failed_tries,
)
from planrail.models.address import Address, ApiKey
from planrail.models.arriving import StreamedText
from planrail.models.attachments import with_true_labels, without_links, without_tool_images
from planrail.models.draft import Draft
from planrail.models.failures import Failure, Outage, adjustments_for, classify, describe, report
from planrail.models.history import as_prompt, well_formed, with_note, without_system
from planrail.models.prices import Prices, cost_of
from planrail.models.props import BUSY_SERVER_SECONDS, FIRST_LOOK_SECONDS, Props, read_props
from planrail.models.providers import Quirks
from planrail.models.replies import UnusableReply, read_reply
from planrail.models.tapping import Tap
from planrail.models.transport import END, Transport, WholeBody
from planrail.models.window import KnownWindow
from planrail.models.wires import WIRES
from planrail.models.wires.wire import Wire, encode

_MAX_NOTES = 2
_DRAIN_SECONDS = 0.25
_WRONG_SHAPE = (AttributeError, KeyError, TypeError, IndexError)


@dataclass
class _CallSoFar:
    """How far one call has come."""

    request: ModelRequest
    quirks: Quirks
    address: Address
    started: float = field(default_factory=time.monotonic)
    note: str = ""
    notes: int = 0
    retries: int = 0
    stalled: bool = False
    refused: set[int] = field(default_factory=set)
    """Hashes of the bodies that were refused."""
    adjusted: dict[str, Any] = field(default_factory=dict)
    """Changes to the quirks, to keep if they work."""
    drafts: list[Draft] = field(default_factory=list)


class RemoteModel:
    def __init__(
        self,
        name: str,
        address: Address,
        quirks: Quirks,
        *,
        timeout: float,
        retries: int,
        api_key: ApiKey | None = None,
        http_client: httpx2.AsyncClient | None = None,
        pinned: frozenset[str] = frozenset(),
        prices: Prices | None = None,
        window: KnownWindow | None = None,
    ) -> None:
        """`pinned` names the quirks that the user chose, which no refusal may change."""
        self._name = name
        self._model = name.partition(":")[2]
        self._address = address
        self._quirks = quirks
        self._pinned = pinned
        self._api_key = api_key
        self._needs_key = http_client is None  # The user's client may have its own auth.
        self._timeout = timeout
        self._retries = retries
        self._prices = prices
        self._window = window or KnownWindow(name, None, cuts_prompts=False)
        self._transport = Transport(http_client, address)
        self._wire: Wire | None = None
        self._reached = False
        self._props: Props | None = None
        """`None` while the server is yet to be asked."""

    @property
    def stated_window(self) -> int | None:
        return self._props.window if self._props else None

    async def props(self) -> Props:
        """What a llama.cpp server says of itself. One that does not answer is asked again after its first reply."""
        if self._props is not None:
            return self._props
        props = Props()
        with suppress(ModelError):  # A call reports a bad key.
            address = await self._address.with_key(self._api_key, required=False)
            patience = BUSY_SERVER_SECONDS if self._reached else FIRST_LOOK_SECONDS
            props = await read_props(self._transport, address, self._model, patience)
        if props.window:
            self._window.learn(props.window)
        if self._props is None or props.window:  # Another run may have had its answer meanwhile.
            self._props = props
        return self._props

    async def _require_tools_seen(self, call: _CallSoFar, draft: Draft) -> None:
        """Raises the refusal that llama.cpp does not give when it leaves the tools out of the prompt."""
        offered = call.request.tools and call.quirks.native_tools
        if not (draft.is_from_llama_cpp and offered and not draft.calls):
            return
        if (await self.props()).ignores_tools:
            advice = 'pass tool_calling="prompted", or give the server another --chat-template'
            raise Failure("refused", f"its chat template does not support tools; {advice}")

    async def complete(self, request: ModelRequest, on_delta: OnDelta | None = None) -> ModelReply:
        self._window.require_fit(request)
        call = _CallSoFar(request, self._quirks_for(request), self._address)
        try:
            return await self._complete(call, on_delta)
        except BaseException:
            spent = self._reply(Message("assistant"), call.drafts) if call.drafts else None
            if spent and (spent.input_tokens or spent.output_tokens):
                billed = Billed(spent.input_tokens or 0, spent.output_tokens or 0, spent.cached_tokens or 0, spent.cost)
                billed_failures.get([]).append(billed)
            raise

    async def _complete(self, call: _CallSoFar, on_delta: OnDelta | None) -> ModelReply:
        request = call.request
        try:
            async with asyncio.timeout(self._timeout) as deadline:
                while True:
                    if reply := await self._try(call, on_delta):
                        return reply
        except TimeoutError:
            if not deadline.expired():
                raise
            error: ModelError = Outage(
                f"{self._name} gave no whole reply in {self._timeout:g} seconds. Try again, or raise timeout=."
            )
        except Failure as failure:
            if failure.window:
                self._window.learn(failure.window)
            error = report(self._name, call.address, failure, call.retries + 1, request)
        # Raised outside the handler, so that no traceback can reach the server's own words, which may hold the key.
        raise error

    def _quirks_for(self, request: ModelRequest) -> Quirks:
        """The quirks for this request: those of Responses, for a PDF that Chat Completions would refuse."""
        quirks = self._quirks
        if quirks.api == "chat" and "api" not in self._pinned:
            documents = [document for message in request.messages for document in message.documents]
            if any(not (quirks.document_part and document.url.startswith("data:")) for document in documents):
                return replace(quirks, api="responses")
        return quirks

    async def _try(self, call: _CallSoFar, on_delta: OnDelta | None) -> ModelReply | None:
        """One request. `None` means that the call is ready for another."""
        call.address = await self._address.with_key(self._api_key, required=self._needs_key)
        wire, body, draft = self._write(call, call.quirks)
        tap = Tap(Exchange(self._name, call.address.shown + wire.path, body), call.request, call.address)
        exchanges.get([]).append(tap.exchange)
        try:
            return await self._send(call, wire, body, draft, tap, on_delta)
        except asyncio.CancelledError:
            tap.exchange.error = tap.exchange.error or "the call was cancelled or ran out of time during this try"
            raise
        except (ModelError, Failure) as error:
            reason = describe(call.address, error) if isinstance(error, Failure) else str(error)
            tap.exchange.error = tap.exchange.error or reason
            raise
        finally:
            tap.hide_credentials()

    async def _send(
        self, call: _CallSoFar, wire: Wire, body: bytes, draft: Draft, tap: Tap, on_delta: OnDelta | None
    ) -> ModelReply | None:
        request = call.request
        shown = StreamedText(on_delta, request, tap.stream_filter) if on_delta else None
        try:
            try:
                call.drafts.append(draft)  # Even a try that fails may report tokens.
                try:
                    await self._exchange(call, wire, body, draft, shown, tap)
                finally:
                    tap.hide_in_reply(draft)
                if not self._reached and self._props == Props():
                    self._props = None
                self._reached = True
                await self._require_tools_seen(call, draft)
                if call.adjusted:
                    self._quirks = replace(self._quirks, **call.adjusted)
                if draft.media:
                    raise ModelError(
                        f"{self._name} replied with {draft.media}, which Planrail cannot pass on. "
                        "Use a model that writes only text, and call this one from a tool."
                    )
                self._window.require_uncut(draft.input_tokens)
                message = read_reply(draft, request, wire.owner, wire.quirks.reserved_names)
            except BaseException:
                if shown:
                    shown.withdraw()
                raise
        except Failure as failure:
            failure.words = tap.without_keys(failure.words)
            tap.exchange.error = describe(call.address, failure)
            call.refused.add(hash(body))
            call.stalled |= failure.kind == "stalled"
            delay = None if self._adjust(call, failure) else self._delay(call, failure)
            self._record(tap.exchange.error, draft)
            if delay is not None:
                await asyncio.sleep(delay)
                call.retries += 1
            return None
        except UnusableReply as unusable:
            tap.exchange.error = unusable.reason
            self._ask_again(call, unusable, draft)
            self._record(unusable.reason, draft)
            return None
        if shown:
            shown.settle(message.content, message.reasoning)
        return self._reply(message, call.drafts)

    def _write(self, call: _CallSoFar, quirks: Quirks) -> tuple[Wire, bytes, Draft]:
        messages = with_true_labels(well_formed(call.request.messages))
        if not quirks.takes_links:
            messages = without_links(messages, self._name)
        if not quirks.sees_images:
            messages = without_tool_images(messages)
        request = replace(call.request, messages=with_note(messages, call.note) if call.note else messages)
        if not quirks.native_tools:
            request = as_prompt(request)
        if not quirks.takes_system:
            request = replace(request, messages=without_system(request.messages))
        if (wire := self._wire) is None or wire.quirks is not quirks:
            wire = self._wire = WIRES[quirks.api](self._address.provider.name, self._model, quirks)
        fields, draft = wire.write(request)
        draft.streamed = bool(fields.get("stream"))
        return wire, encode(fields), draft

    async def _exchange(
        self, call: _CallSoFar, wire: Wire, body: bytes, draft: Draft, shown: StreamedText | None, tap: Tap
    ) -> None:
        """Fill the draft, or raise `Failure`. A stream that did not end cleanly gives nothing to run."""
        try:
            await self._receive(call, wire, body, draft, shown, tap)
        except Failure as failure:
            if failure.kind == "bad_call":
                draft.ending = "invalid"
            if not draft.ending:  # Once the reply has ended, a broken connection loses only its usage.
                raise
        if not draft.ending and not (draft.closed and (draft.pieces or draft.calls)):
            raise Failure("transient", "the reply broke off, as it does on some servers when the prompt is too long")
        try:
            wire.finish(draft)
        except _WRONG_SHAPE:
            raise _wrong_shape(wire) from None

    async def _receive(
        self, call: _CallSoFar, wire: Wire, body: bytes, draft: Draft, shown: StreamedText | None, tap: Tap
    ) -> None:
        # Only one try is given up as stalled, since the server may just be slow. A model may think for minutes
        # without a word, but it does not pause in the middle of its answer.
        may_give_up = draft.streamed and not call.stalled and call.retries < self._retries
        events = self._transport.events(
            call.address, wire.path, body, tap, patience=self._timeout / 2 if may_give_up else None
        )
        now = asyncio.get_running_loop().time
        try:
            async with asyncio.timeout(None) as pause, aclosing(events):
                async for event in events:
                    if draft.closed:
                        continue
                    _read_event(event, wire, draft, call.address)
                    if shown:
                        shown.follow(draft)
                    if draft.closed:  # Reading to the end keeps the connection, but some servers never end a stream.
                        pause.reschedule(now() + _DRAIN_SECONDS)
                    elif may_give_up:
                        pause.reschedule(now() + self._timeout / 5 if draft.answering else None)
        except TimeoutError:
            if not pause.expired():
                raise
            if not draft.closed:
                raise Failure("stalled", "the reply stopped midway") from None

    def _adjust(self, call: _CallSoFar, failure: Failure) -> bool:
        """Change the request as a refusal suggests, if it does."""
        # llama.cpp refuses with a 500, and OpenRouter with a 404.
        if failure.kind not in ("refused", "missing") and failure.status != 500:
            return False
        for adjustment in adjustments_for(failure.words):
            if self._pinned & adjustment.changes.keys():
                continue
            quirks = replace(call.quirks, **adjustment.changes)
            if hash(self._write(call, quirks)[1]) not in call.refused:
                call.quirks = quirks
                call.adjusted |= adjustment.changes if adjustment.lasting else {}
                return True
        return False

    def _delay(self, call: _CallSoFar, failure: Failure) -> float:
        """The wait before the next try. Raises the failure where there should be none."""
        if call.retries >= self._retries or not failure.may_pass:
            raise failure
        # A server that never answered, twice, is most likely a wrong address and not a passing fault.
        if failure.kind == "unreachable" and not self._reached and call.retries:
            raise failure
        delay = 0 if failure.kind == "stalled" else failure.wait
        if delay is None:
            # Four long waits outlast a limit per minute, and the loading of most models.
            steps = min(call.retries, 8)
            delay = min(4.0**steps, 45) if failure.kind in ("throttled", "loading") else min(0.5 * 2.0**steps, 30)
            delay *= random.uniform(1, 1.25)
        if time.monotonic() - call.started + delay >= self._timeout:
            raise failure
        return delay

    def _ask_again(self, call: _CallSoFar, unusable: UnusableReply, draft: Draft) -> None:
        if draft.ending == "filtered":
            raise Failure("filtered", "the reply was withheld")
        if call.notes >= _MAX_NOTES:
            advice = (
                "Raise max_tokens=, or lower thinking=." if draft.truncated else "Try again, or use a stronger model."
            )
            raise ModelError(f"{self._name} gave {unusable.reason}, {call.notes + 1} times in a row. {advice}")
        call.notes += 1
        call.note = unusable.note
        if draft.truncated:
            call.request = replace(call.request, thinking=Thinking(enabled=False))

    def _record(self, reason: str, draft: Draft) -> None:
        failed_tries.get([]).append(FailedTry(self._name, reason, time.time(), draft.joined("text")))

    def _reply(self, message: Message, drafts: list[Draft]) -> ModelReply:
        """The reply, with the usage and cost of every try, since discarded replies were paid for too."""
        return ModelReply(
            message,
            _total([draft.input_tokens for draft in drafts]),
            _total([draft.billed_output_tokens for draft in drafts]),
            _total([draft.cached_tokens for draft in drafts]),
            cache_written_tokens=_total([draft.cache_written_tokens for draft in drafts]),
            truncated=drafts[-1].truncated,
            filtered=drafts[-1].ending == "filtered",
            logprobs=tuple(drafts[-1].logprobs),
            model=self._name,
            response_model=drafts[-1].model,
            cost=_total([cost_of(draft, self._prices, self._address, self._model) for draft in drafts]),
        )


def _read_event(event: Any, wire: Wire, draft: Draft, address: Address) -> None:
    if event is END:
        draft.closed = True
        return
    whole = isinstance(event, WholeBody)
    event = event.value if whole else event
    if isinstance(event, list) and event:  # Gemini wraps an error in an array.
        event = event[0]
    try:
        error = event.get("error") or wire.read(event, draft)
        if not error and "code" in event and ("message" in event or "msg" in event) and "choices" not in event:
            error = event
    except _WRONG_SHAPE:
        raise _wrong_shape(wire) from None
    if error:
        draft.ending = None
        raise classify(address.provider, None, error)
    if whole and not draft.ending:
        raise _wrong_shape(wire)


def _wrong_shape(wire: Wire) -> Failure:
    return Failure("missing", f"the server's answer is not in the format of {wire.path}")


def _total(amounts: list[Any]) -> Any:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None
