"""Checks what an application gives to an `Agent` or a run, so that a mistake is named at once."""

from collections.abc import Callable, Mapping
from inspect import signature
from os import PathLike
from typing import Any

from planrail.errors import UsageError
from planrail.journal import Journal
from planrail.messages import ChatModel, Planner
from planrail.models import Model
from planrail.planners import BuiltinPlanner, TaggedPlanner
from planrail.runtime.limits import Guards, Limits

_TYPES: dict[str, tuple[Any, str]] = {
    "instructions": (str | Callable, "text, or a function of the Run"),
    "routines": (str | PathLike, "the path of a .py file, or of a folder of them"),
    "skills": (
        str | PathLike | list | tuple,
        "the path of a folder of skills, or a list of such paths",
    ),
    "limits": (Limits, "Limits(...)"),
    "guards": (Guards, "Guards(...)"),
    "journal": (str | PathLike | Journal, "a file's path, ':memory:', a postgresql:// URL or a Journal"),
    "strategies": (Mapping, "a dict of async functions by name"),
    "strategy": (str, "a strategy's name. Name one of your own with Agent(strategies=...)"),
    "answers": (Mapping, "a dict of answers by their questions' ids"),
    "launch": (Mapping, "a dict"),
    "ask": (Callable, "a function from a Question to its answer"),
    "on_event": (Callable, "a function of an event"),
    **dict.fromkeys(("name", "description", "id", "session", "user", "timezone"), (str, "text")),
    **dict.fromkeys(("review_plan", "atomic", "force", "memory"), (bool, "True or False")),
}


def check_types(**arguments: Any) -> None:
    for name, value in arguments.items():
        kind, wanted = _TYPES[name]
        if value is not None and not isinstance(value, kind):
            raise UsageError(f"{name}= cannot be a {type(value).__name__}. Give {wanted}.")


def check_options(options: Mapping[str, Any], submit: Callable[..., Any], *others: str) -> None:
    """Python's own error would name `submit`, which the user did not call."""
    if not options:
        return
    known = [name for name, each in signature(submit).parameters.items() if each.kind is each.KEYWORD_ONLY]
    known += others
    if unknown := [name for name in options if name not in known]:
        raise UsageError(f"A run has no option '{unknown[0]}'. Use: {', '.join(known)}.")


def check_call(name: str, fn: Any, *parameters: str) -> None:
    try:
        signature(fn).bind(*parameters)
    except TypeError:
        raise UsageError(f"{name} must be a function that takes ({', '.join(parameters)}).") from None


def as_model(name: str, model: str | ChatModel | None) -> ChatModel | None:
    if model is not None and not isinstance(model, str) and not hasattr(model, "complete"):
        raise UsageError(
            f"{name}= cannot be a {type(model).__name__}. Give a name such as 'qwen:qwen-plus', or a Model."
        )
    return Model(model) if isinstance(model, str) else model


def as_planner(planner: str | Planner | None) -> Planner | None:
    if planner in ("tagged", "builtin"):
        return TaggedPlanner() if planner == "tagged" else BuiltinPlanner()
    if isinstance(planner, str) or not (
        planner is None or (hasattr(planner, "prepare") and hasattr(planner, "process"))
    ):
        raise UsageError(
            f"planner={planner!r} is unknown. Use 'tagged', 'builtin', or an object with prepare and process."
        )
    return planner
