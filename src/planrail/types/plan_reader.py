"""Reads a plan tolerantly, and says exactly what is wrong with one that cannot be read."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from planrail.types.codec import jsonable
from planrail.types.errors import PlanError
from planrail.types.loose_json import MAX_DEPTH, json_values
from planrail.types.plans import Plan, Step
from planrail.types.references import REFERENCE

MAX_PLAN_CHARS = 1_000_000
MAX_STEPS = 1000
MAX_VALUES = 200_000

SYNONYMS = {
    "step": "id",
    "arguments": "args",
    "parameters": "args",
    "params": "args",
    "depends_on": "after",
    "task": "description",
    "expression": "expr",
}
_TEXT_FIELDS = ("tool", "description", "expr", "ask", "strategy", "when", "expect")
_FIELDS = ("id", "args", "after", "for_each", *_TEXT_FIELDS)
_SHAPE = 'Write one JSON object: {"goal": "...", "steps": [{"id": "...", "tool": "...", "args": {...}}]}.'


def read_plan(source: object) -> Plan:
    data = _find_plan(source) if isinstance(source, str) else source
    _refuse_oversized(data)
    data = _unwrapped(jsonable(dict(data) if isinstance(data, Mapping) else data))
    if isinstance(data, list):
        data = {"steps": data}
    if not isinstance(data, dict) or not isinstance(data.get("steps"), list):
        raise PlanError(f'The plan has no list of "steps". {_SHAPE}')
    if len(data["steps"]) > MAX_STEPS:
        raise PlanError(f"The plan has more than {MAX_STEPS} steps. Use for_each, or split it.")
    inputs = data.get("inputs") or {}
    if not isinstance(inputs, dict):
        raise PlanError('"inputs" must map each name to its value.')
    steps = tuple(_read_step(step, index) for index, step in enumerate(data["steps"]))
    output = data.get("output")
    return Plan(steps, str(data.get("goal") or ""), None if output == "" else output, inputs)


def holds_plan(text: str) -> bool:
    """Whether a reply that might be an answer is meant as a plan, be it a broken one."""
    if re.search(r"""["']steps["']\s*:\s*\[\s*\{""", text) and re.search(r"""["'](tool|expr|goal)["']\s*:""", text):
        return True
    marks = ({"tool", "id"}, {"tool", "args"}, {"step", "description"}, {"id", "expr"}, {"id", "ask"})
    return any(
        isinstance(step, dict) and any(mark <= step.keys() for mark in marks)
        for value in json_values(text)
        for step in _steps_of(value) or ()
    )


def _unwrapped(data: Any) -> Any:
    return data["plan"] if isinstance(data, dict) and "steps" not in data and "plan" in data else data


def _steps_of(value: Any) -> list[Any] | None:
    value = _unwrapped(value)
    steps = value.get("steps") if isinstance(value, dict) else value
    return steps if isinstance(steps, list) else None


def _find_plan(text: str) -> Any:
    if len(text) > MAX_PLAN_CHARS:
        raise PlanError(f"The plan is longer than {MAX_PLAN_CHARS:,} characters. Split it.")
    values = [value for value in json_values(text) if _steps_of(value) is not None]
    # Prose may hold brackets of its own, and a model that corrects itself means its last plan.
    objects = [value for value in values if isinstance(value, dict)]
    bare_lists = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if plans := objects or bare_lists:
        return plans[-1]
    if values and text.strip("` \n").removeprefix("json").lstrip().startswith("["):
        return values[0]
    raise PlanError(f"No complete plan was found: it is missing, cut off, or over {MAX_DEPTH} levels deep. {_SHAPE}")


def _refuse_oversized(data: Any) -> None:
    level, seen = [data], 0
    for _ in range(MAX_DEPTH + 1):
        containers = [value for value in level if isinstance(value, Mapping | list | tuple)]
        seen += sum(map(len, containers))
        if seen > MAX_VALUES:
            raise PlanError(f"The plan holds more than {MAX_VALUES:,} values. Split it.")
        level = [item for value in containers for item in (value.values() if isinstance(value, Mapping) else value)]
        if not level:
            return
    raise PlanError(f"The plan is nested more than {MAX_DEPTH} levels deep. Flatten it.")


def _read_step(data: Any, index: int) -> Step:
    def fail(problem: str) -> PlanError:
        return PlanError(f"Step {index + 1} {problem}", step=index)

    if isinstance(data, str):
        data = {"description": data}
    if not isinstance(data, dict):
        raise fail(f"is not an object. {_SHAPE}")
    given = {name: value for name, value in data.items() if value is not None}
    fields = {SYNONYMS[name]: value for name, value in given.items() if name in SYNONYMS} | given
    for name in given.keys() - {*_FIELDS, *SYNONYMS}:
        # Notes of the writer's own are harmless, but a misspelt `when` would run a step that should not run.
        if close := get_close_matches(name, _FIELDS, n=1, cutoff=0.74):
            raise fail(f'has an unknown field "{name}". Did you mean "{close[0]}"?')

    step_id = str(fields.get("id", index + 1)).strip()
    if not re.fullmatch(r"[\w-]{1,64}", step_id):
        raise fail(f"has the id {step_id[:70]!r}. Use up to 64 letters, digits, '_' or '-'.")
    args = fields.get("args")
    if isinstance(args, str) and not REFERENCE.fullmatch(args):
        args = next(json_values(args), args)
    if args is not None and not isinstance(args, dict):
        raise fail('has "args" that are not an object of parameter names and values.')
    texts: dict[str, Any] = {}
    for name in _TEXT_FIELDS:
        if isinstance(fields.get(name), dict | list):
            raise fail(f'has a "{name}" that is not a string.')
        if text := str(fields.get(name, "")).strip():
            texts[name] = text
    if texts.get("tool", "").lower() in ("none", "null"):
        del texts["tool"]
    after = fields.get("after", [])
    earlier = tuple(str(name).strip("{} ") for name in (after if isinstance(after, list) else [after]))
    return Step(step_id, args=args, after=earlier, for_each=fields.get("for_each"), **texts)
