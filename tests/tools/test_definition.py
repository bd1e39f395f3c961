import asyncio
import enum
import functools
import subprocess
import sys
from contextlib import nullcontext
from datetime import date, datetime
from typing import Annotated, Any, Literal, Required, TypedDict, Unpack

import jsonschema
import pytest
from pydantic import BaseModel, Field, create_model

from planrail import ToolError, tool
from planrail.errors import UsageError


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Book(BaseModel):
    title: str
    size: Size = Size.SMALL


class Node(BaseModel):
    children: list["Node"] = []


class Shop:
    def __init__(self, cost):
        self.cost = cost

    @tool(effect="read")
    def price(self, count: int) -> float:
        """Get a price."""
        return self.cost * count

    def plain(self, count: int):
        return self.cost * count

    @tool
    @staticmethod
    def double(count: int):
        return 2 * count

    @tool
    @classmethod
    def kind(cls, count: int):
        return cls.__name__ * count

    @classmethod
    @tool(effect="read")
    def wrapped_outside(cls, count: int):
        return cls.__name__ * count


def test_hints_become_a_short_schema():
    @tool
    def order(
        book: Book,
        title: Annotated[str, "Who it is for."],
        when: datetime,
        count: int = Field(1, gt=0, description="Copies."),
        speed: Literal["slow", "fast"] = "slow",
        note=None,
    ) -> list[float]: ...

    size = {"enum": ["small", "large"], "type": "string", "default": "small"}
    assert order.spec.parameters == {
        "type": "object",
        "required": ["book", "title", "when"],
        "properties": {
            "book": {
                "type": "object",
                "required": ["title"],
                "properties": {"title": {"type": "string"}, "size": size},
            },
            "title": {"type": "string", "description": "Who it is for."},
            "when": {"type": "string", "format": "date-time"},
            "count": {"type": "integer", "exclusiveMinimum": 0, "default": 1, "description": "Copies."},
            "speed": {"type": "string", "enum": ["slow", "fast"], "default": "slow"},
            "note": {},
        },
    }
    assert order.spec.returns == {"type": "array", "items": {"type": "number"}}


@pytest.mark.parametrize("hint", [Any, dict, dict[str, Any], None, Shop, "Missing"])
def test_a_return_hint_that_says_nothing_is_left_out(hint):
    def look(): ...

    look.__annotations__["return"] = hint
    assert tool(look).spec.returns is None


def test_recursive_models_of_one_name_keep_their_own_definitions():
    other_node = create_model("Node", label=(int, ...), next=("Node | None", None))

    @tool
    def walk(tree: Node, chain: other_node): ...

    jsonschema.validate({"tree": {"children": [{}]}, "chain": {"label": 1}}, walk.spec.parameters)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"tree": {}, "chain": {}}, walk.spec.parameters)


@pytest.mark.parametrize(
    "docstring",
    [
        "Get a price.\n\nArgs:\n  item (str): The\n    flower.\n\nReturns:\n  Yuan.\n\nRaises:\n  KeyError: no",
        "Get a price.\nArgs:\n    item: The flower.\nReturns:\n    Yuan.",
        "Get a price.\n\nParameters\n----------\nitem : str\n    The flower.\n\nReturns\n-------\nfloat\n    Yuan.",
        "Get a price.\n\n:param item: The flower.\n:type item: str\n:returns: Yuan.",
        "Get a price.\n\n参数：\n    item：The flower.\n\n返回：\n    Yuan.",
    ],
)
def test_each_docstring_style_gives_the_same_descriptions(docstring):
    def price(item: str): ...

    price.__doc__ = docstring
    spec = tool(price).spec
    assert spec.description == "Get a price.\n\nReturns: Yuan."
    assert spec.parameters["properties"]["item"]["description"] == "The flower."


def test_a_docstring_that_starts_with_a_section_is_read():
    @tool
    def price(item: str):
        """Args:
            item: The flower.
        """  # fmt: skip

    assert price.spec.parameters["properties"]["item"]["description"] == "The flower."


async def test_every_kind_of_callable_is_a_tool():
    class PriceList:
        """Get a price."""

        async def __call__(self, count: int):
            return count + 1

    def logged(fn):
        return functools.wraps(fn)(lambda *args, **kwargs: fn(*args, **kwargs))

    @logged
    async def decorated(count: int, /):
        return -count

    cases = [
        (Shop(3).price, "price", 6),
        (Shop(4).price, "price", 8),
        (Shop(5).plain, "plain", 10),
        (Shop.double, "double", 4),
        (Shop.kind, "kind", "ShopShop"),
        (Shop.wrapped_outside, "wrapped_outside", "ShopShop"),
        (PriceList(), "price_list", 3),
        (decorated, "decorated", -2),
    ]
    for source, name, result in cases:
        made = tool(source)
        assert (made.name, list(made.spec.parameters["properties"])) == (name, ["count"])
        assert await made.invoke({"count": 2}) == result
    assert Shop(3).price(2) == 6


