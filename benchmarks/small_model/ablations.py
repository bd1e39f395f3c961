"""Each mechanism of the line planner, and the patches that switch it off."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest.mock import patch

from planrail.strategies.lines import LineNotation
from planrail.strategies.lines.aliases import Callee
from planrail.strategies.lines.glossary import words_in
from planrail.strategies.lines.relevance import topics_of

_LINES = "planrail.strategies.lines"
_request = LineNotation.request

SWITCHES = {
    "replanning": {"planrail.strategies.plan_loop._worth_replanning": lambda execution: False},
    "mending": {f"{_LINES}.notation.mend": lambda plan, givens: plan},
    "doubts": {f"{_LINES}.notation.doubts_about": lambda plan, givens: []},
    "dates": {f"{_LINES}.values.Values._moments": lambda *args: ["STRING"]},
    "conversions": {f"{_LINES}.givens.Givens.conversions": []},
    "orders": {
        f"{_LINES}.intent.most_writes": lambda givens: 7,
        f"{_LINES}.writes.must_write": lambda givens: False,
        f"{_LINES}.writes.likely_writes": lambda givens: [],
        f"{_LINES}.writes.amount_is_implied": lambda givens: True,
        f"{_LINES}.lookups.target": lambda givens: None,
    },
    "lookups": {
        f"{_LINES}.lookups.named_lookups": lambda givens: [],
        f"{_LINES}.lookups.record_lookups": lambda givens: [],
        f"{_LINES}.lookups.address_lookups": lambda givens, write: [],
        f"{_LINES}.values.outranked": lambda text, tools: [],
    },
    "glossary": {f"{_LINES}.glossary._dictionary": dict},
    "aliases": {
        f"{_LINES}.{module}.callees": lambda tools: {tool.name: Callee(tool) for tool in tools}
        for module in ("values", "reader")
    },
    "grammar": {f"{_LINES}.LineNotation.request": lambda self, brief: replace(_request(self, brief), grammar=None)},
}


@contextmanager
def without(mechanism: str) -> Iterator[None]:
    with ExitStack() as stack:
        for target, stand_in in SWITCHES[mechanism].items():
            stack.enter_context(patch(target, stand_in))
        for cached in (words_in, topics_of):
            cached.cache_clear()
            stack.callback(cached.cache_clear)
        yield
