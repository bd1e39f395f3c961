"""What a program has CPython do for it, because Monty would do it differently. Each is pure, and quick on any input."""

import datetime
import re
import time
from collections.abc import Callable
from typing import Any

import pydantic_monty as monty

from planrail.sandbox.gaps import SAMPLES, advice_on, type_has
from planrail.sandbox.idioms import DATE_METHODS
from planrail.sandbox.patterns import Unsupported, template_parts, translate

_MAX_TEXT_CHARS = 20_000


def serve(name: str = "", *args: Any) -> monty.ExternalResult:
    """The result of one of the prelude's calls of `__service`."""
    try:
        if any(isinstance(each, str) and len(each) > _MAX_TEXT_CHARS for each in args):
            raise Unsupported(f"A pattern, a replacement or a date can have {_MAX_TEXT_CHARS:,} characters")
        return {"return_value": _SERVICES[name](*args)}
    except re.error as error:
        return {"exc_type": "re.PatternError", "message": str(error)}
    except (Unsupported, RecursionError) as error:
        return {"exception": NotImplementedError(f"The sandbox cannot run this. {error}.")}
    except Exception as error:  # The arguments are a program's, and so is the error.
        return {"exception": error}


def _date_method(owner: Any, name: str, *args: Any) -> Any:
    """`owner` is a date, or the name of a class of `datetime`, or "time module"."""
    if name not in DATE_METHODS:
        raise AttributeError(name)
    if isinstance(owner, str):
        owner = time if owner == "time module" else type(SAMPLES[owner])
    result = getattr(owner, name)(*args)
    return tuple(result) if isinstance(result, tuple) else result


def _scale(span: datetime.timedelta, sign: str, factor: float) -> datetime.timedelta:
    return span * factor if sign == "*" else span / factor


_SERVICES: dict[str, Callable[..., Any]] = {
    "advice": advice_on,
    "date": _date_method,
    "has": type_has,
    "pattern": translate,
    "scale": _scale,
    "template": template_parts,
    "timedelta": lambda args, kwargs: datetime.timedelta(*args, **kwargs),
}
