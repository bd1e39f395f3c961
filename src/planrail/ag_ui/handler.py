"""The AG-UI routes. A request stores what it brings, and then follows the thread's latest run."""

import logging
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from functools import cache, cached_property, partial, wraps
from time import monotonic
from typing import Any

from ag_ui import core
from pydantic import BaseModel, Field
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from planrail._json import digest
from planrail._secrets import error_trace
from planrail.ag_ui.inputs import Task, page_in, read_body, read_user_screen, refuse_tools, task_in, with_page
from planrail.ag_ui.resuming import BadResume, take_resume
from planrail.ag_ui.thread import Thread
from planrail.ag_ui.transcript import ThreadTranscript
from planrail.agent import Agent
from planrail.errors import RunConflict, UsageError
from planrail.serving.asgi import under_any_prefix
from planrail.serving.callers import Identified, Identify, context_for, user_of
from planrail.serving.responses import ERROR_HANDLERS, encode, event_stream, json_response
from planrail.serving.runner import Runner, reason_for
from planrail.serving.served_agent import ServedAgent

_SNAPSHOT_BYTES_PER_SECOND = 250_000
"""Each withdrawn draft takes a snapshot of the whole thread, so in a long one several may share the next."""

_MAX_THREAD_ID_CHARS = 100
_BROKE_OFF = "The server stopped before the run ended. Send the request again to go on with it."
_log = logging.getLogger("planrail")


class _Cancel(BaseModel):
    thread_id: str = Field(alias="threadId")


class _Runner(Runner):
    """Offers the model the user's screen, in the runs that came with one."""

    @cached_property
    def _with_screen(self) -> Agent:
        @cache  # Two agents may hand off to the same one.
        def with_screen(agent: Agent) -> Agent:
            return agent.replace(
                tools=[*agent.tools, read_user_screen],
                handoffs=[*map(with_screen, agent.handoffs)],
                strategy=_rerouted(agent.strategy, with_screen),
                strategies={name: _rerouted(each, with_screen) for name, each in agent.strategies.items()},
            )

        return with_screen(self.agent)

    async def _agent_for(self, run_id: str) -> Agent:
        started = await self.agent.journal.store.started(run_id)
        return self._with_screen if page_in(started) else self.agent


def _rerouted(strategy: Any, change: Callable[[Agent], Agent]) -> Any:
    """A `route` names an agent, and the run takes the one of that name among the strategy's `agents`."""
    if not (agents := getattr(strategy, "agents", ())):
        return strategy
    copy = wraps(strategy)(partial(strategy))
    vars(copy)["agents"] = [*map(change, agents)]
    return copy


