"""Tells credentials from settings, and takes them out of errors before these are stored, logged or shown."""

import json
import os
import re
import traceback
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from planrail._text import clip
from planrail.errors import PlanrailError

HIDDEN = "[hidden]"
MAX_ERROR_CHARS = 2000

_MIN_CHARS = 4
_CREDENTIAL = (
    r"(?:api|access|secret|private|subscription|licen[sc]e)[_-]?key|token|secret|pass(?:word|wd|phrase)|credentials?"
    r"|authorization|cookie|signature|(?<![a-z])(?:auth|pat|pass|sig|pwd)"
)
# Only the end of a name counts: MAX_TOKENS and GIT_AUTHOR_NAME are settings.
CREDENTIAL_NAME = re.compile(rf"(?:{_CREDENTIAL})(?:[_-]?\d+)?$", re.I)
_KEY_NAME = re.compile(r"key(?:[_-]?\d+)?$", re.I)
"""A weaker sign, since JIRA_PROJECT_KEY and SORT_KEY are settings too."""
ORDINARY = re.compile(r"[A-Za-z]{1,15}(?:[ _-][A-Za-z]{1,15})?|[\d.]{1,11}|(?:[~.]*/|[A-Za-z]:\\)[\w./\\ -]*\.\w+")
"""A word or two, a number or a file's path, any of which a result may hold by chance."""
_RANDOM = re.compile(r"(?=.*[A-Za-z]\d|.*\d[A-Za-z])[\w+/=:-]{12,}(?:\.[\w-]{8,})*", re.ASCII)
_VENDOR_KEY = re.compile(r"\b(?:sk-|[sr]k_live_|gh[opsu]_|github_pat_|glpat-|xox[abp]-|AIza|AKIA|eyJ)[\w.-]{16,}")
AUTH_SCHEME = re.compile(r"^(?:Bearer|Basic|Token) +", re.I)

URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_URL_USER = re.compile(r"(?<=://)(?:[^\s/@:]{0,200}:(?!\d+/)\S{0,200}|[^\s/]{1,400})@")
_URL_PATH = re.compile(r"(://[^\s/?#]*|\burl[:=] ?'?(?=/))([^\s?#'\"]*)", re.I)
_URL_QUERY = re.compile(r"""[?&#][^\s=&'"]{1,80}=\S*?(?=['")>\],.]{0,4}(?:\s|$))""")
_PLAIN_SEGMENT = re.compile(r"(?:[a-z]{1,15}(?:[A-Z][a-z]{2,15}|[_.-][a-z]{1,15})?|v?\d{1,6}(?:\.\d+)?)?[)>\],.:]*")
_QUOTED_CREDENTIALS = (
    re.compile(r"""(header (?:value|part)[: (]*b?)(?:'[^']*'|"[^"]*")""", re.I),
    re.compile(r"\b((?:Bearer|Basic) +)(?![a-z]{1,15}\b(?![\w.~+/=-]*[\w=]))[\w.~+/=-]{8,}"),
    re.compile(rf"""((?:{_CREDENTIAL})(?:['"] ?: ?|=)b?)(?:'[^']*'|"[^"]*"|[^\s&;,'"]+)""", re.I),
    re.compile(rf"""((?:{_CREDENTIAL}): +)(?=[^\s,;]{0, 200}\d)[^\s,;'"]{{8,}}""", re.I),
    re.compile(r"""([?&]key=)[^\s&'"]+""", re.I),
)


def error_message(error: BaseException, source: object = None) -> str:
    """An exception as it may be stored or shown to a model. `source` is the function that raised it."""
    if isinstance(error, PlanrailError):
        return redact(str(error), error, source)
    # The first cut leaves room to spare, so that a key which spans the second is still found whole.
    text = clip(redact(str(error)[: 5 * MAX_ERROR_CHARS], error, source), MAX_ERROR_CHARS)
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def error_trace(error: BaseException) -> str:
    """An exception's traceback as it may be logged."""
    return redact("".join(clip(part, 5 * MAX_ERROR_CHARS) for part in traceback.format_exception(error)), error)


