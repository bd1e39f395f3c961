"""One life of a connection: a child process or an HTTP session, from its handshake to its end."""

import asyncio
from contextlib import AsyncExitStack, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Literal

from planrail._text import MAX_FILE_BYTES, clip
from planrail._threads import first_error
from planrail.errors import ToolError
from planrail.mcp.elicitation import Call, current_call
from planrail.mcp.stdio import Command, Stderr
from planrail.serving.remote import Endpoint, Secrets

if TYPE_CHECKING:
    import httpx2
    from mcp import Client, types

CLOSE_SECONDS = 10
SIGN_IN_SECONDS = 300
"""As long as the SDK waits for a person in the browser."""
RELISTEN_SECONDS = 5

_watch: ContextVar["Watch"] = ContextVar("planrail_mcp_watch")

open_sessions: set["Session"] = set()


@dataclass(frozen=True, kw_only=True, repr=False)
class Target:
    """A server, and how to reach it."""

    name: str
    place: Command | Endpoint
    transport: Literal["http", "sse"] | None
    """For a URL, `None` means whichever the server speaks."""
    auth: "httpx2.Auth | Literal['oauth'] | None"
    secrets: Secrets
    timeout: float
    start_timeout: float

    def failure(self, problem: str, code: str, *, transient: bool = True) -> ToolError:
        message = f"The MCP server '{self.name}' {self.secrets.from_text(problem)}"
        return ToolError(clip(message, 3000), code=code, transient=transient)

    def refusal(self, error: BaseException | None, status: int) -> ToolError | None:
        """The failure, if it is one of authorisation."""
        from mcp.client.auth import OAuthFlowError
        from mcp.client.oauth import OAuthError, OAuthUnavailableError

        if isinstance(error, OAuthUnavailableError):
            return self.failure(f"cannot be signed in to for now: {error}", "unavailable")
        if isinstance(error, OAuthError | OAuthFlowError):
            return self.failure(f"could not be signed in to: {error}", "unauthorized", transient=False)
        if status not in (401, 403):
            return None
        advice = "Check the account's rights." if self.auth else "Check its token or headers, or set auth to 'oauth'."
        return self.failure(f"refused us with HTTP {status}. {advice}", "unauthorized", transient=False)


class Watch:
    """The deadline of the current task's operation, and its last HTTP reply, whose status the SDK's errors omit."""

    def __init__(self, deadline: asyncio.Timeout) -> None:
        self.deadline = deadline
        self.reply: httpx2.Response | None = None
        _watch.set(self)

    @property
    def status(self) -> int:
        return self.reply.status_code if self.reply is not None else 0

    def allow_sign_in(self) -> None:
        with suppress(RuntimeError):  # The operation is over.
            if (when := self.deadline.when()) is not None:
                self.deadline.reschedule(max(when, asyncio.get_running_loop().time() + SIGN_IN_SECONDS))


