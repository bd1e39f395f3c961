"""The scalars of a call's arguments, each with what its tool's names and schema say about it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import Any

from planrail._json import as_text
from planrail._schema import alternatives
from planrail.guards.passages import JOINERS, PHONE
from planrail.language.dates import NO_CLOCK, dates_in
from planrail.language.numbers import UNITS, Unit
from planrail.language.words import IDENTIFIER, find_whole, fold, name_parts, word_set
from planrail.messages import Effect, ToolSpec

MAX_DEPTH = 32
COUNTS = word_set("count number num quantity qty n no")
MONEY = word_set("amount price cost total fee rate markup margin discount tax salary budget principal quantity qty")
PLAIN_NUMBER = re.compile(r"-?(?:0?[0-9]|[1-9][0-9]{0,5})(?:\.[0-9]+)?")
TERM = re.compile(r"(?:[a-z]+|[a-z]{5,}-)[0-9]{1,2}|[a-z][0-9]+[a-z]")
"""A word that only looks like an identifier, such as mp3."""
EXAMPLE = r"\be\.g\b|\bsuch as\b|\bexamples?\b|\bfor instance\b|例如|比如|示例|如(?![果何下])"
"""Marks a value that only shows a form."""
EXTENSION = re.compile(r"\w\.([a-z]\w{0,5})$")


class Verb(Enum):
    """What the verb in a tool's name says that it does."""

    LOOKS = word_set("check fetch find get list look lookup query read search show view")
    CREATES = word_set("create draw export generate make mkdir new rename save touch write")
    COMPOSES = word_set(
        "add append book comment compose draft email insert invite log note notify post publish record remind "
        "reply report say schedule send set speak submit tell tweet update"
    )
    CHANGES = word_set(
        "buy cancel charge delete edit modify move order pay place purchase refund remove reserve sell transfer"
    )


@lru_cache(maxsize=1024)
def verb_of(tool: str) -> Verb | None:
    return next((verb for word in name_parts(tool) for verb in Verb if word in verb.value), None)


def effect_of(spec: ToolSpec) -> Effect:
    """The tool's declared effect, or else a guess from the verb in its name."""
    return spec.effect or ("read" if verb_of(spec.name) in (None, Verb.LOOKS) else "write")


def composes(spec: ToolSpec) -> bool:
    """Whether the model may make up a title or a text for this tool, as opposed to naming one that exists."""
    verb = verb_of(spec.name)
    return verb in (Verb.CREATES, Verb.COMPOSES) or (verb is None and spec.effect == "write")


class Role(Enum):
    """What a parameter is for."""

    IDENTIFIER = auto()
    PERSON = auto()
    PLACE = auto()
    PATH = auto()
    EXPRESSION = auto()
    PROSE = auto()
    CONTENT = auto()
    """Prose where a tool composes something, and otherwise a text that must exist already."""
    QUERY = auto()
    CODE = auto()
    PAGING = auto()
    """Which part of a result is wanted. In a write, a `limit` is a quantity like any other."""
    SETTING = auto()
    """How a call is run, as opposed to what it is about."""
    JUDGEMENT = auto()
    OTHER = auto()


TEXTS = (Role.PROSE, Role.CONTENT, Role.QUERY, Role.CODE)

