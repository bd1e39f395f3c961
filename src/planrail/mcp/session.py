"""One life of a connection: a child process or an HTTP session, from its handshake to its end."""

import asyncio
from contextlib import AsyncExitStack, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from planrail._text import MAX_FILE_BYTES, clip
from planrail._threads import first_error
from planrail.errors import ToolError
from planrail.mcp.program import Program, Stderr
from planrail.serving.endpoint import Endpoint
from planrail.serving.redaction import Secrets

if TYPE_CHECKING:
    import httpx2
    from mcp import Client, types

CLOSE_SECONDS = 10

_replies: ContextVar["list[httpx2.Response]"] = ContextVar("planrail_mcp_replies")

open_sessions: set["Session"] = set()


@dataclass(frozen=True, kw_only=True, repr=False)
class Target:
    """A server, and how to reach it."""

    name: str
    place: Program | Endpoint
    sse: bool
    secrets: Secrets
    timeout: float
    start_timeout: float

    def failure(self, problem: str, code: str, *, transient: bool = True) -> ToolError:
        message = f"The MCP server '{self.name}' {self.secrets.from_text(problem)}"
        return ToolError(clip(message, 3000), code=code, transient=transient)

    def refusal(self, status: int) -> ToolError:
        problem = f"refused us with HTTP {status}. Check its token or headers."
        return self.failure(problem, "unauthorized", transient=False)


class Session:
    """The SDK's client must be entered and left in one task, so a task of its own holds it."""

    def __init__(self, target: Target, *, discover: bool) -> None:
        """With `discover`, ask the server for its versions first. Otherwise start with the older handshake."""
        self.discover = discover
        self.refused = False
        """Whether the server answered the handshake with an error."""
        self.loop = asyncio.get_running_loop()
        self.tools: list[types.Tool] = []
        self.tools_expire = 0.0
        self.calls = 0
        """How many operations are under way."""
        self.silences = 0
        """How many in a row got no reply."""
        self.stderr = Stderr(target.name, target.secrets, self.end_soon)
        self._target = target
        self._ending = asyncio.Event()
        self._deadline = asyncio.timeout(target.start_timeout)
        self._opened: asyncio.Future[Client | ToolError] = self.loop.create_future()
        self.task = asyncio.create_task(self._hold())
        open_sessions.add(self)
        self.task.add_done_callback(lambda _: open_sessions.discard(self))

    @property
    def is_over(self) -> bool:
        return self._ending.is_set()

    async def client(self) -> "Client":
        """Wait for the handshake. Raises `ToolError` if it failed."""
        opened = await asyncio.shield(self._opened)
        if isinstance(opened, ToolError):
            raise ToolError(opened.message, code=opened.code, transient=opened.transient)
        return opened

    def end_soon(self) -> None:
        self.loop.call_soon_threadsafe(self._ending.set)

    def end(self) -> None:
        self._ending.set()
        if not self._opened.done():
            with suppress(RuntimeError):  # It is not entered yet, or has expired.
                self._deadline.reschedule(0)

    async def _hold(self) -> None:
        replies = watch_replies()
        failure: BaseException | None = None
        try:
            with self._target.secrets.filtering_logs():
                async with self._deadline, AsyncExitStack() as stack:
                    if not self.is_over:
                        client = await stack.enter_async_context(await self._new_client(stack))
                        self._deadline.reschedule(None)
                        self._opened.set_result(client)
                        await self._ending.wait()
                        self._deadline.reschedule(self.loop.time() + CLOSE_SECONDS)
        except Exception as error:
            failure = first_error(error)
            self._target.secrets.log(self._target.name, repr(error))
            if isinstance(self._target.place, Program) and not isinstance(error, ToolError):
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._ending.wait(), 1)  # For the rest of its stderr.
        finally:
            if not self._opened.done():
                self._opened.set_result(self._explain(failure, replies[-1].status_code if replies else 0))
            self._ending.set()

    async def _new_client(self, stack: AsyncExitStack) -> "Client":
        from mcp import Client, types
        from mcp.client.sse import sse_client
        from mcp.client.streamable_http import streamable_http_client

        async def notice(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                self.tools_expire = 0.0

        place = self._target.place
        transport: Any
        if isinstance(place, Program):
            transport = place.started(self.stderr)
        else:
            http = place.client(event_hooks={"response": [_note_reply]})
            if self._target.sse:
                factory: Any = lambda **_: http  # noqa: E731
                transport = sse_client(place.url, httpx_client_factory=factory, max_sse_event_size=MAX_FILE_BYTES)
            else:
                transport = streamable_http_client(
                    place.url,
                    http_client=await stack.enter_async_context(http),
                    max_sse_event_size=MAX_FILE_BYTES,
                    keep_open_on_network_error=True,
                )
        return Client(
            transport,
            mode="auto" if self.discover else "legacy",
            client_info=types.Implementation(name="planrail", version=version("planrail")),
            message_handler=notice,
            # A write that took effect must not be reported as failed because its result strays from its schema.
            validate_tool_results=False,
            cache=None,
        )

    def _explain(self, error: BaseException | None, status: int) -> ToolError:
        from mcp.shared.exceptions import ConnectionClosedError, MCPError

        target = self._target
        self.refused = isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError)
        if isinstance(error, ToolError):
            return target.failure(f"cannot start: {error}", error.code, transient=False)
        if status in (401, 403):
            return target.refusal(status)
        if self._deadline.expired():
            problem = f"did not start within {target.start_timeout:g} s. Raise start_timeout if it is only slow."
        elif isinstance(target.place, Program):
            problem = f"stopped while starting ({error}). Run its command by hand to see why."
        elif status:
            problem = f"at {target.place.host} did not answer as MCP does (HTTP {status}). Check the URL's path."
        else:
            problem = f"at {target.place.host} cannot be reached ({error}). Check that it is running."
        return target.failure(problem + self.stderr.last_words(), "unavailable")


def watch_replies() -> "list[httpx2.Response]":
    """A list that will hold this task's last HTTP reply, whose status the SDK's errors leave out."""
    _replies.set([])
    return _replies.get()


async def _note_reply(response: "httpx2.Response") -> None:
    if response.request.method != "DELETE" and (replies := _replies.get(None)) is not None:
        replies[:] = [response]
