import pytest

from benchmarks.prompt_cache import MODELS, TARGET, Cache, measure


@pytest.mark.parametrize("wire", MODELS)
async def test_eighty_turns_with_tools_are_read_from_the_cache(wire):
    cache = await measure(wire)
    assert cache.repeated >= cache.read >= TARGET * cache.sent


def test_the_stand_in_keeps_to_claudes_rules():
    def reads(first, second):
        cache = Cache(needs_marks=True)
        for texts in (first, second):
            cache.bill([*({"text": text} for text in texts[:-1]), {"text": texts[-1], "cache_control": "yes"}])
        return cache.read > 0

    long = "x" * 17_000
    assert reads([long], [long, *"a" * 19])
    assert not reads([long], [long, *"a" * 20]), "too far back"
    assert not reads(["short"], ["short", "a"]), "too small"
    assert not reads([long, "a"], [long, "b"]), "no mark stood there"