def redact(text: str, error: BaseException, source: object = None) -> str:
    """A text about this error, without the keys that the failing code held or that the text quotes."""
    known = {AUTH_SCHEME.sub("", value.strip()) for value in (*_fixed_values(source), *_credentials_near(error))}
    text = _URL_USER.sub("…@", any_of(known).sub(HIDDEN, text))
    for pattern in _QUOTED_CREDENTIALS:
        text = pattern.sub(rf"\1{HIDDEN}", text)
    text = _VENDOR_KEY.sub(HIDDEN, text)
    if all(isinstance(each, PlanrailError) for each in _chain(error)):
        return text  # Written for its reader, who may need a link in it.
    # HTTP clients quote the URL that failed, and a key may be anywhere in it.
    return _URL_PATH.sub(_plain_path, _URL_QUERY.sub(lambda found: found[0][0] + "…", text))


def is_credential(name: str, value: str) -> bool:
    """Whether a named value is a secret that no ordinary text would hold by chance."""
    if _VENDOR_KEY.fullmatch(value):
        return True
    if CREDENTIAL_NAME.search(name):
        return len(value) >= 6 and not ORDINARY.fullmatch(value)
    return bool((not name or _KEY_NAME.search(name)) and _RANDOM.fullmatch(value))


def _fixed_values(value: object, depth: int = 0) -> Iterator[str]:
    """The texts that a `partial` fixed, those in a dict of headers or a pair for `auth` included."""
    if hasattr(type(value), "get_secret_value"):
        value = value.get_secret_value()  # type: ignore[attr-defined]
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        yield value
        yield from URL_PASSWORD.findall(value)
    elif isinstance(value, partial):
        for item in (value.func, *value.args, *value.keywords.values()):
            yield from _fixed_values(item, depth)
    elif isinstance(value, Mapping | list | tuple) and depth < 3 and len(value) <= 20:  # More than that is data.
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _fixed_values(item, depth + 1)


def _credentials_near(error: BaseException) -> Iterator[str]:
    """Credentials in the environment and in the variables of the code that failed, such as `self.api_key`."""
    scopes: dict[int, Mapping[Any, Any]] = {0: os.environ}
    for cause in _chain(error):
        for frame, _ in traceback.walk_tb(cause.__traceback__):
            variables = frame.f_locals
            for scope in (variables, frame.f_globals, getattr(variables.get("self"), "__dict__", {})):
                scopes[id(scope)] = scope
    for scope in scopes.values():
        for name, value in list(scope.items()):
            # A variable called `key` usually holds the id that a lookup did not find.
            if type(value) is str and name not in ("key", "PWD") and is_credential(str(name), value.strip()):
                yield value


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _plain_path(url: re.Match[str]) -> str:
    return url[1] + "/".join(part if _PLAIN_SEGMENT.fullmatch(part) else "…" for part in url[2].split("/"))


def any_of(values: set[str]) -> re.Pattern[str]:
    """Matches the values, also as a URL or JSON spells them. A short one is not matched inside a word or a number."""
    forms = {
        form
        for value in values
        if len(value) >= _MIN_CHARS and value.lower() not in ("true", "false", "none", "null")
        for form in (value, *_spellings(value.encode(errors="replace").decode()))
    }
    alternatives = (
        re.escape(form) if len(form) >= 8 else rf"(?<![A-Za-z0-9]){re.escape(form)}(?![A-Za-z0-9])"
        for form in sorted(forms, key=len, reverse=True)
    )
    return re.compile("|".join(alternatives) or "(?!)")


def _spellings(value: str) -> list[str]:
    lines = [line for line in value.splitlines() if len(line) >= 16]  # A private key reaches a log a line at a time.
    return [quote(value), quote_plus(value), unquote(value), json.dumps(value)[1:-1], repr(value)[1:-1], *lines]
