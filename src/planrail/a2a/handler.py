"""The A2A routes and card. They read the journal, where the SDK's handler would keep a second copy of each task."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import NoReturn

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event as A2AEvent
from a2a.server.request_handlers import RequestHandler
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes import create_jsonrpc_routes, create_rest_routes
from a2a.server.routes.common import DefaultServerCallContextBuilder
from a2a.utils import errors
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH, DEFAULT_LIST_TASKS_PAGE_SIZE, TERMINAL_TASK_STATES
from a2a.utils.proto_utils import validate_proto_required_fields
from a2a.utils.task import apply_history_length, validate_history_length, validate_page_size
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from planrail._json import digest
from planrail._secrets import error_trace
from planrail.a2a.conversion import EXTENSION, IMAGE_TYPES, STATES, answers_in, task_in
from planrail.a2a.runs import Runs
from planrail.errors import RunConflict, RunNotFound, UsageError
from planrail.journal import RunView
from planrail.serving.callers import user_of
from planrail.serving.served_agent import ServedAgent

_USER = "planrail.user"
_log = logging.getLogger("planrail")

CANCEL_SECONDS = 10
REMEMBERED_REPLIES = 10_000

_BINDINGS = (("JSONRPC", "1.0"), ("HTTP+JSON", "1.0"), ("JSONRPC", "0.3"))


@contextmanager
def _protocol_errors() -> Iterator[None]:
    try:
        yield
    except errors.A2AError:
        raise
    except RunNotFound as error:
        raise errors.TaskNotFoundError(str(error)) from None
    except (UsageError, RunConflict) as error:
        raise errors.InvalidParamsError(str(error)) from None
    except Exception as error:
        _log.error("An A2A request failed\n%s", error_trace(error))
        raise errors.InternalError(f"The server failed with {type(error).__name__}. See its log.") from None


class _ContextWithUser(DefaultServerCallContextBuilder):
    def build(self, request: Request) -> ServerCallContext:
        context = super().build(request)
        context.state[_USER] = user_of(request)
        return context


def _caller(context: ServerCallContext) -> str | None:
    user: str | None = context.state[_USER]
    return user


class A2aHandler(RequestHandler):
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._served = runs.served
        self._replies: dict[str, None] = {}
        """Recent answers, so that a "yes" that is sent twice does not also approve the next question."""

    async def on_message_send(self, params: types.SendMessageRequest, context: ServerCallContext) -> types.Task:
        user = _caller(context)
        with _protocol_errors():
            run_id = await self._accept(params, user)
            task = await self._runs.task(run_id, user)
            if not params.configuration.return_immediately:
                task = await self._runs.settled(run_id, user)
            return apply_history_length(task, params.configuration)

    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[A2AEvent]:
        user = _caller(context)
        with _protocol_errors():
            async with aclosing(self._runs.updates(await self._accept(params, user), user)) as updates:
                async for update in updates:
                    if isinstance(update, types.Task):
                        update = apply_history_length(update, params.configuration)
                    yield update

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[A2AEvent]:
        user = _caller(context)
        with _protocol_errors():
            if (await self._runs.task(params.id, user)).status.state in TERMINAL_TASK_STATES:
                raise errors.UnsupportedOperationError("The task has ended. Get it instead.")
            async with aclosing(self._runs.updates(params.id, user)) as updates:
                async for update in updates:
                    yield update

    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> types.Task:
        user = _caller(context)
        with _protocol_errors():
            validate_history_length(params)
            return apply_history_length(await self._runs.task(params.id, user), params)

    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> types.Task:
        user = _caller(context)
        with _protocol_errors():
            if (status := (await self._served.view(params.id, user=user)).status) in ("completed", "partial", "failed"):
                raise errors.TaskNotCancelableError(f"The task has ended already: it is {status}.")
            await self._runs.cancel(params.id)
            with suppress(TimeoutError):
                async with asyncio.timeout(CANCEL_SECONDS):
                    return await self._runs.settled(params.id, user)
            return await self._runs.task(params.id, user)

    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        user = _caller(context)
        with _protocol_errors():
            size = params.page_size if params.HasField("page_size") else DEFAULT_LIST_TASKS_PAGE_SIZE
            validate_page_size(size)
            validate_history_length(params)
            session = self._served.prefix + params.context_id if params.context_id else None
            # Where callers cannot be told apart, only a context's id shows that a task is the caller's.
            own = await self._runs.summaries(session=session, user=user) if session or user else []
            since = params.status_timestamp_after.ToMilliseconds() / 1000
            found = sorted(
                (
                    (run.updated, run.id)
                    for run in own
                    if params.status in (types.TaskState.TASK_STATE_UNSPECIFIED, STATES[run.status])
                    and run.updated >= since
                ),
                reverse=True,
            )
            left = [place for place in found if place < _place_in(params.page_token)] if params.page_token else found
            tasks = [apply_history_length(await self._runs.task(run_id, user), params) for _, run_id in left[:size]]
            token = "{!r}_{}".format(*left[size - 1]) if len(left) > size else ""
            return types.ListTasksResponse(tasks=tasks, next_page_token=token, page_size=size, total_size=len(found))

    async def _refuse_push(self, params: object, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = _refuse_push
    on_get_task_push_notification_config = _refuse_push
    on_list_task_push_notification_configs = _refuse_push
    on_delete_task_push_notification_config = _refuse_push

    async def on_get_extended_agent_card(self, params: object, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError("This agent has only its public card.")

    async def _accept(self, params: types.SendMessageRequest, user: str | None) -> str:
        """Store what a message brings, and return its run's id."""
        validate_proto_required_fields(params)
        validate_history_length(params.configuration)
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        message = params.message
        if message.task_id:
            await self._take_answers(message, user)
            return message.task_id
        task, images, documents = task_in(message)
        # The id follows from the message, so that a caller who lost our reply can send it again.
        sender = self._served.prefix if user is None else [self._served.prefix, user]
        run_id = digest([sender, message.context_id, message.message_id, task, images, *documents])
        with suppress(RunConflict):
            await self._served.submit(
                task, message.context_id, id=run_id, user=user, images=images, documents=documents
            )
        return run_id

    async def _take_answers(self, message: types.Message, user: str | None) -> None:
        view = RunView.fold(await self._runs.events(message.task_id, user))
        if message.context_id not in ("", self._served.conversation_of(view)):
            raise UsageError("The task belongs to another context. Send its own contextId, or none.")
        reply = digest([message.task_id, message.message_id, message.SerializeToString(deterministic=True)])
        if reply in self._replies:
            return
        answers = answers_in(message, view)
        if view.status != "waiting" and not (answers and answers.keys() <= view.answers.keys()):
            raise errors.UnsupportedOperationError(
                f"The task is {view.status} and has no question. To follow up, send its contextId with no taskId."
            )
        await self._runs.answer(view.id, answers, user)
        self._replies[reply] = None
        if len(self._replies) > REMEMBERED_REPLIES:
            del self._replies[next(iter(self._replies))]


