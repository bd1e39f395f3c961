import pytest

from planrail import tool
from planrail.errors import UsageError
from planrail.messages import ToolSpec
from planrail.tools.lint import weaknesses
from planrail.tools.registry import Registry


def made(name, description="", **options):
    return tool(lambda: None, name=name, description=description, **options)


@pytest.fixture(scope="module")
def registry():
    filler = [made(f"get_metric_{n}", f"Get the value of metric {n}.") for n in range(300)]
    return Registry(
        [
            *filler,
            made("getUnitPrice", "Get what one stem costs."),
            made("cancel_order", "Cancel an order and refund its price."),
            made("tianqi", "查询城市的天气预报。"),
            made("kucun", "查询商品的库存数量。"),
            made("open_ticket", "Report a fault.", group="helpdesk"),
        ]
    )


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("What are the prices of roses?", "getUnitPrice"),
        ("cancelling my orders", "cancel_order"),
        ("明天北京天气怎么样", "tianqi"),
        ("帮我查询玫瑰的库存", "kucun"),
        ("helpdesk", "open_ticket"),
        ("get_metric_7", "get_metric_7"),
    ],
)
def test_search_puts_the_relevant_tool_first(registry, query, best):
    found = registry.search(query, 3)
    assert found[0].name == best
    assert len(found) <= 3


def test_search_gives_nothing_when_nothing_matches(registry):
    assert registry.search("what is the zebra", 5) == []


def test_an_unknown_tool_gets_close_matches_and_a_bounded_list(registry):
    message = registry.unknown("cancel_orders")
    assert "Did you mean cancel_order?" in message
    assert message.endswith("and 265 more.")


def test_a_clash_names_both_tools_but_a_repeat_is_no_clash():
    def find(): ...

    assert len(Registry([tool(find), tool(find)])) == 1
    with pytest.raises(UsageError, match=r"\.find and .*group 'crm'.*name="):
        Registry([tool(find), made("find", group="crm")])


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("", ["No description"]),
        ("Order data.", ["the input", "the output", "when to use"]),
        ("Weather stuff", ["No verb", "the input", "the output", "when to use"]),
        ("天气", ["No verb", "the input", "the output", "when to use"]),
        ("Gets the weather of a city.", ["when to use"]),
        ("This tool retrieves a city's weather. Use it when asked about rain.", []),
        ("查询 city 的天气，返回气温。当用户问到天气时使用。", []),
    ],
)
def test_lint_names_each_weakness(description, expected):
    found = weaknesses(ToolSpec("weather", description, {"properties": {"city": {"type": "string"}}}))
    assert len(found) == len(expected)
    assert all(words in sentence for words, sentence in zip(expected, found, strict=True))


def test_lint_points_out_a_name_that_endpoints_refuse():
    assert "name" in weaknesses(ToolSpec("查天气", "查询天气。用于出行。"))[0]
