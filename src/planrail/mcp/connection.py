"""A connection that any event loop can use, and that starts again after its server dies."""

import asyncio
import atexit
import os
import threading
import time
from collections.abc import Awaitable, Callable, Collection, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from planrail.errors import ToolError
from planrail.mcp.calls import HOLD_SECONDS, McpCall, current_call
from planrail.mcp.session import CLOSE_SECONDS, McpSession, ServerTarget, Watch, open_sessions
from planrail.serving.endpoint import Endpoint, filtering_logs, never_left
from planrail.tools.forms import FilledForms, InputRequired

if TYPE_CHECKING:
    from mcp import Client, types

T = TypeVar("T")

LIST_SECONDS = 60
"""How long a list of tools is trusted. Not every server says when it changes."""
MAX_PAGES = 1000
MAX_TIMEOUTS = 2
"""After this many deadlines in a row a server counts as stuck, and is started again."""

_loops: dict[int, asyncio.AbstractEventLoop] = {}
_starting = threading.Lock()


def _submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Run a coroutine on the loop that all connections share, which outlasts their callers' loops."""
    with _starting:
        if (loop := _loops.get(os.getpid())) is None:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="planrail-mcp", daemon=True).start()
    return asyncio.run_coroutine_threadsafe(work, loop)


async def _end(sessions: Collection[McpSession]) -> None:
    ours = [session for session in sessions if session.loop is asyncio.get_running_loop()]  # Not a forked parent's.
    for session in ours:
        session.end()
    if ours:
        await asyncio.wait([session.task for session in ours], timeout=CLOSE_SECONDS + 1)


@atexit.register
def _end_all() -> None:
    if open_sessions and os.getpid() in _loops:
        with suppress(TimeoutError, KeyboardInterrupt):
            _submit(_end(open_sessions)).result(CLOSE_SECONDS + 2)


def _failed(call: "asyncio.Task[types.CallToolResult]") -> bool:
    return call.cancelled() or call.exception() is not None or call.result().is_error


