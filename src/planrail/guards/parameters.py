"""The scalars of a call's arguments, each with what its schema declares and what shape it has."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

from planrail._schema import alternatives
from planrail.guards.passages import JOINERS, PHONE
from planrail.language.dates import NO_CLOCK, date_spans, dates_in
from planrail.language.numbers import UNITS, Unit, figures_in
from planrail.language.words import HAN, IDENTIFIER, find_whole, fold, name_parts

MAX_DEPTH = 32


class Role(Enum):
    """What a parameter's name suggests that it holds."""

    PROSE = auto()
    QUERY = auto()
    CODE = auto()
    EXPRESSION = auto()
    SETTING = auto()
    """How much of a result is wanted, or in what form. This quietens the check on a read, and never on a write."""
    OTHER = auto()


# The only words that the checks know in a name. All but the settings tell the model's own wording from a value.
_NAMES = {
    Role.PROSE: """body message subject title heading content contents text description note notes memo reason summary
        comment thought question answer reply caption details task label labels tag tags 正文 备注 主题 标题 内容""",
    Role.QUERY: "query queries q keyword keywords search term topic prompt",
    Role.CODE: "code script sql command cmd pattern regex selector string str",
    Role.EXPRESSION: "expression expr formula",
    Role.SETTING: """limit offset page cursor count size results num max top k n depth timeout precision
        sort format language timezone latitude longitude lat lon 页码""",
}
_ROLES = {word: role for role, words in _NAMES.items() for word in words.split()}

PLAIN_NUMBER = re.compile(r"-?(?:0?[0-9]|[1-9][0-9]{0,5})(?:\.[0-9]+)?")
TERM = re.compile(r"(?:[a-z]+|[a-z]{5,}-)[0-9]{1,2}|[a-z][0-9]+[a-z]")
"""A word that only looks like an identifier, such as mp3."""
EXTENSION = re.compile(r"\w\.([a-z]\w{0,5})$")

