"""The caller's memories over HTTP."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from planrail._json import to_data
from planrail._text import clip
from planrail.journal import Journal
from planrail.serving.callers import user_of
from planrail.serving.responses import json_response


def memory_routes(journal: Journal) -> list[Route]:
    async def list_all(request: Request) -> Response:
        return json_response({"memories": [to_data(each) for each in await journal.memories(user=user_of(request))]})

    async def delete_all(request: Request) -> Response:
        ids = [each.id for each in await journal.memories(user=user_of(request))]
        return json_response({"deleted": await journal.forget(ids, user=user_of(request))})

    async def delete(request: Request) -> Response:
        name = request.path_params["id"]
        if count := await journal.forget([name], user=user_of(request)):
            return json_response({"deleted": count})
        message = f"There is no memory {clip(name, 60)!r}. GET /api/memories lists them."
        return json_response({"error": "not_found", "message": message}, 404)

    return [
        Route("/memories", list_all),
        Route("/memories", delete_all, methods=["DELETE"]),
        # An empty id must match here, or the router would redirect it to the route that deletes them all.
        Route("/memories/{id:path}", delete, methods=["DELETE"]),
    ]
