"""An operation as a tool: checks a call before anyone approves it, and sends it."""

import inspect
from collections.abc import Callable, Generator
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from planrail.errors import ToolError
from planrail.openapi.operations import Operation, with_query
from planrail.openapi.paging import Pages
from planrail.openapi.responses import read_response, secrets_of
from planrail.tools import Tool
from planrail.tools.cookies import OwnCookies

MAX_PAGES_RETRACED = 100

_Exchange = Generator[dict[str, Any], Any, Any]
"""Yields requests, is sent their responses, and returns the result. So one serves async and blocking clients."""


class Sender:
    """Makes the calls of one operation."""

    def __init__(self, operation: Operation, client: Any, cookies: OwnCookies) -> None:
        self.pages = Pages(operation) if operation.method == "GET" else None
        self._operation = operation
        self._client = client
        self._cookies = cookies

    def checked(self, args: dict[str, Any], validate: Callable[[dict[str, Any]], dict[str, Any]]) -> dict[str, Any]:
        """The arguments as they will be sent, with the defaults that the service requires."""
        given, paging = self._split(args)
        checked = validate(given)
        self._operation.require_nulls_kept(given, checked)
        missing = {name: value for name, value in self._operation.defaults.items() if name not in checked}
        checked |= missing
        self._operation.request(checked, self._client)
        return checked | paging

    def _split(self, args: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
        """The operation's own arguments, and ours. Any GET takes ours, since few documents tell of their links."""
        if self.pages is None or self.pages.argument not in args:
            return args, {}
        own = dict(args)
        link = own.pop(self.pages.argument)
        return own, {} if link is None else {self.pages.argument: str(link)}

    def function(self) -> Callable[..., Any]:
        async def send_async(**args: Any) -> Any:
            with self._cookies.client() as client:
                exchange = self._exchange(args, client)
                request = next(exchange)
                while True:
                    response = await _without_params(client).request(**request)
                    try:
                        request = exchange.send(response)
                    except StopIteration as end:
                        return end.value

        def send(**args: Any) -> Any:
            with self._cookies.client() as client:
                exchange = self._exchange(args, client)
                request = next(exchange)
                while True:
                    response = _without_params(client).request(**request)
                    try:
                        request = exchange.send(response)
                    except StopIteration as end:
                        return end.value

        return send_async if inspect.iscoroutinefunction(self._client.request) else send

    def _exchange(self, args: dict[str, Any], client: Any) -> _Exchange:
        args, paging = self._split(args)
        request = self._operation.request(self._operation.defaults | args, client)
        if self.pages and (link := paging.get(self.pages.argument)):
            request = yield from _request_for_page(self.pages, link, request, client)
        response = yield request
        secrets = secrets_of(response, client)
        value = read_response(response, secrets)
        if self.pages:
            value = self.pages.result(value, request, response, args, is_paging=bool(paging))
        return secrets.from_result(value)


@dataclass(frozen=True, eq=False, kw_only=True)
class OperationTool(Tool):
    """A tool that also refuses the arguments which would not arrive as they are."""

    sender: Sender = field(repr=False)

    def validate(self, args: dict[str, Any]) -> dict[str, Any]:
        return self.sender.checked(args, super().validate) if isinstance(args, dict) else super().validate(args)


def _request_for_page(pages: Pages, link: str, first: dict[str, Any], client: Any) -> _Exchange:
    """A run that another process resumes has links that this one never saw, so they are found again from page 1."""

    def request_for(url: str) -> dict[str, Any]:
        # On a redirect to another host, the client would still send a key that is in a header of its own.
        return first | {"url": with_query(url, str(client.params)), "follow_redirects": False}

    request = first
    seen: set[str] = set()
    while (url := pages.url_of(link)) is None:
        response = yield request
        read_response(response, secrets_of(response, client))
        following = pages.note_link(request, response)
        if following is None or following in seen or len(seen) >= MAX_PAGES_RETRACED:
            problem = f"'{pages.argument}' is no link that the service gives for these arguments."
            raise ToolError(f'{problem} Copy it exactly, or start again with "".', code="invalid_arguments")
        seen.add(following)
        request = request_for(pages.url_of(following) or "")
    return request_for(url)


def _without_params(client: Any) -> Any:
    """A client with `params` would decode the query and write it again in its own style."""
    if not client.params:
        return client
    bare = copy(client)
    bare.params = {}
    return bare
