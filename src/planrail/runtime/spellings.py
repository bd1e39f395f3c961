"""A number that is given for a text parameter has no one spelling, so 100.10 there repeats a write of 100.1."""

from copy import deepcopy
from typing import Any

from planrail._decimals import WITH_POINT
from planrail._json import digest, map_strings, scalars_in, strings_in
from planrail.journal.ledger import Ledger, canonical


def spelt_as_before(ledger: Ledger, tool: str, given: dict[str, Any], valid: dict[str, Any]) -> dict[str, Any]:
    """The `valid` arguments, or those of an earlier write that differs only in the zeros that end such numbers.

    The guards then see a repeat. A text that was `given` as one is left alone, since version 1.10 is not 1.1.
    """
    numbers = set(strings_in(valid)) - set(strings_in(given))
    if not numbers or all(isinstance(each, str) for each in scalars_in(given)):
        return valid
    bare = set(map(_without_zeros, numbers))

    def with_bare_numbers(args: dict[str, Any]) -> Any:
        return map_strings(args, lambda text: _without_zeros(text) if _without_zeros(text) in bare else text)

    for series in (each for each in ledger.series if each.tool == tool):
        for write in series.having("without zeros", lambda write: _digest(write.args), _digest(valid)):
            if write.may_stand and with_bare_numbers(write.args) == with_bare_numbers(valid):
                return deepcopy(write.args)
    return valid


def _without_zeros(text: str) -> str:
    return text.rstrip("0").removesuffix(".") if WITH_POINT.fullmatch(text) else text


def _digest(args: dict[str, Any]) -> str:
    return digest(canonical(map_strings(args, _without_zeros)))