_BY_LAST_WORD = {
    Role.IDENTIFIER: """id ids uuid guid email emails mail phone phones mobile tel telephone iban account token password
        secret key pin sku isbn serial url urls uri link ip host hostname domain zip zipcode postcode passport card
        wallet 电话 邮箱 编号 账号 账户 卡号 单号 手机号""",
    Role.PERSON: """attendee attendees participant participants invitee invitees guest guests recipient recipients
        receiver to cc bcc assignee owner user username customer contact person people member members employee sender
        payee beneficiary with who 收件人 收款人""",
    Role.PLACE: "city location destination origin place address region country town where from loc area",
    Role.PATH: "path paths file files filename filepath folder directory dir cwd",
    Role.EXPRESSION: "expression expr formula equation calculation",
    Role.PROSE: """body message msg subject description note notes reason summary thought thoughts question comment
        comments explanation rationale reasoning answer reply response caption agenda html markdown report
        instructions instruction feedback memo remark remarks justification details task todo todos request input plan
        goal headline greeting 正文 备注 主题""",
    Role.CONTENT: "title heading content contents text 标题 内容",
    Role.QUERY: "query queries q keyword keywords search term terms prompt",
    Role.CODE: "code script sql command commands cmd argv pattern regex glob patch diff replacement selector xpath css",
    Role.PAGING: "limit offset skip tail head page cursor k n depth 页码",
    Role.SETTING: "timeout retries precision decimals places digits encoding seed indent",
    Role.JUDGEMENT: "confidence likelihood relevance priority severity urgency importance sentiment",
}
_ROLES = {word: role for role, words in _BY_LAST_WORD.items() for word in words.split()}
_NUMBERED = word_set("phone account card order serial tracking flight ticket invoice passport reference booking id")
_PAGING = re.compile(
    r"\b(?:(?:max|num|number of|top) (?:results|count|items|rows|chars|characters|lines|tokens|length)"
    r"|per page|(?:page|batch|chunk) (?:size|number|num|no|index|idx)|(?:start|from|end) (?:index|idx|row|line|char))\b"
)
_ARITHMETIC = re.compile(r"(?!\+)(?=.*[0-9)%]\s*(?:[*×^+]|\s[-/]\s)[\s(*]*[0-9])[0-9\s.,()%*×^+/-]+")
_PATH = re.compile(r"(?:[a-zA-Z]:|[~.]{0,2})[/\\][^\n]*|[\w./\\ -]*\w\.[a-zA-Z]\w{0,4}")
_CELLS = re.compile(r"(?:[^!]{1,40}!)?[A-Z]{1,2}[0-9]{1,5}(?::[A-Z]{1,2}[0-9]{0,5})?")
_DOMAIN = re.compile(r"[\w.-]+\.(?:com|org|net|edu|gov|io|cn)")
_SCALE = re.compile(r"(?<![\w.])([0-9]+(?:\.[0-9]+)?) ?(?:to|and|-|~|到|至) ?([0-9]+(?:\.[0-9]+)?)", re.ASCII)
_SQL = re.compile(
    r"\s*(?:select\b.+\bfrom|with\b.+\bas ?\(|insert into|update \S+ set|delete from|(?:create|alter|drop) table)",
    re.IGNORECASE | re.DOTALL,
)
_SENTENCE = re.compile(r"(?=(?:\S+ ){5}|.*[\u4e00-\u9fff]).{14,}[.!?。！？]")
_EXAMPLES = re.compile(rf"(?:{EXAMPLE})\.?.*?(?:\. |[)。]|$)", re.DOTALL)
_NAMED_UNIT = re.compile(r"\b(?:in|of|e\.g\.,?) ([a-z]{3,})|(?:单位[为是:]?|以)(分钟|小时|公里|千米|[秒天米克])")


