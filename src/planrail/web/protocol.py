"""Requests and responses as they travel: JSON bodies, errors and server-sent events."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from datetime import datetime
from http import HTTPStatus
from time import monotonic
from typing import Any, TypeVar
from urllib.parse import unquote

from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from planrail._json import dumps
from planrail._text import clip
from planrail.errors import JournalError, RunConflict, RunNotFound, UsageError
from planrail.journal import Journal
from planrail.journal.ownership import ForeignSession
from planrail.serving.callers import user_of

Body = TypeVar("Body", bound=BaseModel)

KEEP_ALIVE_SECONDS = 15

_ERRORS = (
    (RunNotFound, 404, "not_found"),
    (RunConflict, 409, "conflict"),
    (ForeignSession, 403, "forbidden"),
    (UsageError, 400, "invalid"),
    (JournalError, 503, "journal_unavailable"),
    (Exception, 500, "failed"),
)


class StrictBody(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


def _encode(data: Any) -> bytes:
    return dumps(data).encode(errors="backslashreplace")  # Half a surrogate pair becomes its JSON escape.


def json_response(data: Any, status: int = 200) -> Response:
    return Response(_encode(data), status, media_type="application/json")


async def error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).name.lower()
        message = f"There is no {request.method} {clip(request.url.path, 100)}. The API's manual lists the routes."
        return json_response({"error": code, "message": message}, error.status_code)
    status, code = next((status, code) for kind, status, code in _ERRORS if isinstance(error, kind))
    return json_response({"error": code, "message": str(error)}, status)


async def read_body(request: Request, shape: type[Body]) -> Body:
    """A JSON body, checked. An empty one counts as `{}`."""
    try:
        return shape.model_validate_json((await request.body()).removeprefix(b"\xef\xbb\xbf").strip() or b"{}")
    except ValidationError as error:
        first = error.errors()[0]
        where = clip(str(first["loc"][0]), 60) if first["loc"] else "The body"
        fields = ", ".join(shape.model_fields)
        raise UsageError(f"{where}: {first['msg']}. Send a JSON object; its fields are {fields}.") from error


def whole_number(name: str, text: str | None, default: int) -> int:
    if not text:
        return default
    if not text.isdecimal() or len(text) > 9:
        raise UsageError(f"{name} is {clip(text, 30)!r}. Use a whole number, zero or more.")
    return int(text)


def run_id_of(request: Request) -> str:
    return unquote(request.path_params["id"])


def own_runs_only(journal: Journal, routes: list[Route]) -> list[Route]:
    """The routes, with each one about a run answering for another user's as if there were no such run."""

    def checked(route: Route) -> Route:
        async def endpoint(request: Request) -> Response:
            await journal.summary(run_id_of(request), user=user_of(request))
            response: Response = await route.endpoint(request)
            return response

        return Route(route.path, endpoint, methods=route.methods)

    return [checked(route) if route.path.startswith("/runs/{id}") else route for route in routes]


def run_filters(request: Request) -> dict[str, Any]:
    """The caller, and the query's filters, as `Journal.runs` takes them."""
    query = request.query_params
    names = {name: query.get(name) or None for name in ("status", "session")}
    times = {name: _moment(name, query[name]) for name in ("since", "until") if query.get(name)}
    return {"user": user_of(request), "words": query.get("q", ""), **names, **times}


def _moment(name: str, text: str) -> float:
    try:
        return (
            float(text) if re.fullmatch(r"-?[0-9]{1,12}(\.[0-9]+)?", text) else datetime.fromisoformat(text).timestamp()
        )
    except (ValueError, OverflowError):
        raise UsageError(
            f"{name} is {clip(text, 30)!r}. Use seconds since 1970, or a date such as 2027-03-01."
        ) from None


def server_event(name: str, data: Any, *, id: int = 0) -> bytes:
    return (b"id: %d\n" % id if id else b"") + b"event: %b\ndata: %b\n\n" % (name.encode(), _encode(data))


def event_stream(chunks: AsyncGenerator[bytes]) -> Response:
    """Stream `chunks`. A source with nothing to say yields `b""` now and then, which keeps the connection alive."""

    async def body() -> AsyncIterator[bytes]:
        spoke = monotonic()
        # If the run is deleted or the journal is away, the stream ends and the next connection is told why.
        with suppress(JournalError):
            async with aclosing(chunks):
                async for chunk in chunks:
                    if chunk or monotonic() - spoke > KEEP_ALIVE_SECONDS:
                        spoke = monotonic()
                        yield chunk or b": alive\n\n"
                    await asyncio.sleep(0)

    return StreamingResponse(body(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})