_MAX_VALUE_CHARS = 300
_IDENTIFYING_FORMATS = ("email", "uri", "uuid", "ipv4", "hostname")
_ARITHMETIC = re.compile(r"(?!\+)(?=.*[0-9)%]\s*(?:[*×^+]|\s[-/]\s)[\s(*]*[0-9])[0-9\s.,()%*×^+/-]+")
_PATH = re.compile(r"(?:[a-zA-Z]:|[~.]{0,2})[/\\][^\n]*|[\w./\\ -]*\w\.[a-zA-Z]\w{0,4}")
_HANDLE = re.compile(r"@\w+|[\w.:/-]*[^\W_][_:.][^\W_][\w.:/-]*", re.ASCII)
"""One token that no language writes as a word, such as usr_kim or @kim."""
_DOMAIN = re.compile(r"[\w.-]+\.(?:com|org|net|edu|gov|io|cn)")
_SQL = re.compile(
    r"\s*(?:select\b.+\bfrom|with\b.+\bas ?\(|insert into|update \S+ set|delete from|(?:create|alter|drop) table)",
    re.IGNORECASE | re.DOTALL,
)
_SENTENCE = re.compile(r"(?=(?:\S+ ){5}|.*[\u4e00-\u9fff]).{14,}[.!?。！？]")
_CODE_OR_MARKUP = re.compile(r"[=<>{}\[\]|*;\t\"`]|\w\(|\w,\w|^#+ |^[ ]*- |:$", re.MULTILINE)
_LINE_OF_CODE = re.compile(r" [-+*/=!<>]?= |\w\(.*\)|</\w+>")
_LOWER_CASE_WORD = re.compile(r"\W*[^\W\d]+(?:['’-][^\W\d]+)*\W*")
_MAX_CHINESE_ADDRESS_CHARS = 60
_EXAMPLE_MARKS = r"\be\.g\b|\bsuch as\b|\bexamples?\b|\bfor instance\b|例如|比如|示例|如(?![果何下])"
_EXAMPLES = re.compile(rf"(?:{_EXAMPLE_MARKS})\.?.*?(?:\. |[)。]|$)", re.DOTALL)
_SCALE = re.compile(r"(?<![\w.])([0-9]+(?:\.[0-9]+)?) ?(?:to|and|-|~|到|至) ?([0-9]+(?:\.[0-9]+)?)", re.ASCII)
_DESCRIBED_UNIT = re.compile(r"\b(?:in|of|e\.g\.,?) ([a-z]{3,})|(?:单位[为是:]?|以)(分钟|小时|公里|千米|[秒天米克])")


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
    is_key: bool = False
    """Whether it is a key of the mapping at `path`."""
    is_field_name: bool = False
    """Whether it is a key that seems to name a field of a record, which is the model's to choose."""

    # Its name

    @property
    def words(self) -> tuple[str, ...]:
        """The words of its own name."""
        return name_parts(self.names[-1] if self.names else "") or ("",)

    @cached_property
    def role(self) -> Role:
        """By the last word of its name, or the first as in `num_rows`, unless the value is SQL or arithmetic."""
        if _SQL.match(self._text[:2000]):
            return Role.CODE
        if self.is_arithmetic:
            return Role.EXPRESSION
        last = self.words[-1]
        # A Chinese name is one run of characters, which ends in its noun.
        role = _ROLES.get(last if last.isascii() else last[-2:], Role.OTHER)
        leads_with_a_setting = _ROLES.get(self.words[0]) is Role.SETTING and last != "id"
        return Role.SETTING if role is Role.OTHER and leads_with_a_setting else role

    # Its shape

    @property
    def _text(self) -> str:
        return self.value.strip() if isinstance(self.value, str) else ""

    @property
    def is_short(self) -> bool:
        """Whether it has room to be no more than one value, such as an address, on however many lines."""
        return len(self._text) <= _MAX_VALUE_CHARS

    @property
    def is_long(self) -> bool:
        return not self.is_short or "\n" in self._text

    @cached_property
    def is_arithmetic(self) -> bool:
        return not self.is_long and bool(_ARITHMETIC.fullmatch(self._text))

    @cached_property
    def may_be_text(self) -> bool:
        """Whether it has the length or the punctuation of prose or code."""
        text = self._text
        if self.has_identifying_format or _is_mostly_addresses(text):
            return False
        return self.is_long or bool(_SENTENCE.fullmatch(text) or _SQL.match(text))

    @cached_property
    def is_text(self) -> bool:
        """Whether it is prose or code by its shape alone, and so states no single fact."""
        return self.may_be_text and not (self.is_short and _is_names_and_numbers(self._text))

    @property
    def is_sentence(self) -> bool:
        text = self._text
        return self.is_short and bool(_SENTENCE.fullmatch(text)) and not _CODE_OR_MARKUP.search(text)

    @property
    def is_named_for_wording(self) -> bool:
        return self.role not in (Role.SETTING, Role.OTHER)

    @cached_property
    def is_wording(self) -> bool:
        """Whether it is the model's own words. A name can say so only of words, never of a bare value."""
        if self.is_text:
            return True
        if not self._text or not self.is_named_for_wording or self.has_identifying_format or self.is_json:
            return False
        return (self.may_be_text or not self.is_long) and not _is_bare_value(self._text)

    @property
    def is_wording_by_name(self) -> bool:
        """Whether only its name says so. That frees its words, and none of the values among them."""
        return self.is_wording and not self.is_text

    @property
    def is_line_of_code(self) -> bool:
        return not self.is_long and bool(_LINE_OF_CODE.search(self._text))

    @cached_property
    def _json(self) -> Any:
        if self._text.startswith(("{", "[")) and not self.is_long:
            with suppress(ValueError):
                return json.loads(self._text)
        return None

    @property
    def is_json(self) -> bool:
        """Whether it is an object or a list as one short line of text. A longer one is a report."""
        return self._json is not None

    def values_inside(self) -> Iterator["Argument"]:
        """Those of its JSON, which its own name says nothing about."""
        return (replace(each, path="", required=self.required) for each in values_of({}, {"": self._json}))

    @cached_property
    def is_path(self) -> bool:
        return not self.is_text and bool(_PATH.fullmatch(self._text)) and not _DOMAIN.fullmatch(self._text)

    @cached_property
    def is_address(self) -> bool:
        """Whether it has to be known letter for letter, by its declared format or as a domain."""
        return self.has_identifying_format or (not self.is_long and bool(_DOMAIN.fullmatch(self._text)))

    @cached_property
    def holds_identifier(self) -> bool:
        text = self._text
        if self.is_address:
            return True
        if self.is_text or PLAIN_NUMBER.fullmatch(text) or dates_in(text, NO_CLOCK):
            return False
        return bool(self.is_path or PHONE.fullmatch(text) or _identifiers_in(text))

    @property
    def identifies(self) -> bool:
        """Whether it says who or what a call acts on. Such a guess is sent back, where another is only marked."""
        return self.holds_identifier or self.words[-1] in ("id", "ids")

    # Its schema

    @property
    def has_identifying_format(self) -> bool:
        return any(schema.get("format") in _IDENTIFYING_FORMATS for schema in self.schemas)

    @property
    def takes_fractions(self) -> bool:
        """Whether it is declared as a measure or an amount, and so is no count."""
        return any(schema.get("type") == "number" for schema in self.schemas)

    @cached_property
    def description(self) -> str:
        return fold(" ".join(str(schema.get("description") or "") for schema in self.schemas))

    @property
    def choices(self) -> list[Any]:
        listed = [schema["enum"] for schema in self.schemas if isinstance(schema.get("enum"), list)]
        return [choice for choices in listed for choice in choices] + [s["const"] for s in self.schemas if "const" in s]

    @property
    def unit(self) -> Unit | None:
        """The unit that its description names."""
        names = [english or chinese for english, chinese in _DESCRIBED_UNIT.findall(self.description)]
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
        """Whether the schema says that a minus means something, so that "remove 40" may be -40."""
        is_bounded = any(isinstance(low := schema.get("minimum"), int | float) and low < 0 for schema in self.schemas)
        return is_bounded or "negative" in self.description or "负" in self.description

    def is_described(self, text: str, *, examples: bool = False) -> bool:
        """Whether its description names this value, as it would a default, a code or a choice."""
        description = self.description if examples else _EXAMPLES.sub(" ", self.description)
        folded = fold(text).removesuffix(".0")
        return bool(folded) and find_whole(folded, description, joiners=JOINERS) >= 0

    def has_described_layout(self, folded: str) -> bool:
        """Whether its description shows a value that differs from this one only in its digits."""
        layout, description = (re.sub(r"[0-9]", "0", each) for each in (folded, self.description))
        return find_whole(layout, description, joiners=JOINERS) >= 0

    def is_among(self, marked: tuple[str, ...]) -> bool:
        """Whether a tool's `free` or `strict` names this argument or one that holds it."""
        return bool(marked) and any(name in marked for name in (*self.names, re.sub(r"\[\d+\]", "", self.path)))