@dataclass(frozen=True)
class Argument:
    """One string, number, boolean or null."""

    path: str
    names: tuple[str, ...]
    """The names on its path, outermost first."""
    value: Any
    schemas: tuple[dict[str, Any], ...]
    """Its own schema, the alternatives in that, and those of the lists that hold it."""
    required: bool = True
    is_default: bool = False
    siblings: tuple[Any, ...] = ()
    """The values of the list or the mapping that holds it."""

    @property
    def words(self) -> tuple[str, ...]:
        """The words of its own name."""
        return name_parts(self.names[-1] if self.names else "") or ("",)

    @cached_property
    def role(self) -> Role:
        """From its name, its value and its schema."""
        if any(schema.get("format") in ("email", "uri", "uuid", "ipv4", "hostname") for schema in self.schemas):
            return Role.IDENTIFIER
        role, text = _role_by_name(self.words), self.value if isinstance(self.value, str) else ""
        if self.words in (("start",), ("from",), ("index",)) and (text or str(self.value)).isdigit():
            return Role.PAGING if len(str(self.value)) < 4 else role  # A longer number is a year or a timestamp.
        if role in (Role.OTHER, Role.QUERY) and _SQL.match(text[:2000]):
            return Role.CODE
        if role is Role.OTHER and _SENTENCE.fullmatch(text[:2000]):
            return Role.PROSE
        if role in (Role.OTHER, Role.QUERY, Role.CONTENT) and len(text) < 300 and _ARITHMETIC.fullmatch(text):
            return Role.EXPRESSION
        if self.words[-1] in ("cell", "range") and _CELLS.fullmatch(text):
            return Role.SETTING
        if self.words == ("code",) and re.fullmatch(r"[A-Z0-9-]{4,}", as_text(self.value)):
            return Role.IDENTIFIER
        if role in (Role.OTHER, Role.PLACE) and len(text) < 300 and _PATH.fullmatch(text):
            return Role.IDENTIFIER if _DOMAIN.fullmatch(text) else Role.PATH
        return role

    @property
    def is_count(self) -> bool:
        return not COUNTS.isdisjoint(self.words) or self.words[-1].endswith("s")

    @property
    def is_quantity(self) -> bool:
        """Whether its name says that it is money, a count or a measure, as opposed to a setting or a mark."""
        return self.is_count or not MONEY.isdisjoint(self.words) or self.unit is not None

    @property
    def is_long(self) -> bool:
        """Whether it is a text, which states no single fact."""
        return isinstance(self.value, str) and (len(self.value) > 300 or "\n" in self.value.strip())

    @cached_property
    def identifies(self) -> bool:
        """Whether it says who or what a call acts on: a recipient, an account, an address or a file."""
        if self.role in (Role.IDENTIFIER, Role.PATH) or self.words[-1] == "address":
            return True
        if not isinstance(text := self.value, str) or self.role in TEXTS or self.is_long:
            return False
        names = (name for name in IDENTIFIER.findall(fold(text)) if not TERM.fullmatch(name))
        is_named = self.role is Role.PERSON or any(names) or bool(PHONE.fullmatch(text))
        return is_named and not PLAIN_NUMBER.fullmatch(text) and not dates_in(text, NO_CLOCK)

    @cached_property
    def description(self) -> str:
        return fold(" ".join(str(schema.get("description") or "") for schema in self.schemas))

    @property
    def choices(self) -> list[Any]:
        listed = [schema["enum"] for schema in self.schemas if isinstance(schema.get("enum"), list)]
        return [choice for choices in listed for choice in choices] + [s["const"] for s in self.schemas if "const" in s]

    @property
    def unit(self) -> Unit | None:
        described = [english or chinese for english, chinese in _NAMED_UNIT.findall(self.description)]
        described += ["cent"] if "cents" in self.description else []
        names = (word for word in (*reversed(self.words), *described) if not re.fullmatch("[a-z]", word))
        return next((UNITS[name] for name in names if name in UNITS), None)

    @property
    def scale(self) -> tuple[float, float] | None:
        """The ends of its range, in the schema or as "1 to 5" in its description."""
        for schema in self.schemas:
            low, high = (schema.get(key, schema.get(f"exclusive{key.title()}")) for key in ("minimum", "maximum"))
            if isinstance(low, int | float) and isinstance(high, int | float):
                return low, high
        described = _SCALE.search(self.description)
        return (float(described[1]), float(described[2])) if described else None

    @property
    def takes_negatives(self) -> bool:
        """Whether the tool says that a minus means something, so that "remove 40" may be -40."""
        is_bounded = any(isinstance(low := schema.get("minimum"), int | float) and low < 0 for schema in self.schemas)
        said = " ".join([*self.words, self.description])
        return is_bounded or bool(
            re.search(r"delta|change|adjust|offset|diff|signed|negative|l(?:at|on|ng)\b|itude|负", said)
        )

    def described_as(self, text: str, *, examples: bool = False) -> str | None:
        """The words after this value, if its description names it as it does a default, a code or a choice."""
        description, folded = self.description if examples else _EXAMPLES.sub(" ", self.description), fold(text)
        start = find_whole(folded := folded.removesuffix(".0"), description, joiners=JOINERS) if folded else -1
        return re.split(r"[0-9,;.，；。]", description[start + len(folded) :])[0] if start >= 0 else None

    def has_described_layout(self, folded: str) -> bool:
        """Whether its description shows a value that differs from this one only in its digits."""
        layout, description = (re.sub(r"[0-9]", "0", each) for each in (folded, self.description))
        return find_whole(layout, description, joiners=JOINERS) >= 0

    def is_among(self, marked: tuple[str, ...]) -> bool:
        """Whether a tool's `free` or `strict` names this argument or one that holds it."""
        return bool(marked) and any(name in marked for name in (*self.names, re.sub(r"\[\d+\]", "", self.path)))