def _place_in(page_token: str) -> tuple[float, str]:
    updated, _, run_id = page_token.partition("_")
    try:
        return float(updated), run_id
    except ValueError:
        raise UsageError("The page token is not one of ours. Use the nextPageToken of the page before.") from None


def new_app(runs: Runs, *, url: str | None, needs_token: bool) -> Starlette:
    async def send_card(request: Request) -> JSONResponse:
        # The name by which this caller reached us, which the guard has checked, works for it better than ours.
        card = _card(runs.served, (url or str(request.base_url)).rstrip("/"), needs_token)
        return JSONResponse(agent_card_to_dict(card))

    handler = A2aHandler(runs)
    return Starlette(
        routes=[
            Route(AGENT_CARD_WELL_KNOWN_PATH, send_card),
            *create_jsonrpc_routes(handler, "/", context_builder=_ContextWithUser(), enable_v0_3_compat=True),
            *create_rest_routes(handler, context_builder=_ContextWithUser()),
        ]
    )


def _card(served: ServedAgent, url: str, needs_token: bool) -> types.AgentCard:
    """Anyone may read the card, so it names no tool, model or instruction."""
    extension = types.AgentExtension(
        uri=EXTENSION, description="Typed questions and answers in data parts. A message sent twice counts once."
    )
    card = types.AgentCard(
        name=served.name,
        description=served.description,
        version=served.version,
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding=binding, protocol_version=version)
            for binding, version in _BINDINGS
        ],
        capabilities=types.AgentCapabilities(streaming=True, push_notifications=False, extensions=[extension]),
        default_input_modes=["text/plain", "application/json", "application/pdf", *IMAGE_TYPES],
        default_output_modes=["text/plain", "application/json"],
        skills=[types.AgentSkill(id="run_task", name=served.name, description=served.description, tags=["planning"])],
    )
    if needs_token:
        card.security_schemes["token"].http_auth_security_scheme.scheme = "Bearer"
        card.security_requirements.add().schemes["token"].SetInParent()
    return card