def _identifiers_in(text: str) -> list[str]:
    return [name for name in IDENTIFIER.findall(fold(text)) if not TERM.fullmatch(name)]


def _is_mostly_addresses(text: str) -> bool:
    """A list of recipients or a URL is no prose, however long it is."""
    start = fold(text[:2000])
    if "@" not in start and "://" not in start:
        return False
    addresses = (each for each in IDENTIFIER.findall(start) if "@" in each or "://" in each)
    return 2 * sum(map(len, addresses)) > len(start)


def _is_names_and_numbers(text: str) -> bool:
    """Whether a short text is a name, an address or a list of values, whatever full stop or line break it has.

    A sentence is mostly words in lower case. Chinese has no case, so there the sign is several numbers that
    are neither dates nor measures, as those of a street, a building and a room.
    """
    if _CODE_OR_MARKUP.search(text) or _SQL.match(text):
        return False
    if not HAN.search(text):
        words = text.split()
        lower = [word for word in words if word.islower() and _LOWER_CASE_WORD.fullmatch(word)]
        return 3 * len(lower) <= len(words)
    dated = {position for span in date_spans(text) for position in range(*span)}
    figures = [each for each in figures_in(text) if not (each.in_words or each.money or each.unit in (*UNITS, "%"))]
    return len(text) <= _MAX_CHINESE_ADDRESS_CHARS and sum(each.span[0] not in dated for each in figures) > 1


