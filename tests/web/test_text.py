import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import planrail.web
from planrail.results import Source
from planrail.web.markdown import markdown_tree

SCRIPTS = Path(planrail.web.__file__).parent / "static" / "js"


def nodes(tree):
    for node in tree:
        yield node
        if isinstance(node, dict):
            yield from nodes(node["children"])


def words(tree):
    return "".join(node for node in nodes(tree) if isinstance(node, str))


def traced(text):
    return [Source(match[0], "tool", span=match.span()) for match in re.finditer(r"\d+", text)]


@pytest.mark.parametrize(
    "text",
    ["🌹🌹 **600**", "总价600元", "| a |\n| - |\n| 600 |", "`600`", "1. It is 600", "[600](https://shop.test/7)"],
)
def test_a_figure_keeps_its_source_through_markdown(text):
    sources = traced(text)
    tree = markdown_tree(text, sources)

    [figure] = [node for node in nodes(tree) if isinstance(node, dict) and node["tag"] == "figure"]
    assert (figure["children"], sources[figure["source"]].value) == (["600"], "600")
    assert words(tree) == words(markdown_tree(text))
    assert all(node.get("href") in (None, "https://shop.test/7") for node in nodes(tree) if isinstance(node, dict))


@given(st.text("*_`[]()<>!#|-\n 12a\ue000\ue001\ue002", max_size=60))
def test_any_text_gives_a_tree_with_no_marker_left(text):
    tree = markdown_tree(text, traced(text))

    assert not re.search("[\ue000-\ue002]", words(tree))
    assert "img" not in [node["tag"] for node in nodes(tree) if isinstance(node, dict)]


def test_every_phrase_of_the_page_has_a_chinese_one_with_the_same_blanks():
    used = {
        phrase for path in SCRIPTS.glob("*.js") for phrase in re.findall(r'\bt\(\s*"([^"]+)"', path.read_text("utf-8"))
    }
    chinese = dict(
        re.findall(r'^  "?([^"\n]+)"?:\s+"(.+)",$', (SCRIPTS / "chinese.js").read_text("utf-8"), re.MULTILINE)
    )

    assert used == chinese.keys()
    assert all(set(re.findall(r"\{\w+\}", one)) == set(re.findall(r"\{\w+\}", other)) for one, other in chinese.items())
