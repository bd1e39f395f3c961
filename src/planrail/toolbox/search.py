"""Web search, through a SearXNG server or the ddgs library."""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from planrail._extras import require_extra
from planrail._text import clip, is_chinese
from planrail.errors import ToolError
from planrail.toolbox.http import CONNECT_SECONDS, get_json, unexpected_reply, unreachable
from planrail.tools import tool

MAX_RESULTS = 20
MAX_SNIPPET_CHARS = 400

Period = Literal["day", "month", "year"]


@dataclass(frozen=True)
class Hit:
    title: str
    url: str
    snippet: str


@dataclass(frozen=True)
class Search:
    searxng_url: str | None

    @tool(effect="read", untrusted=True, group="web", timeout=25, free=["query", "count", "within"])
    async def web_search(self, query: str, count: int = 5, within: Period | None = None) -> list[Hit]:
        """Search the web; returns titles, URLs and snippets. Use it for news and for facts you are unsure of.

        Args:
            query: Keywords.
            count: How many results, up to 20.
            within: Only pages this recent.
        """
        if not query.strip():
            raise ToolError("The query is empty. Give some keywords.", code="invalid_arguments")
        count = min(max(count, 1), MAX_RESULTS)
        if self.searxng_url:
            hits = await _ask_searxng(self.searxng_url, query, within)
        else:
            hits = await asyncio.to_thread(_ask_ddgs, query, count, within)
        if not hits:
            raise ToolError(f"The search found nothing for {clip(query, 80)!r}. Try other keywords.", code="not_found")
        return hits[:count]


async def _ask_searxng(url: str, query: str, within: Period | None) -> list[Hit]:
    # SearXNG reads a leading ! or : as a command, and !! redirects to another site.
    words = " ".join(word.lstrip("!:") for word in query.split())
    options = {"time_range": within} if within else {}
    advice = {403: "Add 'json' to search.formats in SearXNG's settings.yml."}
    reply = await get_json(url, "/search", {"q": words, "format": "json", **options}, advice=advice)
    if not isinstance(reply.get("results"), list):
        raise unexpected_reply("SearXNG")
    if not reply["results"] and reply.get("unresponsive_engines"):
        raise unreachable("SearXNG's search engines", reply["unresponsive_engines"])
    return _hits(reply["results"], url_field="url", snippet_field="content")


def _ask_ddgs(query: str, count: int, within: Period | None) -> list[Hit]:
    client = require_extra("ddgs", "toolbox").DDGS(timeout=CONNECT_SECONDS)
    from ddgs.exceptions import DDGSException

    refusals = _watch_refusals(client)
    region = "cn-zh" if is_chinese(query) else "us-en"
    try:
        rows = client.text(query, region=region, max_results=count, timelimit=within[0] if within else None)
    except DDGSException as error:
        if refusals:
            raise ToolError(
                f"The search engines refused the request (HTTP {', '.join(map(str, sorted(refusals)))}), whatever its "
                "keywords. Try later; the user can also set PLANRAIL_SEARXNG_URL.",
                code="unavailable",
                transient=True,
            ) from error
        if isinstance(error.args[0], str):  # Otherwise it holds an engine's exception.
            return []
        raise unreachable("the search engines", str(error).partition(":")[0]) from error
    return _hits(rows, url_field="href", snippet_field="body")


def _watch_refusals(client: Any) -> set[int]:
    """The statuses other than 200 that this client's engines will get. ddgs itself reports them as no results."""
    refusals: set[int] = set()

    def watched(request: Any, *args: Any, **options: Any) -> Any:
        response = request(*args, **options)
        if response.status_code != 200:
            refusals.add(response.status_code)
        return response

    for engine in client._get_engines("text", "auto"):  # The client keeps them for its searches.
        engine.http_client.request = partial(watched, engine.http_client.request)
    return refusals


def _hits(rows: list[Any], *, url_field: str, snippet_field: str) -> list[Hit]:
    def line(value: Any) -> str:
        return clip(" ".join(str(value or "").split()), MAX_SNIPPET_CHARS)

    usable = (row for row in rows if isinstance(row, dict) and row.get(url_field))
    return [Hit(line(row.get("title")), str(row[url_field]), line(row.get(snippet_field))) for row in usable]