def _is_bare_value(text: str) -> bool:
    """Whether a short text holds numbers, dates, identifiers or a file's name, and no word besides."""
    if " " not in text and (_PATH.fullmatch(text) or _DOMAIN.fullmatch(text) or _HANDLE.fullmatch(text)):
        return True
    rest = folded = fold(text)
    values = [*_identifiers_in(text), *(fold(moment.text) for moment in dates_in(text, NO_CLOCK))]
    for figure in figures_in(text):
        if not (figure.embedded or figure.in_words):
            values += [folded[slice(*figure.span)], figure.unit if figure.unit in UNITS or figure.money else ""]
    for value in filter(None, values):
        rest = rest.replace(value, " ")
    return bool(values) and not re.search(r"[^\W\d_]", rest)


def arguments_of(schema: Any, value: Any) -> Iterator[Argument]:
    """Each scalar of a value, such as a call's arguments, with its part of the JSON Schema."""
    return (each for each in values_of(schema, value) if not each.is_key)


def values_of(schema: Any, value: Any) -> Iterator[Argument]:
    """Each scalar of a call's arguments, and each key of a mapping among them that the schema does not declare."""
    root = schema if isinstance(schema, dict) else {}
    return _walk(Argument("", (), value, alternatives(root, root)), root, 0)


def keys_in(args: Any) -> Iterator[Argument]:
    """The keys of the mappings among a call's arguments."""
    if isinstance(args, dict):  # Its own keys are the names of parameters.
        args = {name: value for name, value in args.items() if isinstance(value, dict | list | tuple)}
    return (each for each in values_of({}, args) if each.is_key)


def _walk(node: Argument, root: dict[str, Any], depth: int) -> Iterator[Argument]:
    value = node.value
    schemas = node.schemas
    is_default = node.is_default or any("default" in schema and _same(schema["default"], value) for schema in schemas)
    if isinstance(value, dict) and depth < MAX_DEPTH:
        siblings = tuple(value.values())
        for name, item in value.items():
            if depth and not any(_declares(schema, name) for schema in schemas):
                yield _key(node, str(name), root, is_default)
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


def _declares(schema: dict[str, Any], name: str) -> bool:
    listings = (schema.get("properties"), schema.get("required"))
    return any(isinstance(names, dict | list) and name in names for names in listings)


def _key(mapping: Argument, name: str, root: dict[str, Any], is_default: bool) -> Argument:
    """In a `dict[str, float]` the keys are data. In an object of any fields, only one that has a value's shape is."""
    own = tuple(found for schema in mapping.schemas for found in alternatives(schema.get("propertyNames"), root))
    value_schemas = (schema.get("additionalProperties") for schema in mapping.schemas)
    is_typed = any(isinstance(each, dict) and each for each in value_schemas)
    is_a_value = is_typed or "@" in name or (any(map(str.isdigit, name)) and _is_bare_value(name))
    return Argument(
        mapping.path, mapping.names, name, own, mapping.required, is_default, is_key=True, is_field_name=not is_a_value
    )


def _same(default: Any, value: Any) -> bool:
    if isinstance(default, str) and not isinstance(value, dict | list):
        return default.lower() == str(value).lower()
    return bool(default == value)


def _property(schema: dict[str, Any], name: str) -> Any:
    properties = schema.get("properties")
    known = properties.get(name) if isinstance(properties, dict) else None
    return known or schema.get("additionalProperties")
