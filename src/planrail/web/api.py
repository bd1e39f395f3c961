"""The routes of the HTTP API."""

from importlib.metadata import version
from typing import Annotated, Any
from urllib.parse import unquote

from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from planrail._json import to_data
from planrail.errors import RunNotFound, UsageError
from planrail.events import QuestionAsked, event_to_data
from planrail.export import export_plan
from planrail.journal import RunSummary, RunView
from planrail.messages import Document
from planrail.runtime.session import stored_result
from planrail.web.driver import Driver
from planrail.web.streams import board_changes, run_events
from planrail.web.wire import event_stream, json_response, read_body, whole_number

MAX_RUNS_LISTED = 5000
MAX_WAITING_RUNS = 200


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


# Only URLs, since a path would let a caller read the server's files.
_ImageUrl = Annotated[str, Field(pattern=r"^(https://|data:image/(png|jpeg|gif|webp);base64,)")]
_PdfUrl = Annotated[str, Field(pattern=r"^(https://|data:application/pdf;base64,)")]


class _NamedPdf(_Strict):
    url: _PdfUrl
    name: str = Document.name


class _NewRun(_Strict):
    task: str
    id: str | None = None
    session: str | None = None
    strategy: str | None = None
    plan: dict[str, Any] | str | None = None
    review_plan: bool = False
    context: Any = None
    history: list[dict[str, Any]] | None = None
    images: list[_ImageUrl] = []
    documents: list[_PdfUrl | _NamedPdf] = []


class _Answers(_Strict):
    answers: dict[str, Any]


class _Fork(_Strict):
    at: str | int | None = None
    result: Any = None


def _run_id(request: Request) -> str:
    return unquote(request.path_params["id"])


class Api:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._agent = driver.agent
        self._journal = driver.agent.journal
        self._inbox: dict[tuple[str, float], list[dict[str, Any]]] = {}

    def routes(self) -> list[Route]:
        return [
            Route("/server", self._server),
            Route("/tools", self._tools),
            Route("/questions", self._questions),
            Route("/runs", self._runs),
            Route("/runs", self._start, methods=["POST"]),
            Route("/runs/{id}", self._run),
            Route("/runs/{id}/events", self._events),
            Route("/runs/{id}/board", self._board),
            Route("/runs/{id}/export", self._export),
            Route("/runs/{id}/answers", self._answer, methods=["POST"]),
            Route("/runs/{id}/resume", self._resume, methods=["POST"]),
            Route("/runs/{id}/cancel", self._cancel, methods=["POST"]),
            Route("/runs/{id}/fork", self._fork, methods=["POST"]),
        ]

    async def _server(self, _: Request) -> Response:
        agent = self._agent
        about = {"agent": agent.name, "description": agent.description, "model": agent.model.name}
        return json_response({"version": version("planrail"), **about})

    async def _tools(self, _: Request) -> Response:
        specs = [tool.spec for tool in await self._agent.list_tools()]
        tools = [{"name": spec.name, "description": spec.description, "effect": spec.effect} for spec in specs]
        return json_response({"tools": tools})

    async def _runs(self, request: Request) -> Response:
        query = request.query_params
        limit = min(whole_number("limit", query.get("limit"), 50), MAX_RUNS_LISTED)
        filters: dict[str, Any] = {name: query.get(name) or None for name in ("status", "session", "before")}
        found = await self._journal.runs(limit=limit + 1, words=query.get("q", ""), **filters)
        following = found[limit - 1].id if 0 < limit < len(found) else None
        return json_response({"runs": [to_data(run) for run in found[:limit]], "next": following})

    async def _questions(self, _: Request) -> Response:
        # The page asks every two seconds, so a run's events are read again only when it has changed.
        known, inbox = self._inbox, {}
        for run in await self._journal.runs(status="waiting", limit=MAX_WAITING_RUNS):
            state = (run.id, run.updated)
            inbox[state] = known[state] if state in known else await self._questions_of(run)
        self._inbox = inbox
        return json_response({"questions": [entry for entries in inbox.values() for entry in entries]})

    async def _questions_of(self, run: RunSummary) -> list[dict[str, Any]]:
        try:
            events = await self._journal.events(run.id)
        except RunNotFound:  # Deleted since it was listed.
            return []
        view = RunView.fold(events)
        asked = {event.question.id: event.time for event in events if isinstance(event, QuestionAsked)}
        about = {"run": run.id, "task": run.task, "agent": run.agent, "driver": self._driver.of(view)}
        return [{**about, "asked": asked.get(q.id, run.updated), "question": to_data(q)} for q in view.questions]

    async def _run(self, request: Request) -> Response:
        summary = await self._journal.summary(_run_id(request))
        events = await self._journal.events(summary.id)
        view = RunView.fold(events)
        result = to_data(await stored_result(self._journal, events)) if view.ended else {}
        outcome = {name: result.get(name) for name in ("output", "error", "messages")} | {"result": result or None}
        status = self._driver.status(summary, view)
        return json_response(view.to_data() | outcome | {"status": status, "driver": self._driver.of(view)})

    async def _events(self, request: Request) -> Response:
        run_id, query = _run_id(request), request.query_params
        after = whole_number("after", request.headers.get("last-event-id") or query.get("after"), 0)
        if "text/event-stream" in request.headers.get("accept", ""):
            await self._journal.summary(run_id)
            return event_stream(run_events(self._driver, run_id, after))
        events = await self._journal.events(run_id, after=after)
        return json_response({"events": [event_to_data(e) for e in events if query.get("key", e.key) == e.key]})

    async def _board(self, request: Request) -> Response:
        summary = await self._journal.summary(_run_id(request))
        return event_stream(board_changes(self._driver, summary.id))

    async def _export(self, request: Request) -> Response:
        return Response(export_plan(await self._journal.events(_run_id(request))), media_type="application/yaml")

    async def _start(self, request: Request) -> Response:
        body = await read_body(request, _NewRun)
        if not body.task.strip():
            raise UsageError("The task is empty. Say what the agent should do.")
        documents = [each if isinstance(each, str) else Document(each.url, each.name) for each in body.documents]
        options: dict[str, Any] = {**dict(body), "documents": documents}
        return json_response({"id": await self._driver.start(**options)}, 201)

    async def _answer(self, request: Request) -> Response:
        body = await read_body(request, _Answers)
        if not body.answers or None in body.answers.values():
            raise UsageError('There is no answer to store. Send {"answers": {"QUESTION_ID": ANSWER}}.')
        return json_response({"resumed": await self._driver.answer(_run_id(request), body.answers)})

    async def _resume(self, request: Request) -> Response:
        await self._driver.resume(_run_id(request))
        return json_response({"resumed": True})

    async def _cancel(self, request: Request) -> Response:
        await self._journal.cancel(_run_id(request))
        return json_response({"status": (await self._journal.summary(_run_id(request))).status})

    async def _fork(self, request: Request) -> Response:
        body = await read_body(request, _Fork)
        fork_id = await self._journal.fork(_run_id(request), **body.model_dump(exclude_unset=True))
        resumed = await self._driver.resume_fork(fork_id, _run_id(request))
        return json_response({"id": fork_id, "resumed": resumed}, 201)
