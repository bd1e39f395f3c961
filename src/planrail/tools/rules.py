"""Calls a user's approval rule or check, which may take the `Run` after its own parameters."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from planrail.errors import UsageError


def require_rule(rule: Any, parameters: Sequence[str], what: str) -> None:
    """Refuse now what would fail in mid-run."""
    try:
        _arguments(rule, parameters, lambda: None)
    except TypeError:
        own = ", ".join(parameters)
        shown = getattr(rule, "__name__", repr(rule))
        raise UsageError(f"{what} cannot be called: {shown} must take ({own}) or ({own}, run).") from None


def call_rule(rule: Callable[..., Any], values: Sequence[Any], make_run: Callable[[], Any]) -> Any:
    args, kwargs = _arguments(rule, values, make_run)
    return rule(*args, **kwargs)


def _arguments(rule: Any, values: Sequence[Any], make_run: Callable[[], Any]) -> tuple[list[Any], dict[str, Any]]:
    """A further parameter gets the run if it is required or is named `run`, so `lambda args, limit=5:` keeps its 5."""
    try:
        signature = inspect.signature(rule)
    except ValueError:  # Some built-in functions do not say.
        return list(values), {}
    args = list(values)
    kwargs = {}
    given = signature.bind_partial(*values).arguments
    rest = [each for name, each in signature.parameters.items() if name not in given]
    if rest and rest[0].kind <= rest[0].POSITIONAL_OR_KEYWORD and rest[0].default is rest[0].empty:
        args.append(make_run())
    elif any(each.name == "run" for each in rest):
        kwargs["run"] = make_run()
    signature.bind(*args, **kwargs)
    return args, kwargs
