"""Cookies that a service sets for one user, kept from the others who share its HTTP client."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from copy import copy
from http.cookiejar import Cookie
from typing import Any

from planrail.tools.owners import current_owner

MAX_OWNERS = 10_000
"""Beyond this many, those who have been away longest lose their cookies."""

_Jar = dict[tuple[str, str, str], Cookie]


class OwnCookies:
    """The cookies that the program put into `client` go with every request. What a service sets stays out of it."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._jars: dict[Hashable, _Jar] = {}
        self._lock = threading.Lock()

    @contextmanager
    def client(self) -> Iterator[Any]:
        """For one request: the client, with its connections and settings, but with the current owner's cookies."""
        owner = current_owner()
        if owner is None:
            yield self._client
            return
        own = copy(self._client)
        own.cookies = self._client.cookies  # The setter copies them.
        with self._lock:
            for cookie in self._jars.get(owner, {}).values():
                own.cookies.jar.set_cookie(cookie)
        before = _cookies_of(own)
        try:
            yield own
        finally:
            self._keep_changes(owner, before, _cookies_of(own))

    def _keep_changes(self, owner: Hashable, before: _Jar, after: _Jar) -> None:
        """Only the changes, since the owner's other requests may have ended meanwhile."""
        with self._lock:
            jar = self._jars.pop(owner, {})
            for name in before.keys() - after.keys():
                jar.pop(name, None)
            jar |= {name: cookie for name, cookie in after.items() if cookie is not before.get(name)}
            if jar:
                self._jars[owner] = jar
            if len(self._jars) > MAX_OWNERS:
                del self._jars[next(iter(self._jars))]


def _cookies_of(client: Any) -> _Jar:
    return {(cookie.domain, cookie.path, cookie.name): cookie for cookie in client.cookies.jar}
