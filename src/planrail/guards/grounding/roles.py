"""What a parameter is for, judged by its name and schema."""

import re
from enum import Enum, auto
from functools import lru_cache

from planrail.language.words import word_set


class Role(Enum):
    IDENTIFIER = auto()
    PERSON = auto()
    PLACE = auto()
    EXPRESSION = auto()
    PROSE = auto()
    CONTENT = auto()
    """Prose where a tool composes something, and otherwise a text that must exist already."""
    QUERY = auto()
    TUNING = auto()
    """How a call is run or paged, as opposed to what it is about."""
    OTHER = auto()


_BY_LAST_WORD = {
    Role.IDENTIFIER: """id ids uuid guid email emails mail phone phones mobile tel telephone iban account token password
        secret key pin sku isbn serial url uri link ip host hostname zip zipcode postcode passport card
        电话 邮箱 编号""",
    Role.PERSON: """attendee attendees participant participants invitee invitees guest guests recipient recipients
        receiver to cc bcc assignee owner user username customer contact person people member members employee sender
        payee with who""",
    Role.PLACE: "city location destination origin place address region country town where from loc area",
    Role.EXPRESSION: "expression expr formula equation calculation",
    Role.PROSE: """body message msg subject description note notes reason summary thought thoughts question comment
        comments explanation rationale reasoning answer reply response caption agenda code script sql html markdown
        instructions instruction feedback memo remark remarks justification details task todo todos request input plan
        goal headline pattern regex greeting 正文 备注 主题""",
    Role.CONTENT: "title content contents text 标题 内容",
    Role.QUERY: "query queries q keyword keywords search term terms prompt command cmd",
    Role.TUNING: """limit offset skip tail head page cursor timeout precision decimals places digits retries k n depth
        页码""",
}
_ROLES = {word: role for role, words in _BY_LAST_WORD.items() for word in words.split()}
_NUMBERED = word_set("phone account card order serial tracking flight ticket invoice passport reference booking id")
_PAGING = re.compile(
    r"\b(?:(?:max|num|number of|top) (?:results|count|items|rows|chars|characters|lines|tokens|length)"
    r"|per page|(?:page|batch|chunk) (?:size|number|num|no|index|idx)|(?:start|from|end) (?:index|idx|row|line|char))\b"
)
_ARITHMETIC = re.compile(r"[0-9\s.,()%*×^+/-]+")
_OPERATOR = re.compile(r"[0-9)%]\s*(?:[*×^+]|\s[-/]\s)[\s(*]*[0-9]")


def role_of(words: tuple[str, ...], value: object, formats: list[object]) -> Role:
    """From the words of a parameter's name, its value and the `format` in its schema."""
    if any(each in ("email", "uri", "uuid", "ipv4", "hostname") for each in formats):
        return Role.IDENTIFIER
    role = _role_by_name(words)
    if role in (Role.OTHER, Role.QUERY, Role.CONTENT) and _is_arithmetic(value):
        return Role.EXPRESSION
    return role


def _is_arithmetic(value: object) -> bool:
    if not isinstance(value, str) or len(value) > 300 or value[:1] == "+":
        return False
    return bool(_ARITHMETIC.fullmatch(value) and _OPERATOR.search(value))


@lru_cache(maxsize=4096)
def _role_by_name(words: tuple[str, ...]) -> Role:
    last, before = words[-1], words[-2] if len(words) > 1 else ""
    if _PAGING.search(" ".join(words)):
        return Role.TUNING
    if last in ("number", "no", "code", "address") and (before in _NUMBERED or _ROLES.get(before) is Role.IDENTIFIER):
        return Role.IDENTIFIER
    if last in ("name", "names") and _ROLES.get(before) in (Role.PERSON, Role.PLACE):
        return _ROLES[before]
    if last == "code" and before not in ("", "source", "python"):
        return Role.OTHER
    if last in ("limit", "n", "k", "depth", "to", "from") and before not in ("", "top", "result", "max"):
        return Role.PLACE if before in ("where", "travel") else Role.OTHER
    if before in ("search", "query") and last in ("string", "text", "phrase"):
        return Role.QUERY
    return _ROLES.get(last, Role.OTHER)
