"""Requests as they arrive: JSON bodies, queries and the runs that they name."""

import re
from datetime import datetime
from typing import Any, TypeVar
from urllib.parse import unquote

from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from planrail._text import clip
from planrail.errors import UsageError
from planrail.journal import Journal
from planrail.serving.callers import user_of

Body = TypeVar("Body", bound=BaseModel)


class StrictBody(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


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
