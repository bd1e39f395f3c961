"""One life of a connection: a child process or an HTTP session, from its handshake to its end."""

import asyncio
import os
import shlex
import shutil
import sys
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from http.cookiejar import Cookie, CookieJar, DefaultCookiePolicy
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from planrail._secrets import Secrets
from planrail._text import MAX_FILE_BYTES, clip, printable
from planrail._threads import first_error
from planrail.errors import ToolError, UsageError
from planrail.mcp.calls import McpCall, current_call
from planrail.serving.endpoint import Endpoint, filtering_logs, log_cleaned

if TYPE_CHECKING:
    import httpx2
    from mcp import Client, types


_WATCHDOG = str(Path(__file__).with_name("watchdog.py"))
_MAX_LINE_BYTES = 65_536

CLOSE_SECONDS = 10
SIGN_IN_SECONDS = 300
"""As long as the SDK waits for a person in the browser."""
RELISTEN_SECONDS = 5

_watch: ContextVar["Watch"] = ContextVar("planrail_mcp_watch")

open_sessions: set["McpSession"] = set()


class _NoNewCookies(DefaultCookiePolicy):
    def set_ok(self, cookie: Cookie, request: object) -> bool:
        return False


class Command:
    """The command line, environment and folder that start a server."""

    def __init__(
        self,
        command: str,
        args: Sequence[str | PathLike[str]],
        env: Mapping[str, str] | None,
        cwd: str | PathLike[str] | None,
    ) -> None:
        if isinstance(args, str):
            raise UsageError('The args are one string. Give a list, such as ["-y", "some-server"].')
        self.env = {name: str(value) for name, value in (env or {}).items()}
        self.cwd = os.path.abspath(os.path.expanduser(cwd or "."))
        if any("\0" in text for text in (command, self.cwd, *map(str, args), *self.env, *self.env.values())):
            raise UsageError("The command or its environment holds a NUL character. Remove it.")
        words = [command]
        if not args and not self._find(command):  # A whole command line, as Cursor allows. No shell reads it.
            try:
                words = _split(command)
            except ValueError:
                raise UsageError("The command has a quote that is never closed. Put its arguments in args.") from None
        words[:1] = map(_unquoted, words[:1])  # Windows' "Copy as path" adds quotes.
        if not words or not words[0].strip():
            raise UsageError("The command is empty. Name the program that runs the server.")
        self.command, *self.args = (os.path.expanduser(str(word)) for word in (*words, *args))

    def secrets(self) -> list[tuple[str, str]]:
        """The environment, and arguments such as `--api-key=X`, `--token X` or a URL with a password."""
        found = list(self.env.items())
        for before, argument in zip(["", *self.args], self.args, strict=False):
            flag, value = argument.partition("=")[::2] if argument.startswith("-") else (before, argument)
            if flag == "--header":
                flag, _, value = value.partition(":")
            elif not flag.startswith("-"):
                flag = ""
            if flag or "://" in value:
                found.append((flag, value))
        return found

    @asynccontextmanager
    async def started(self, stderr: "Stderr") -> AsyncIterator[Any]:
        """The SDK's transport. It passes on only HOME, LOGNAME, PATH, SHELL, TERM and USER, besides `env`."""
        from mcp.client.stdio import StdioServerParameters, stdio_client

        if not os.path.isdir(self.cwd):
            raise ToolError(f"its folder {self.cwd} does not exist. Check cwd.", code="misconfigured")
        if (found := self._find(self.command)) is None:
            problem = f"there is no program '{self.command}'. Install it, or give its full path."
            raise ToolError(problem, code="misconfigured")
        words = [found, *self.args]
        # On Windows the SDK's job object does the watchdog's work.
        if os.name == "posix" and sys.executable and not getattr(sys, "frozen", False):
            words = [sys.executable, "-I", "-S", _WATCHDOG, str(os.getpid()), *words]
        parameters = StdioServerParameters(command=words[0], args=words[1:], env=self.env, cwd=self.cwd)
        with open(stderr.open_pipe(), "w") as pipe:
            async with stdio_client(parameters, errlog=pipe) as streams:
                pipe.close()  # The child now holds the only copy, so the pipe's end tells of its end.
                yield streams

    def _find(self, command: str) -> str | None:
        command = os.path.expanduser(command)
        located = os.path.join(self.cwd, command) if os.path.dirname(command) else command
        return shutil.which(located, path=self.env.get("PATH"))


