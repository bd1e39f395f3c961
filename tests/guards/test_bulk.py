"""A long text gives the same answers once it has been indexed."""

import random

import pytest

from planrail.guards.bulk import Bulk
from planrail.guards.passages import JOINERS
from planrail.language.words import find_whole


@pytest.mark.parametrize("joiners", ["", ".", JOINERS])
def test_the_index_finds_what_a_scan_finds(joiners):
    draw = random.Random(7)
    words = [str(draw.randrange(100, 3000)) + draw.choice([" ", ",", ".", "-", "@", "元", ", a"]) for _ in range(2000)]
    text = "".join(words)
    bulk = Bulk(text)
    starts = [draw.randrange(len(text) - 20) for _ in range(1500)]
    needles = [text[start : start + draw.randrange(3, 12)] for start in starts]

    found = [bulk.find(needle, joiners) for needle in needles]

    assert found == [find_whole(needle, text, joiners=joiners) for needle in needles]
    assert -1 in found and max(found) > 5000