class AgUiHandler:
    def __init__(
        self,
        agent: Agent,
        user: Identify | None,
        context: Callable[[Request], Any] | None,
        launch: Mapping[str, Any] | None,
    ) -> None:
        # Threads last for months, so those of an agent with no name must not depend on which tools it has.
        self._served = ServedAgent(agent, "ag-ui", launch, default_name="agent")
        self._runner = _Runner(agent)
        self._journal = agent.journal
        self._user = user
        self._context = context

    def app(self) -> Starlette:
        routes = [Route("/", self._run, methods=["POST"]), Route("/cancel", self._cancel, methods=["POST"])]
        middleware = [Middleware(under_any_prefix), Middleware(Identified, self._user)]
        return Starlette(
            routes=routes, middleware=middleware, lifespan=self._runner.lifespan, exception_handlers=ERROR_HANDLERS
        )

    async def _cancel(self, request: Request) -> Response:
        user = user_of(request)
        thread = await self._thread(user, (await read_body(request, _Cancel)).thread_id, [])
        if thread.latest is None:
            return json_response({"status": None})
        await self._runner.cancel(thread.latest)
        return json_response({"status": (await self._journal.summary(thread.latest)).status})

    async def _run(self, request: Request) -> Response:
        user = user_of(request)
        given = await read_body(request, core.RunAgentInput)
        refuse_tools(given)
        thread = await self._thread(user, given.thread_id, given.messages)
        tasks = _tasks_in(thread.requests())
        context = await context_for(self._context, request) if tasks else None
        unread = [each for each in thread.unknown() if each.id not in tasks]
        try:
            if given.resume:
                tasks = await take_resume(self._runner, given, thread, tasks)
        except BadResume as error:
            return event_stream(_only(_started(given), core.RunErrorEvent(message=str(error), code="bad_resume")))
        if tasks:
            await self._submit(given, thread, tasks, context)
        if thread.latest is None:
            nothing = core.RunFinishedEvent(thread_id=given.thread_id, run_id=given.run_id)
            return event_stream(_only(_started(given), *_notice(unread), nothing))

        transcript = await thread.transcript(thread.latest)
        is_coming_back = not (tasks or given.resume)
        opening = [_started(given), *_notice(unread)]
        if await thread.is_out_of_date(transcript) or is_coming_back:
            opening += await thread.snapshots(transcript)
        else:
            opening += transcript.activities()
        view = transcript.view
        if is_coming_back and view.status == "failed" and thread.holds(view.id):  # A front end's "try again".
            self._runner.drive(view.id, view.last_seq)
        chunks = self._stream(given, thread, transcript)
        first = _encoded(opening) + await anext(chunks)  # This starts the run, whether or not the caller stays.
        return event_stream(_after(first, chunks))

    async def _thread(self, user: str | None, thread_id: str, messages: Sequence[core.Message]) -> Thread:
        session = self._served.session(_conversation(user, thread_id))
        return await Thread.load(self._journal, session, user, messages)

    async def _submit(self, given: core.RunAgentInput, thread: Thread, tasks: dict[str, Task], own: Any) -> None:
        message = next(each for each in reversed(thread.requests()) if each.id in tasks)
        run_id = thread.run_id_for(message)
        task = sum(tasks.values(), Task())
        context, notes = with_page(own, given)
        with suppress(RunConflict):  # The same request, sent twice at once.
            await self._served.submit(
                task.text,
                _conversation(thread.user, given.thread_id),
                id=run_id,
                user=thread.user,
                images=task.images,
                documents=task.documents,
                context=context,
                notes=notes,
            )
        thread.add_turn(run_id, message)

    async def _stream(
        self, given: core.RunAgentInput, thread: Thread, transcript: ThreadTranscript
    ) -> AsyncGenerator[bytes]:
        view = transcript.view
        next_snapshot = 0.0
        try:
            async with aclosing(self._runner.follow(view.id, view.last_seq, thread.user)) as batches:
                async for batch in batches:
                    chunk = b"".join(_encoded(transcript.apply(event)) for event in batch)
                    if transcript.has_withdrawn and monotonic() >= next_snapshot:
                        snapshot = _encoded(await thread.snapshots(transcript))
                        next_snapshot = monotonic() + len(snapshot) / _SNAPSHOT_BYTES_PER_SECOND
                        chunk += snapshot
                    yield chunk
            problem = self._runner.live.of(view.id).error
        except Exception as error:
            _log.error("An AG-UI stream failed\n%s", error_trace(error))
            problem = reason_for(error)
        events = transcript.close()
        if transcript.has_withdrawn:
            events += await thread.snapshots(transcript)
        broke_off = core.RunErrorEvent(message=problem or _BROKE_OFF, code="interrupted")
        yield _encoded([*events, transcript.ending(given.thread_id, given.run_id) or broke_off])


def _conversation(user: str | None, thread_id: str) -> str:
    """Browsers choose the ids of threads, so each user has their own."""
    if not (thread_id.strip() and thread_id.isprintable() and len(thread_id) <= _MAX_THREAD_ID_CHARS):
        raise UsageError(f"threadId cannot be used. Give 1 to {_MAX_THREAD_ID_CHARS} printable characters.")
    return thread_id if user is None else f"{digest(user)}:{thread_id}"


def _tasks_in(requests: Sequence[core.UserMessage]) -> dict[str, Task]:
    """By message. One that was refused stays in a browser's list, and must not block those after it."""
    tasks = {}
    for message in requests:
        try:
            tasks[message.id] = task_in(message)
        except UsageError:
            if message is requests[-1]:
                raise
    return tasks


def _started(given: core.RunAgentInput) -> core.BaseEvent:
    return core.RunStartedEvent(thread_id=given.thread_id, run_id=given.run_id, protocol_version=core.PROTOCOL_VERSION)


def _notice(unread: Sequence[core.Message]) -> list[core.BaseEvent]:
    value = {"messages": [{"id": each.id, "role": each.role} for each in unread]}
    return [core.CustomEvent(name="planrail.unread", value=value)] if unread else []


def _encoded(events: Sequence[core.BaseEvent]) -> bytes:
    return b"".join(b"data: %b\n\n" % encode(event.model_dump(by_alias=True)) for event in events)


async def _only(*events: core.BaseEvent) -> AsyncGenerator[bytes]:
    yield _encoded(events)


async def _after(first: bytes, rest: AsyncGenerator[bytes]) -> AsyncGenerator[bytes]:
    async with aclosing(rest):
        yield first
        async for chunk in rest:
            yield chunk