class McpConnection:
    """Every failure is a `ToolError`. The code "timeout" means that the request may have taken effect."""

    def __init__(self, target: ServerTarget) -> None:
        self.target = target
        self._sessions: list[McpSession] = []
        """The last is the current one; the others are ending."""
        # Servers on older SDKs hang and then crash on a request for their versions, so a program gets it last.
        self._discover = isinstance(target.place, Endpoint) and target.transport != "sse"
        self._sse = target.transport == "sse"
        self._held: dict[str, McpCall] = {}
        """The calls that stay open for an answer, by their idempotency keys."""
        self.instructions = ""
        """What the server says about using its tools, once they have been listed."""

    async def list_tools(self) -> "list[types.Tool]":
        return await asyncio.wrap_future(_submit(self._perform(self._list)))

    async def call_tool(
        self, name: str, arguments: dict[str, Any], key: str, filled: FilledForms | None
    ) -> "types.CallToolResult":
        """Raises `InputRequired` if the server has a question. Call again with the same `key` and the answers."""
        return await asyncio.wrap_future(_submit(self._call(name, arguments, key, filled)))

    def close(self) -> Future[None]:
        return _submit(_end(self._sessions))

    def abandon(self) -> None:
        """End the sessions without waiting or locking, as the garbage collector must."""
        for session in self._sessions:
            session.end_soon()

    async def _call(
        self, name: str, arguments: dict[str, Any], key: str, filled: FilledForms | None
    ) -> "types.CallToolResult":
        call = self._held.pop(key, None)
        if call and filled and not (call.task.done() and _failed(call.task)):
            call.go_on(filled)
        elif filled and filled.state.get("held") and not filled.is_retry:
            raise self.target.failure("was waiting for this answer in a call that has since been cut off.", "timeout")
        else:
            call = McpCall(self.target.name, name, arguments, filled)
            call.task = asyncio.create_task(self._perform(partial(self._send, call)))
            call.task.add_done_callback(_failed)  # Nobody may be left to read its error.
        ends: list[asyncio.Future[Any]] = [call.task, call.paused]
        try:
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            call.task.cancel()
            raise
        if call.task.done():
            return call.task.result()
        self._held[key] = call
        asyncio.get_running_loop().call_later(HOLD_SECONDS, self._give_up, key, call.paused)
        raise call.paused.result()

    def _give_up(self, key: str, pause: object) -> None:
        if key in self._held and self._held[key].paused is pause:
            self._held.pop(key).task.cancel()

    async def _send(self, call: McpCall, session: McpSession, client: "Client", watch: Watch) -> "types.CallToolResult":
        if session.discover and not session.tools:  # The SDK reads from the list which arguments go in headers.
            await self._list(session, client, watch)
        call.deadline = watch.deadline
        current_call.set(call)
        session.calls.add(call)
        try:
            result = await call.send(client)
        finally:
            session.calls.discard(call)
        session.timeouts_in_a_row = 0
        return result

    async def _list(self, session: McpSession, client: "Client", watch: Watch) -> "list[types.Tool]":
        self.instructions = client.instructions or ""
        if time.monotonic() < session.tools_expire or client.server_capabilities.tools is None:
            return session.tools
        found: dict[str, types.Tool] = {}
        cursors: list[str | None] = [None]
        changes = session.changes
        while len(cursors) <= MAX_PAGES:
            page = await client.list_tools(cursor=cursors[-1])
            found.update((tool.name, tool) for tool in page.tools)
            if not page.next_cursor or page.next_cursor in cursors:
                session.tools = list(found.values())
                if session.changes == changes:  # Otherwise this list may be out of date already.
                    session.tools_expire = time.monotonic() + LIST_SECONDS
                return session.tools
            cursors.append(page.next_cursor)
        raise self.target.failure(f"lists over {MAX_PAGES:,} pages of tools.", "crashed", transient=False)

    def _current(self) -> McpSession:
        loop = asyncio.get_running_loop()
        self._sessions[:] = [session for session in self._sessions if session.loop is loop and not session.task.done()]
        if not self._sessions or self._sessions[-1].is_over:
            self._sessions.append(McpSession(self.target, discover=self._discover, sse=self._sse))
        return self._sessions[-1]

    async def _open(self) -> tuple[McpSession, "Client"]:
        session = self._current()
        try:
            return session, await session.client()
        except ToolError as error:
            failure = error
        if self.target.transport is None and not session.sse and session.status in (400, 404, 405):
            # The specification's way to find a server of the older transport, whose path can be any.
            self._discover = False
            self._sse = True
            with suppress(ToolError):
                return (session := self._current()), await session.client()
            self._discover = True
            self._sse = False
        elif session.refused and not session.discover:
            self._discover = True
            return (session := self._current()), await session.client()
        raise failure

    async def _perform(self, operation: Callable[[McpSession, "Client", Watch], Awaitable[T]]) -> T:
        for _ in range(2):
            session, client = await self._open()
            watch = Watch(asyncio.timeout(self.target.timeout))
            session.operations += 1
            try:
                with filtering_logs(self.target.secrets):
                    async with watch.deadline:
                        return await operation(session, client, watch)
            except InputRequired:
                raise
            except Exception as error:
                failure = error
            finally:
                session.operations -= 1
            status = watch.status
            # The specification says 404 for a session that a restart has lost; the reference servers say 400.
            if status not in (400, 404) or not (watch.reply and "mcp-session-id" in watch.reply.request.headers):
                raise await self._explain(failure, status, session)
            session.end()
        raise self.target.failure(f"refused the request with HTTP {status}: {failure}", "unavailable")

    async def _explain(self, error: Exception, status: int, session: McpSession) -> ToolError:
        from mcp import types
        from mcp.shared.exceptions import ConnectionClosedError, MCPError

        target = self.target
        if isinstance(error, ToolError):
            return error
        if isinstance(error, TimeoutError):
            session.timeouts_in_a_row += 1
            if session.timeouts_in_a_row >= MAX_TIMEOUTS and not session.operations:
                session.end()
            return target.failure(f"gave no reply within {target.timeout:g} s.", "timeout")
        if refusal := target.refusal(error, status):
            return refusal
        if status in (429, 503) or (not status and never_left(error.__cause__)):
            return target.failure(f"is unavailable ({f'HTTP {status}' if status else error}).", "unavailable")
        if isinstance(error, ConnectionClosedError) or session.is_over or status in (502, 504):
            # Streamable HTTP fails one request at a time, and the others on the session may still succeed.
            if session.sse or not isinstance(target.place, Endpoint):
                session.end()
                await asyncio.wait([session.task], timeout=1)  # For the rest of its stderr.
            return target.failure(f"went away before it replied.{session.stderr.tail()}", "timeout")
        session.timeouts_in_a_row = 0
        # The SDK reports a broken or oversized event stream under a code that servers use as well.
        if isinstance(error, MCPError) and error.code != types.PARSE_ERROR and not str(error).startswith("SSE stream"):
            code = "invalid_arguments" if error.code == types.INVALID_PARAMS else "tool_error"
            return target.failure(f"reports: {error}", code, transient=False)
        return target.failure(f"sent a reply that cannot be read ({type(error).__name__}).", "timeout")
