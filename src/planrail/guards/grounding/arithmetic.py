"""Numbers that follow from the evidence by one step of arithmetic.

Given enough numbers, any small number is the sum or difference of two. So a derivation counts only if the
operands could not just as well have produced many of the value's neighbours.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations, product
from math import fsum

from planrail.guards.evidence.amounts import Amounts, decimals_of
from planrail.language.units import UNITS, conversions

Step = tuple[float, str, float, float]
"""A result, the form of its derivation, and the two operands."""

_MAX_OPERANDS = 12


def _steps(pairs: Iterable[tuple[float, float]], amounts: Amounts, *, ratios: bool) -> Iterator[Step]:
    rates = set(amounts.percentages)
    counts = {abs(float(figure.value)) for figure in amounts.counted if figure.unit != "%"} if rates else set()
    only_rates = rates - counts
    for first, second in pairs:
        high, low = (first, second) if first >= second else (second, first)
        if not low:
            continue
        for amount, rate in ((high, low), (low, high)) if rates else ():
            if rate in rates:
                yield amount * rate / 100, "{} × {}%", amount, rate
                yield amount * (1 + rate / 100), "{} plus {}%", amount, rate
                yield amount * (1 - rate / 100), "{} less {}%", amount, rate
        if (high in only_rates) != (low in only_rates):
            continue  # 10% is not ten of anything.
        yield high + low, "{} + {}", high, low
        yield high - low, "{} - {}", high, low
        yield high * low, "{} × {}", high, low
        yield high / low, "{} / {}", high, low
        if high % low and 2 < 2 * low < high:
            yield high // low, "how often {1} fits into {0}", high, low
        if ratios:
            yield low / high, "{} / {}", low, high
            yield (high + low) / 2, "the mean of {} and {}", high, low


def _shares(pairs: Iterable[tuple[float, float]]) -> Iterator[Step]:
    for first, second in pairs:
        for part, whole in ((first, second), (second, first)):
            if whole:
                yield 100 * part / whole, "{} as a share of {}", part, whole
                yield 100 * abs(part - whole) / whole, "the change to {} from {}", part, whole


def _grain(value: float, tolerance: float) -> float:
    """How far apart the numbers are that look as round as this one."""
    if not value.is_integer():
        return max(2 * tolerance, 10.0 ** -decimals_of(value))
    return max(2 * tolerance, 5 if value % 10 == 0 else 1)


def _explain(value: float, tolerance: float, steps: Iterable[Step], chance: float) -> str | None:
    """The step that gives the value, unless the steps give more than `chance` of the numbers around it as well."""
    grain = _grain(value, tolerance)
    low, high = value / 2 - 5 * grain, value * 1.5 + 5 * grain
    nearby = [step for step in steps if low <= step[0] <= high]
    found = next((step for step in nearby if abs(step[0] - value) <= tolerance), None)
    if found is None:
        return None
    rivals = {cell for step in nearby if abs((cell := round(step[0] / grain)) * grain - step[0]) <= tolerance}
    if (len(rivals) - 1) * grain > chance * (high - max(low, 0)):
        return None
    return found[1].format(f"{found[2]:.12g}", f"{found[3]:.12g}")


def _operands(amounts: Amounts) -> tuple[list[float], list[list[float]], list[float]]:
    """The user's numbers, the small results, and the numbers of those, each with the latest first."""
    asked = list(dict.fromkeys(reversed(amounts.asked)))[:_MAX_OPERANDS]
    results = [numbers for numbers in reversed(amounts.results) if len(numbers) <= _MAX_OPERANDS]
    return asked, results, list(dict.fromkeys(number for numbers in results for number in numbers))[:_MAX_OPERANDS]


def derive_in_steps(amounts: Amounts, value: float, *, tolerance: float, chance: float) -> str | None:
    """How an answer's figure follows in two or three steps, as a bill does. Only a few operands are tried."""
    asked, _, found = _operands(amounts)
    asked, found, rates = asked[:5], found[:5], [*amounts.percentages][-2:]
    operands = list(dict.fromkeys([*asked, *found]))
    lines = [quantity * price for quantity, price in product(asked, found) if quantity not in rates]
    bills = [
        *lines,
        *map(fsum, combinations(lines, 2)),
        *(map(fsum, combinations(lines, 3)) if len(lines) < 10 else ()),
    ]
    first_steps = [step[0] for step in _steps(combinations(operands[:7], 2), amounts, ratios=False)]
    adjusted = [bill * (1 + sign * rate / 100) for bill in bills[:45] for rate in rates for sign in (1, -1)]
    extras = [number for number in operands if number not in rates]
    # A monthly payment over 30 years is paid 360 times.
    measures = [figure for figure in amounts.counted if figure.unit in UNITS][-4:]
    factors = [factor for figure in measures for factor, _ in conversions(abs(float(figure.value)), figure.unit)]
    pools: list[Iterable[Step]] = [
        ((bill, "a sum of products", 0, 0) for bill in bills),
        _steps(product(bills[:45], rates), amounts, ratios=False),
        _steps(product(first_steps, operands[:7]), amounts, ratios=False),
        ((amount * factor, "{} × {}", amount, factor) for amount, factor in product(operands[:7], factors)),
        ((bill + extra, "{} + {}", bill, extra) for bill in (*bills[:45], *adjusted) for extra in extras),
    ]
    tolerance = max(tolerance, value * 1e-9)
    return next(filter(None, (_explain(value, tolerance, steps, chance) for steps in pools)), None)


def derive(
    amounts: Amounts,
    value: float,
    *,
    related: Sequence[float] = (),
    spent: Collection[float] = (),
    tolerance: float = 0.0,
    chance: float = 0.15,
    ratios: bool = False,
    share: bool = False,
) -> str | None:
    """How `value` follows from the request, the latest results and the `related` numbers, if it does.

    Numbers in `spent` are not combined with the request's other numbers.
    `chance` is the largest share of neighbouring values that may follow too. With `share`, the value is a percentage.
    """
    tolerance = max(tolerance, value * 1e-9)
    asked, results, found = _operands(amounts)
    if not results and not all(number in spent for number in asked):
        asked = [number for number in asked if number not in spent]
    latest = results[0] if results else []
    percentages = [*amounts.percentages]
    related = list(dict.fromkeys(related))[-8:]
    pools: list[Iterable[tuple[float, float]]] = [
        product(related, asked),
        combinations(related, 2),
        product(asked, latest),
        product(related[-4:] if ratios or share else (), latest),
        combinations(asked, 2),
        combinations(dict.fromkeys([*related[-4:], *found[:8], *asked[:6], *percentages[-3:]]), 2),
    ]
    for pairs in pools:
        steps = _shares(pairs) if share else _steps(pairs, amounts, ratios=ratios)
        if how := _explain(value, tolerance, steps, chance):
            return how
    singles = [numbers[0] for numbers in results if len(numbers) == 1]
    for column in (singles, related, asked):
        for size in range(3, len(column) + 1):
            total = fsum(column[:size] if column is not related else column[-size:])
            if abs(total - value) <= tolerance and (size == len(column) or value > 50):
                return f"the sum of {size} figures"
            if ratios and size == len(column) and abs(total / size - value) <= tolerance:
                return f"the mean of {size} figures"
    return None