@lru_cache(maxsize=4096)
def _role_by_name(words: tuple[str, ...]) -> Role:
    last, before = words[-1], words[-2] if len(words) > 1 else ""
    if _PAGING.search(" ".join(words)):
        return Role.PAGING
    if "timeout" in words or (last in ("line", "start", "end", "number") and "line" in words):
        return Role.SETTING
    if last in ("number", "no", "code", "address") and (before in _NUMBERED or _ROLES.get(before) is Role.IDENTIFIER):
        return Role.IDENTIFIER
    if last in ("name", "names") and _ROLES.get(before) in (Role.PERSON, Role.PLACE, Role.PATH):
        return _ROLES[before]
    if last == "code" and before not in ("", "source", "python"):
        return Role.OTHER
    if last in ("limit", "n", "k", "depth", "to", "from") and before not in ("", "top", "result", "max"):
        return Role.PLACE if before in ("where", "travel") else Role.OTHER
    if last in ("str", "string", "text", "phrase") and before in ("search", "query", "old", "new"):
        return Role.QUERY if before in ("search", "query") else Role.CODE
    # A Chinese name is one run of characters, which ends in its noun.
    endings = (last,) if last.isascii() else (last[-3:], last[-2:])
    return next((_ROLES[ending] for ending in endings if ending in _ROLES), Role.OTHER)


def arguments_of(schema: Any, value: Any) -> Iterator[Argument]:
    """Each scalar of a value, such as a call's arguments, with its part of the JSON Schema."""
    root = schema if isinstance(schema, dict) else {}
    yield from _walk(Argument("", (), value, alternatives(root, root)), root, 0)


def _walk(node: Argument, root: dict[str, Any], depth: int) -> Iterator[Argument]:
    value, schemas = node.value, node.schemas
    is_default = node.is_default or any("default" in schema and _same(schema["default"], value) for schema in schemas)
    if isinstance(value, dict) and depth < MAX_DEPTH:
        siblings = tuple(value.values())
        for name, item in value.items():
            own = tuple(found for schema in schemas for found in alternatives(_property(schema, name), root))
            # What the schema does not describe is not known to be optional.
            required = not own or any(isinstance(s.get("required"), list) and name in s["required"] for s in schemas)
            path = f"{node.path}.{name}" if node.path else str(name)
            field = Argument(path, (*node.names, str(name)), item, own, required, is_default, siblings)
            yield from _walk(field, root, depth + 1)
    elif isinstance(value, list | tuple) and depth < MAX_DEPTH:
        own = (*(found for schema in schemas for found in alternatives(schema.get("items"), root)), *schemas)
        siblings = tuple(value)
        for index, item in enumerate(value):
            element = Argument(f"{node.path}[{index}]", node.names, item, own, node.required, is_default, siblings)
            yield from _walk(element, root, depth + 1)
    else:
        leaf = "…" if isinstance(value, dict | list | tuple) else value
        yield Argument(node.path, node.names, leaf, schemas, node.required, is_default, node.siblings)


def _same(default: Any, value: Any) -> bool:
    if isinstance(default, str) and not isinstance(value, dict | list):
        return default.lower() == str(value).lower()
    return bool(default == value)


def _property(schema: dict[str, Any], name: str) -> Any:
    properties = schema.get("properties")
    known = properties.get(name) if isinstance(properties, dict) else None
    return known or schema.get("additionalProperties")
