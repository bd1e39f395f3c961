"""Tells a caller that a result is one page of several, where only the headers say so, and remembers the links."""

import re
import threading
from collections.abc import Hashable, Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote_plus

from planrail._json import as_text
from planrail._schema import Schema
from planrail.errors import ToolError
from planrail.openapi.operations import Operation, with_query
from planrail.tools.owners import current_owner, is_code_calling

MAX_LINKS = 10_000

_LINK = re.compile(r"""<([^<>]*)>((?:[^,"<]|"[^"]*")*)""")
"""The client's own parser cuts a URL at a semicolon, and misses `rel="next last"`."""
_RELATION = re.compile(r""";\s*rel\s*=\s*(?:"([^"]*)"|([^\s;]+))""", re.IGNORECASE)
_CURSOR_HEADERS = ("x-next-page", "x-next-cursor", "x-next-token", "x-next-page-token", "x-ms-continuation")
_TOTAL_HEADERS = ("x-total-count", "x-total", "x-wp-total", "content-range")


class Pages:
    """The pages of one GET. A link is followed only if the service gave it, for this operation and this user."""

    def __init__(self, operation: Operation) -> None:
        self.argument = "next_page"
        while self.argument in operation.properties:
            self.argument += "_link"
        self._operation = operation
        self._links: dict[tuple[Hashable, str], Any] = {}
        self._lock = threading.Lock()

    def parameter(self) -> Schema:
        about = f'To go through all pages, give "" and then each result\'s {self.argument}, until that is null.'
        return {"type": "string", "description": about}

    def returns(self, result: Schema | None) -> Schema:
        page = {"items": result or {}, self.argument: {"type": ["string", "null"]}}
        return {"anyOf": [result or {"type": "array"}, {"type": "object", "properties": page}]}

    def note_link(self, request: Mapping[str, Any], response: Any) -> str | None:
        """Remember the response's link to its next page, and return that as a caller sees it: with no key."""
        url = _next_url(response)
        if url is None:
            return None
        asked = (response.history or [response])[0].request.url  # A redirect does not make another host ours.
        from_auth = asked.params.keys() - dict(_query_of(request["url"])).keys()
        pairs = [(unquote_plus(pair.partition("=")[0]), pair) for pair in url.query.decode().split("&")]
        kept = [pair for key, pair in pairs if key not in from_auth and not self._operation.is_clients(key)]
        target = with_query(url.raw_path.decode().partition("?")[0], "&".join(kept))
        address = f"{url.scheme}://{url.netloc.decode()}{target}"
        if (url.scheme, url.host, url.port) != (asked.scheme, asked.host, asked.port):
            return address
        with self._lock:
            self._links[current_owner(), target] = address
            if len(self._links) > MAX_LINKS:
                del self._links[next(iter(self._links))]
        return target

    def url_of(self, link: str) -> str | None:
        """The address of a link that is remembered. Only a path can be one."""
        if not link.startswith("/"):
            raise ToolError(
                f"'{self.argument}' is not a path on the service's own host, so it is not followed. "
                "Ask for that page with the tool's other arguments.",
                code="refused",
            )
        return self._links.get((current_owner(), link))

    def result(
        self, value: Any, request: Mapping[str, Any], response: Any, args: Mapping[str, Any], *, is_paging: bool
    ) -> Any:
        """The value as it is if it is all there is, and otherwise with the way to the rest."""
        link = self.note_link(request, response)
        headers = {} if link else _signs_of_more(response, value)
        if not (link or headers):
            return {"items": value, self.argument: None} if is_paging else value
        more: dict[str, Any] = {self.argument: link} if link else {"headers": headers}
        if link and link.startswith("/"):
            more["note"] = f"This is one page of several. For the next, call again with this {self.argument}."
        else:
            more["note"] = "This is one page of several. Ask for the others with the tool's own arguments."
        if is_paging:
            return {"items": value, **more}
        if isinstance(value, dict) and not value.keys() & more.keys():
            return value | more
        if not is_code_calling():
            return {"items": value, **more}
        if self._turns_pages(args, link):
            return value
        # A program or a plan cannot read a note, and would count this page as the whole list.
        how = f'Pass {self.argument}="" to get {{"items", "{self.argument}"}}, and pass each {self.argument} back'
        advice = f"{how} until it is None" if link else "Ask for each page by its number or offset"
        raise ToolError(f"The result is only one page of several. {advice}.", code="too_large")

    def _turns_pages(self, args: Mapping[str, Any], link: str | None) -> bool:
        """Whether the caller chose the page itself, with an argument that differs for the next one."""
        given = self._operation.in_query(args)
        if link is None:
            return any(type(value) is int for value in given.values())
        following = dict(_query_of(link))
        scalars = {name: as_text(value) for name, value in given.items() if type(value) in (int, str)}
        return any(following.get(name, text) != text for name, text in scalars.items())


def declares_links(successes: list[Schema]) -> bool:
    return any(name.lower() == "link" for response in successes for name in response.get("headers") or ())


def _query_of(url: str) -> list[tuple[str, str]]:
    return parse_qsl(url.partition("?")[2], keep_blank_values=True)


def _next_url(response: Any) -> Any:
    for target, parameters in _LINK.findall(response.headers.get("link", "")):
        relation = _RELATION.search(parameters)
        if relation and "next" in (relation[1] or relation[2] or "").lower().split():
            return response.url.join(target.strip())
    return None


def _signs_of_more(response: Any, value: Any) -> dict[str, str]:
    """The customary headers that give a cursor, or a total above the length of this list."""
    found = {name: response.headers[name] for name in _CURSOR_HEADERS if response.headers.get(name)}
    is_last = not found and any(name in response.headers for name in (*_CURSOR_HEADERS, "link"))
    for name in _TOTAL_HEADERS if isinstance(value, list) and not is_last else ():
        total = response.headers.get(name, "").rpartition("/")[2]
        if total.isdecimal() and len(total) < 20 and int(total) > len(value):
            found[name] = response.headers[name]
    return found