class Session:
    """The SDK's client must be entered and left in one task, so a task of its own holds it."""

    def __init__(self, target: Target, *, discover: bool, sse: bool) -> None:
        """With `discover`, ask the server for its versions first. Otherwise start with the older handshake."""
        self.discover, self.sse = discover, sse
        self.refused = False
        """Whether the server answered the handshake with an error."""
        self.status = 0
        """The HTTP status with which the handshake failed."""
        self.loop = asyncio.get_running_loop()
        self.tools: list[types.Tool] = []
        self.tools_expire = 0.0
        self.changes = 0
        """How often the list of tools may have changed."""
        self.operations = 0
        """How many are under way."""
        self.calls: set[Call] = set()
        self._unplaced_questions = 0
        self.timeouts_in_a_row = 0
        self.stderr = Stderr(target.name, target.secrets, self.end_soon)
        self._target = target
        self._token = ""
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

    def _note_change(self) -> None:
        self.tools_expire, self.changes = 0.0, self.changes + 1

    async def _hold(self) -> None:
        watch = Watch(self._deadline)
        current_call.set(None)  # The task has the context of whichever call came first.
        failure: BaseException | None = None
        try:
            with self._target.secrets.filtering_logs():
                async with self._deadline, AsyncExitStack() as stack:
                    if not self.is_over:
                        client = await stack.enter_async_context(await self._new_client(stack))
                        await self._subscribe(client, stack)
                        self._deadline.reschedule(None)
                        self._opened.set_result(client)
                        await self._ending.wait()
                        self._deadline.reschedule(self.loop.time() + CLOSE_SECONDS)
        except Exception as error:
            failure = first_error(error)
            self._target.secrets.log(self._target.name, repr(error))
            if isinstance(self._target.place, Command) and not isinstance(error, ToolError):
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._ending.wait(), 1)  # For the rest of its stderr.
        finally:
            if not self._opened.done():
                self.status = watch.status
                self._opened.set_result(self._explain(failure, watch.status))
            self._ending.set()

    async def _subscribe(self, client: "Client", stack: AsyncExitStack) -> None:
        """From protocol 2026-07-28 on, a server tells of changed tools only on a stream that we open for it."""
        from mcp.client.subscriptions import SubscriptionLost
        from mcp_types.version import MODERN_PROTOCOL_VERSIONS

        async def listen() -> None:
            Watch(asyncio.timeout(None))
            with suppress(Exception):  # If it refuses, the list's age is all that we have.
                while True:
                    with suppress(SubscriptionLost):
                        async with client.listen(tools_list_changed=True) as changes:
                            self._note_change()  # What changed while nobody listened is not repeated.
                            async for _ in changes:
                                self._note_change()
                    await asyncio.sleep(RELISTEN_SECONDS)

        tools = client.server_capabilities.tools
        if client.protocol_version in MODERN_PROTOCOL_VERSIONS and tools and tools.list_changed:
            stack.callback(asyncio.create_task(listen()).cancel)

    async def _elicit(
        self, context: object, params: "types.ElicitRequestParams"
    ) -> "types.ElicitResult | types.ErrorData":
        from mcp import types

        if (call := current_call.get() or await self._asking_call()) in self.calls and call:
            return await call.elicit(params, self._target.timeout)
        return types.ErrorData(
            code=types.INVALID_REQUEST, message="The client cannot tell which call this question is for."
        )

    async def _asking_call(self) -> Call | None:
        """Over stdio and SSE a question does not name its call, and the calls may be different users'.

        The call that asks cannot finish, so it is the one that is left when the others have.
        """
        self._unplaced_questions += 1
        try:
            while len(calls := [call for call in self.calls if not call.paused.done()]) > self._unplaced_questions:
                await asyncio.sleep(0.05)
            return calls[0] if len(calls) == 1 else None
        finally:
            self._unplaced_questions -= 1

    async def _note_reply(self, response: "httpx2.Response") -> None:
        if self._target.auth and (token := response.request.headers.get("authorization")) not in (None, self._token):
            self._token = token
            self._target.secrets.add([("Authorization", token)])
        if response.request.method != "DELETE" and (watch := _watch.get(None)):
            watch.reply = response
            if self._target.auth and response.status_code in (401, 403):
                watch.allow_sign_in()

    async def _new_client(self, stack: AsyncExitStack) -> "Client":
        from mcp import Client, types
        from mcp.client.sse import sse_client
        from mcp.client.streamable_http import streamable_http_client

        async def notice(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                self._note_change()

        place = self._target.place
        transport: Any
        if isinstance(place, Command):
            transport = place.started(self.stderr)
        else:
            http = place.client(auth=_as_auth(self._target.auth), event_hooks={"response": [self._note_reply]})
            if self.sse:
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
            elicitation_callback=self._elicit,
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
        if refusal := target.refusal(error, status):
            return refusal
        if self._deadline.expired():
            problem = f"did not start within {target.start_timeout:g} s. Raise start_timeout if it is only slow."
        elif isinstance(target.place, Command):
            problem = f"stopped while starting ({error}). Run its command by hand to see why."
        elif status:
            problem = f"at {target.place.host} did not answer as MCP does (HTTP {status}). Check the URL's path."
        else:
            problem = f"at {target.place.host} cannot be reached ({error}). Check that it is running."
        return target.failure(problem + self.stderr.tail(), "unavailable")


def _as_auth(auth: "httpx2.Auth | Literal['oauth'] | None") -> "httpx2.Auth | None":
    if not isinstance(auth, str):
        return auth
    from mcp.client.oauth import BrowserAuth, FileOAuthStore
    from platformdirs import user_data_path

    return BrowserAuth("Planrail", store=FileOAuthStore(user_data_path("planrail") / "oauth", encryption_key=None))
