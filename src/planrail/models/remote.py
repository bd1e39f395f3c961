"""A model behind an HTTP endpoint: one call, with its retries, under one deadline."""

import asyncio
import random
import time
from asyncio import sleep
from dataclasses import dataclass, field, replace
from typing import Any

from planrail.errors import ModelError
from planrail.messages import Message, ModelReply, ModelRequest, OnDelta, Thinking
from planrail.models.address import Address
from planrail.models.cleaning import Unusable, clean
from planrail.models.draft import Draft
from planrail.models.exchange import Exchange
from planrail.models.failures import Failure
from planrail.models.history import well_formed, with_note, without_system
from planrail.models.lessons import lessons_in
from planrail.models.live import LiveText
from planrail.models.prices import Prices
from planrail.models.prompted import as_prompt
from planrail.models.providers import Quirks
from planrail.models.reports import Outage, report
from planrail.models.wires.chat import ChatWire
from planrail.models.wires.messages import MessagesWire
from planrail.models.wires.responses import ResponsesWire
from planrail.models.wires.wire import Wire

_WIRES: dict[str, type[Wire]] = {"chat": ChatWire, "responses": ResponsesWire, "messages": MessagesWire}
_MAX_NOTES = 2
_FIRST_CONTACT_SECONDS = 1.0


@dataclass
class _Call:
    """How far one call has come."""

    request: ModelRequest
    quirks: Quirks
    started: float = field(default_factory=time.monotonic)
    note: str = ""
    notes: int = 0
    retries: int = 0
    tried: set[int] = field(default_factory=set)
    """Hashes of the bodies that were refused."""
    learned: dict[str, Any] = field(default_factory=dict)
    drafts: list[Draft] = field(default_factory=list)


class RemoteModel:
    def __init__(
        self,
        name: str,
        address: Address,
        quirks: Quirks,
        *,
        pinned: frozenset[str],
        timeout: float,
        retries: int,
        prices: Prices | None,
    ) -> None:
        """`pinned` names the quirks that the user chose, which no refusal may change."""
        self._name, self._address, self._pinned = name, address, pinned
        self._timeout, self._retries, self._prices = timeout, retries, prices
        self._wire = self._new_wire(quirks)
        self._reached = False

    def _new_wire(self, quirks: Quirks) -> Wire:
        return _WIRES[quirks.api](self._address.provider, self._name.partition(":")[2], quirks)

    async def complete(self, request: ModelRequest, on_delta: OnDelta | None = None) -> ModelReply:
        address = self._address.with_key()
        call = _Call(request, self._wire.quirks)
        try:
            async with asyncio.timeout(self._timeout) as deadline:
                while True:
                    if reply := await self._try(call, address, on_delta):
                        return reply
        except TimeoutError:
            if not deadline.expired():
                raise
            error: ModelError = Outage(
                f"{self._name} gave no whole reply in {self._timeout:g} seconds. Try again, or raise timeout=."
            )
        except Failure as failure:
            error = report(self._name, address, failure, call.retries + 1)
        # Raised outside the handler, so that no traceback can reach the server's own words, which may hold the key.
        raise error

    async def _try(self, call: _Call, address: Address, on_delta: OnDelta | None) -> ModelReply | None:
        """One request. `None` means that the call is ready for another."""
        request = call.request
        wire = self._wire if call.quirks is self._wire.quirks else self._new_wire(call.quirks)
        body, draft = self._write(call, wire)
        live = LiveText(on_delta, tools=bool(request.tools), verbatim=bool(request.grammar)) if on_delta else None
        try:
            try:
                await Exchange(address, wire, draft, live).run(body)
                self._remember(call)
                call.drafts.append(draft)
                message = clean(draft, request, wire.owner, wire.quirks.reserved_names)
            except BaseException:
                if live:
                    live.withdraw()
                raise
        except Failure as failure:
            call.tried.add(hash(body))
            if not self._learn(call, failure):
                await sleep(self._delay(call, failure))
                call.retries += 1
            return None
        except Unusable as unusable:
            self._ask_again(call, unusable, draft)
            return None
        if live:
            live.settle(message.content, message.reasoning)
        return self._reply(message, call.drafts)

    def _write(self, call: _Call, wire: Wire) -> tuple[bytes, Draft]:
        request, messages = call.request, well_formed(call.request.messages)
        if call.note or messages != request.messages:
            request = replace(request, messages=with_note(messages, call.note) if call.note else messages)
        if not wire.quirks.native_tools:
            request = as_prompt(request)
        if not wire.quirks.takes_system:
            request = replace(request, messages=without_system(request.messages))
        return wire.write(request)

    def _learn(self, call: _Call, failure: Failure) -> bool:
        """Change the request as a refusal suggests, if it does."""
        # llama.cpp refuses with a 500, and OpenRouter with a 404.
        if failure.kind not in ("refused", "missing") and failure.status != 500:
            return False
        for lesson in lessons_in(failure.words):
            if self._pinned & lesson.changes.keys():
                continue
            quirks = replace(call.quirks, **lesson.changes)
            if hash(self._write(call, self._new_wire(quirks))[0]) not in call.tried:
                call.quirks = quirks
                call.learned |= lesson.changes if lesson.lasting else {}
                return True
        return False

    def _remember(self, call: _Call) -> None:
        """A lesson is kept only once it has worked."""
        self._reached = True
        if call.learned and (quirks := replace(self._wire.quirks, **call.learned)) != self._wire.quirks:
            self._wire = self._new_wire(quirks)

    def _delay(self, call: _Call, failure: Failure) -> float:
        """The wait before the next try. Raises the failure where there should be none."""
        spent = time.monotonic() - call.started
        if call.retries >= self._retries or failure.kind not in ("unreachable", "transient", "throttled"):
            raise failure
        # A server that never answered is most likely a wrong address, not a passing fault.
        if failure.kind == "unreachable" and not self._reached and (call.retries or spent > _FIRST_CONTACT_SECONDS):
            raise failure
        delay = failure.wait
        if delay is None:
            # Four waits for a throttle outlast a limit per minute.
            steps = min(call.retries, 8)
            delay = min(4.0**steps, 45) if failure.kind == "throttled" else min(0.5 * 2.0**steps, 30)
            delay *= random.uniform(1, 1.25)
        if spent + delay >= self._timeout:
            raise failure
        return delay

    def _ask_again(self, call: _Call, unusable: Unusable, draft: Draft) -> None:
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

    def _reply(self, message: Message, drafts: list[Draft]) -> ModelReply:
        """Replies that were thrown away were paid for too."""
        return ModelReply(
            message,
            _total([draft.input_tokens for draft in drafts]),
            _total([draft.output_tokens for draft in drafts]),
            _total([draft.cached_tokens for draft in drafts]),
            truncated=drafts[-1].truncated,
            model=self._name,
            cost=_total([self._prices.of(draft) if self._prices else draft.cost for draft in drafts]),
        )


def _total(amounts: list[Any]) -> Any:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None
