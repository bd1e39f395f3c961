"""Exact arithmetic on fractions, bounded in size so that no input can make it slow."""

import decimal
import math
import re
from decimal import Decimal
from fractions import Fraction
from typing import Any

from planrail._json import Large, as_text
from planrail._text import clip

MAX_DIGITS = 3000
SIGNIFICANT_DIGITS = 40
"""The precision of what cannot be exact: roots, and fractions too long to keep."""

_MAX_BITS = int(MAX_DIGITS * math.log2(10))
_NUMERIC_TEXT = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_TOO_LARGE = f"a number would have more than {MAX_DIGITS:,} digits"


def _context(digits: int) -> decimal.Context:
    traps: list[Any] = [decimal.Overflow, decimal.InvalidOperation, decimal.DivisionByZero]
    return decimal.Context(prec=digits, Emax=MAX_DIGITS, Emin=-MAX_DIGITS, traps=traps)


def is_numeric(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) <= MAX_DIGITS and _NUMERIC_TEXT.fullmatch(value.strip()) is not None
    return isinstance(value, int | float | Fraction | Decimal) and not isinstance(value, bool)


def number(value: Any) -> Fraction:
    """A value as a fraction. A float counts as its decimal text, so 0.1 is one tenth."""
    if not is_numeric(value):
        raise ValueError(f"{clip(as_text(plain(value)), 60)!r} is not a number")
    if isinstance(value, int | Fraction):
        return bounded(Fraction(value))
    try:
        written = Decimal(str(value).strip())
    except decimal.InvalidOperation:
        raise ValueError(_TOO_LARGE) from None
    if not written.is_finite() or abs(written.adjusted()) > MAX_DIGITS:
        raise ValueError(_TOO_LARGE)
    return bounded(Fraction(written))


def bounded(value: Fraction) -> Fraction:
    if value.numerator.bit_length() - value.denominator.bit_length() > _MAX_BITS:
        raise ValueError(_TOO_LARGE)
    if value.denominator.bit_length() > _MAX_BITS:
        return Fraction(_context(SIGNIFICANT_DIGITS).divide(value.numerator, value.denominator))
    return value


def power(base: Fraction, exponent: Fraction) -> Fraction:
    bits = max(base.numerator.bit_length(), base.denominator.bit_length()) - 1
    if base == 0:
        if exponent < 0:
            raise ZeroDivisionError
        return Fraction(0 if exponent else 1)
    if exponent.denominator == 1 and bits * abs(exponent) <= _MAX_BITS:
        return bounded(base**exponent.numerator)
    if base < 0 and exponent.denominator % 2 == 0:
        raise ValueError("an even root of a negative number is not a real number")
    # The spare digits let 8^(1/3) round to exactly 2.
    wide = _context(2 * SIGNIFICANT_DIGITS)
    try:
        size = wide.power(
            wide.divide(abs(base.numerator), base.denominator), wide.divide(exponent.numerator, exponent.denominator)
        )
        rounded = Fraction(_context(SIGNIFICANT_DIGITS).plus(size))
    except decimal.DecimalException:
        raise ValueError(_TOO_LARGE) from None
    return bounded(-rounded if base < 0 and exponent.numerator % 2 else rounded)


def round_half_up(value: Fraction, places: Fraction = Fraction(0)) -> Fraction:
    """Round as on a bill, 2.5 to 3, where Python would give 2."""
    if places.denominator != 1 or abs(places) > MAX_DIGITS:
        raise ValueError("round takes a whole number of places")
    scale = Fraction(10) ** places.numerator
    size = math.floor(abs(value) * scale + Fraction(1, 2)) / scale
    return -size if value < 0 else size


def plain(value: Any) -> Any:
    """Fractions, at any depth, as ints or floats."""
    if isinstance(value, Fraction):
        return round(value) if value.denominator == 1 or abs(value) > 1e300 else float(value)
    if isinstance(value, Large):  # A tool's result holds none.
        return value
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    return value
