"""One task handed to a remote agent. Each exchange is recorded, so a resume goes on from where it stopped."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import httpx2
from a2a import types
from a2a.client import Client

from planrail._json import as_text, digest, from_data, to_data
from planrail._text import clip
from planrail.a2a.line import Line
from planrail.a2a.parts import EXTENSION, part_of
from planrail.a2a.replies import Reply, reply_of
from planrail.errors import ToolError
from planrail.runtime.driver import INTERRUPTED
from planrail.runtime.run import Run, scope_of
from planrail.runtime.scope import together
from planrail.runtime.signals import Stopped
from planrail.runtime.views import describe_call
from planrail.tools import idempotency_key

OUTAGE_SECONDS = 60
"""How long an agent that has our task may stay out of reach, as it does while it restarts."""
CANCEL_SECONDS = 3
RESENDS = 3

_AT_WORK = ("submitted", "working", "unspecified")


class Delegation:
    _http: httpx2.AsyncClient

    def __init__(self, line: Line, run: Run, name: str, task: str, timeout: float) -> None:
        self._line, self._run, self._name, self._task, self._timeout = line, run, name, task, timeout
        self._scope = scope_of(run)
        self._key = idempotency_key()

    async def finish(self) -> Any:
        async with self._line.connected() as self._http:
            reply = await self._hand_over()
            try:
                if reply.state in _AT_WORK:
                    reply = await self._recorded(partial(self._await_change, reply))
                while reply.state == "input_required":
                    reply = await self._recorded(partial(self._await_change, reply, await self._put_to_user(reply)))
            except asyncio.CancelledError:
                stop = self._scope.state.stop
                if isinstance(stop, Stopped) and stop.reason != INTERRUPTED:  # Else another process goes on with it.
                    await self._cancel(reply)
                raise
        for finding in reply.findings:  # Its answer is about to count as a tool's result.
            await self._scope.state.report(self._scope.path, finding)
        if reply.state != "completed":
            detail = " ".join(dict.fromkeys(filter(None, [reply.said, as_text(reply.output or "")])))
            message = f"{self._name} ended its task as {reply.state.replace('_', '-')}. {detail}"
            raise ToolError(clip(message.strip(), 4000), code="incomplete")
        return reply.output

    async def _recorded(self, exchange: Callable[[], Awaitable[Reply]]) -> Reply:
        async def live() -> Any:
            self._scope.require_live(f"a reply of {self._name}")
            return self._line.secrets.from_result(to_data(await exchange()))

        return from_data(Reply, await self._run.record("planrail:a2a-reply", live))

    async def _hand_over(self) -> Reply:
        """Send the task. Where it may have arrived already, only a decision sends it again."""
        while True:
            first_try: list[bool] = []
            await self._run.record("planrail:a2a-intent", partial(first_try.append, True))
            reply = await self._recorded(partial(self._send_task, first_try=bool(first_try)))
            if reply.state != "lost":
                return reply
            call = {"tool": self._name, "args": {"task": self._task}}
            text = self._scope.state.say("outcome", call=describe_call(self._name, {"task": self._task}))
            if await self._run.ask(text, kind="outcome", data=call) == "done":
                return Reply(state="completed", output="The reply was lost, but the user confirmed that it was done.")

    async def _send_task(self, *, first_try: bool) -> Reply:
        card = await self._line.card()
        counts_once = any(extension.uri == EXTENSION for extension in card.capabilities.extensions)
        message = types.Message(message_id=self._key, role=types.Role.ROLE_USER, parts=[part_of(self._task)])
        in_doubt = not first_try
        for number in range(RESENDS if counts_once else int(first_try)):
            await asyncio.sleep(number / 2)
            try:
                return await self._send(message)
            except ToolError as error:
                in_doubt = in_doubt or error.code == "timeout"
                if not in_doubt:
                    raise
        return Reply(state="lost")

    async def _put_to_user(self, reply: Reply) -> types.Message:
        if reply.questions:
            given = await together(
                self._run.ask(f"{self._name}: {question.text}", kind=question.kind, data=question.data)
                for question in reply.questions
            )
            answer = {"answers": {question.id: each for question, each in zip(reply.questions, given, strict=True)}}
        else:
            answer = await self._run.ask(f"{self._name}: {reply.said or 'More input is needed.'}")
        return types.Message(
            message_id=digest([self._key, reply.stamp, reply.mark]),
            task_id=reply.task_id,
            context_id=reply.context_id,
            role=types.Role.ROLE_USER,
            parts=[part_of(answer if isinstance(answer, dict | list) else as_text(answer))],
        )

    async def _await_change(self, last: Reply, answer: types.Message | None = None) -> Reply:
        """Wait until the task ends or asks anew. An answer is sent only while the question that it is for stands."""
        began = heard = time.monotonic()
        pause = 0.02
        while time.monotonic() - began < self._timeout:
            try:
                reply = await self._get(last)
                if answer is not None and reply.still_asks(last):
                    reply = await self._send(answer)
                answer, heard = None, time.monotonic()
                if reply.state not in _AT_WORK and reply.is_news(last):
                    return reply
            except ToolError as error:
                if not error.transient:
                    raise
                if time.monotonic() - heard > OUTAGE_SECONDS:
                    message = f"{error.message} Its task {last.task_id} may still go on, so do not send it again."
                    return replace(last, state="unknown", said=message)
            await asyncio.sleep(pause := min(pause * 1.5, 1.0))
        outcome = "was cancelled" if await self._cancel(last) else "may still go on"
        message = f"It gave no answer within {self._timeout:g} s. Its task {outcome}, and may be partly done."
        return replace(last, state="overdue", said=message)

    async def _send(self, message: types.Message) -> Reply:
        async def send(client: Client) -> Reply:
            (response,) = [each async for each in client.send_message(types.SendMessageRequest(message=message))]
            return reply_of(response.task if response.HasField("task") else response.message)

        # An agent need not reply at once, even when asked to.
        return await self._line.request(self._http, send, self._timeout)

    async def _get(self, last: Reply) -> Reply:
        request = types.GetTaskRequest(id=last.task_id, history_length=1)
        return reply_of(await self._line.request(self._http, lambda client: client.get_task(request)))

    async def _cancel(self, last: Reply) -> bool:
        request = types.CancelTaskRequest(id=last.task_id)
        with suppress(ToolError):
            await self._line.request(self._http, lambda client: client.cancel_task(request), CANCEL_SECONDS)
            return True
        return False