async def test_a_partial_hides_what_it_fixes_and_keeps_the_marks():
    @tool(effect="write", strict=["to", "key"])
    def send(host: str, to: str, *, key: str):
        """Send it."""
        return [host, to, key]

    made = tool(functools.partial(send, "mail", key="secret"))
    assert "secret" not in str(made.spec)
    assert (made.name, made.effect, made.spec.description, made.spec.strict) == ("send", "write", "Send it.", ("to",))
    assert await made.invoke({"to": "a"}) == ["mail", "a", "secret"]


async def test_postponed_hints_may_name_local_classes_and_an_unimported_run():
    class Local(BaseModel):
        day: date

    @tool
    async def book(run: "Run", when: "Local") -> "Local":  # noqa: F821
        return [run, when.day.year]

    assert book.takes_run
    assert list(book.spec.parameters["properties"]) == ["when"]
    assert await book.invoke({"when": {"day": "2030-01-02"}}, run="the run") == ["the run", 2030]


def test_a_copy_changes_only_what_is_named():
    original = Shop(1).price
    copy = tool(original, name="cost", timeout=5, free="count")
    assert (copy.name, copy.effect, copy.timeout, copy.spec.free) == ("cost", "read", 5, ("count",))
    assert (original.name, original.timeout) == ("price", 60)


def takes_shop(shop: Shop): ...


def takes_missing(value: "Missing"): ...  # noqa: F821


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: tool(lambda: 1), "name="),
        (lambda: tool("read"), "not a function"),
        (lambda: tool(takes_shop, effect="delete"), "'read' or 'write'"),
        (lambda: tool(takes_shop, timeout=0), "above zero"),
        (lambda: tool(takes_shop, efect="read"), "no option 'efect'"),
        (lambda: tool(takes_shop).spec, "parameter 'shop' of the tool 'takes_shop'"),
        (lambda: tool(takes_missing).spec, "'Missing' is not defined"),
        (lambda: Shop.price.spec, "from an instance"),
        (lambda: tool(Shop(1).price, free=["cont"]).spec, "Its parameters are: count"),
    ],
)
def test_a_wrong_definition_says_what_to_do(make, words):
    with pytest.raises(UsageError, match=words):
        make()


def test_defining_tools_imports_nothing_slow():
    code = (
        "import sys; from planrail.toolbox import toolbox; toolbox();"
        "print({'griffe', 'jsonschema', 'httpx2', 'trafilatura', 'icalendar', 'ddgs'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


class Place(TypedDict):
    town: Annotated[str, "Where to look."]


class Filters(Place, total=False):
    since: "Required[date]"
    beds: int
    key: str


def test_unpacked_keywords_are_the_tools_parameters():
    def find_flats(limit: int = 5, **filters: "Unpack[Filters]"):
        return filters

    found = tool(functools.partial(find_flats, key="secret"))
    schema = found.spec.parameters
    assert list(schema["properties"]) == ["limit", "town", "since", "beds"] and schema["required"] == ["town", "since"]
    assert schema["properties"]["town"]["description"] == "Where to look." and "additionalProperties" not in schema
    given = asyncio.run(found.invoke(found.validate({"town": "Leeds", "since": "2030-01-31"})))
    assert given == {"key": "secret", "town": "Leeds", "since": "2030-01-31"}


class Parcel(BaseModel):
    kind: Literal["parcel"] = "parcel"
    kilos: int


class Letter(BaseModel):
    kind: Literal["letter"] = "letter"


class Shipment(BaseModel):
    items: list[Annotated[Parcel | Letter, Field(discriminator="kind")]]
    returned: Annotated[Parcel | Letter, Field(discriminator="kind")] | None = None


@pytest.mark.parametrize(
    ("item", "valid"), [({"kilos": 3}, False), ({"kind": "parcel"}, False), ({"kind": "parcel", "kilos": 3}, True)]
)
def test_a_schema_demands_a_unions_tag_as_validation_does(item, valid):
    @tool
    def post(shipment: Shipment): ...

    args = {"shipment": {"items": [item], "returned": item}}
    assert jsonschema.Draft202012Validator(post.spec.parameters).is_valid(args) is valid
    with nullcontext() if valid else pytest.raises(ToolError):
        post.validate(args)


@pytest.mark.parametrize(
    "wrong", [{"approve": "no"}, {"untrusted": "no"}, {"free": 3}, {"parameters": "x"}, {"name": 3}]
)
def test_an_option_of_the_wrong_type_is_named(wrong):
    with pytest.raises(UsageError, match=f"{next(iter(wrong))}="):
        tool(lambda: None, **{"name": "ping", **wrong})
