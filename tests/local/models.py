"""Fixtures for the real models. Each skips, with the reason, where its model cannot be had."""

import pytest

from planrail import Model
from planrail.errors import PlanrailError
from planrail.models.local import find_weights

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL = "HuggingFaceTB/SmolLM3-3B"


def weights_or_skip(name):
    pytest.importorskip("xllamacpp")
    try:
        return find_weights(name)
    except PlanrailError as error:
        pytest.skip(f"{name} is unavailable: {error}")


@pytest.fixture
def tiny_model():
    weights_or_skip(TINY)
    return Model(f"local:{TINY}", max_tokens=40)


@pytest.fixture
def planning_model():
    weights_or_skip(SMALL)
    return Model(f"local:{SMALL}")
