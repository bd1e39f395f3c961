"""Arithmetic, the clock, and a question to the user."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Context, Inexact
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from planrail.language.zones import ZonedTools
from planrail.toolbox.timezones import choose_zone, weekday_name
from planrail.tools import tool
from planrail.tools.expressions import MAX_DIGITS, evaluate, plain

if TYPE_CHECKING:
    from planrail.runtime.run import Run


_NEGLIGIBLE = Fraction(1, 10**9)


@tool(effect="read", group="basics", timeout=20)
def calculate(expression: str) -> Any:
    """Calculate an arithmetic expression exactly. Use it for all arithmetic.

    Args:
        expression: Numbers, + - * / ^ ( ), round, sqrt, min, max, sum, avg. Example: (12.5 - 2) * 4
    """
    value = evaluate(expression)
    nearest = plain(value)
    if isinstance(nearest, float) and abs(Fraction(repr(nearest)) - value) > _NEGLIGIBLE:
        return _all_digits(value) or nearest
    return nearest


def _all_digits(value: Fraction) -> str | None:
    """A decimal that ends, as text, for an amount so large that a float would lose its cents."""
    try:
        return f"{Context(prec=MAX_DIGITS, traps=[Inexact]).divide(value.numerator, value.denominator):f}"
    except Inexact:
        return None


@tool(effect="read", group="basics", free=["question"])
async def ask_user(run: "Run", question: str) -> Any:
    """Ask the user a question and return the answer. Use it when a needed fact is missing and no tool can find it."""
    return await run.ask(question)


@dataclass(frozen=True)
class Clock(ZonedTools):
    @tool(effect="read", polled=True, group="basics", free=["timezone"])
    def get_current_time(self, timezone: str | None = None) -> str:
        """Get the current date, time and weekday. Use it before working out a day such as "tomorrow".

        Args:
            timezone: An IANA name such as Europe/Paris. Leave it out for the user's own zone.
        """
        now = datetime.now(choose_zone(timezone, self.zone))
        offset = f"UTC{now.isoformat()[-6:]}"
        name = getattr(now.tzinfo, "key", None)
        return f"{now:%Y-%m-%d %H:%M:%S} {weekday_name(now.weekday())}, " + (f"{name} ({offset})" if name else offset)


get_current_time = Clock().get_current_time