def _split(line: str) -> list[str]:
    """Split a command line. On Windows a backslash is part of a path, and only double quotes group words."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    if os.name == "nt":
        lexer.escape = ""
        lexer.quotes = '"'
    return list(lexer)


def _unquoted(word: str) -> str:
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] == '"' else word


class Stderr:
    """Drains a server's stderr into the debug log, and keeps the last lines to explain a failure."""

    def __init__(self, name: str, secrets: Secrets, on_end: Callable[[], None]) -> None:
        self._name = name
        self._secrets = secrets
        self._on_end = on_end
        self._lines: deque[str] = deque(maxlen=8)

    def open_pipe(self) -> int:
        reading, writing = os.pipe()
        threading.Thread(target=self._drain, args=(reading,), name="planrail-mcp-stderr", daemon=True).start()
        return writing

    def tail(self) -> str:
        return " Its last output:\n" + "\n".join(self._lines.copy()) if self._lines else ""

    def _drain(self, descriptor: int) -> None:
        with open(descriptor, "rb") as pipe:
            while data := pipe.readline(_MAX_LINE_BYTES):
                if line := data.decode(errors="replace").rstrip():
                    self._lines.append(printable(clip(self._secrets.from_text(line), 240)))
                    log_cleaned(self._secrets, self._name, line)
        self._on_end()


@dataclass(frozen=True, kw_only=True, repr=False)
class ServerTarget:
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


class McpSession:
    """The SDK's client must be entered and left in one task, so a task of its own holds it."""

    def __init__(self, target: ServerTarget, *, discover: bool, sse: bool) -> None:
        """With `discover`, ask the server for its versions first. Otherwise start with the older handshake."""
        self.discover = discover
        self.sse = sse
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
        self.calls: set[McpCall] = set()
        self._unplaced_questions = 0
        self.timeouts_in_a_row = 0
        self.stderr = Stderr(target.name, target.secrets, self.end_soon)
        self._target = target
        self._token = ""
        self._cookies = CookieJar()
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
        self.tools_expire = 0.0
        self.changes = self.changes + 1

    async def _hold(self) -> None:
        watch = Watch(self._deadline)
        current_call.set(None)  # The task has the context of whichever call came first.
        failure: BaseException | None = None
        try:
            with filtering_logs(self._target.secrets):
                async with self._deadline, AsyncExitStack() as stack:
                    if not self.is_over:
                        client = await stack.enter_async_context(await self._new_client(stack))
                        await self._subscribe(client, stack)
                        # Every user shares the session. It keeps the handshake's cookies, as a load balancer needs.
                        self._cookies.set_policy(_NoNewCookies())
                        self._deadline.reschedule(None)
                        self._opened.set_result(client)
                        await self._ending.wait()
                        self._deadline.reschedule(self.loop.time() + CLOSE_SECONDS)
        except Exception as error:
            failure = first_error(error)
            log_cleaned(self._target.secrets, self._target.name, repr(error))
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

        call = current_call.get() or await self._asking_call()
        if call in self.calls and call:
            return await call.elicit(params, self._target.timeout)
        return types.ErrorData(
            code=types.INVALID_REQUEST, message="The client cannot tell which call this question is for."
        )

    async def _asking_call(self) -> McpCall | None:
        """The call that a server's question belongs to, if that can be told.

        Over stdio and SSE a question does not name its call, and the calls may be different users'.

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
            http = place.client(
                auth=_as_auth(self._target.auth), event_hooks={"response": [self._note_reply]}, cookies=self._cookies
            )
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
