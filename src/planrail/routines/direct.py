"""Routines as a command or a server offers them to people: listed with their uses, and run with no model."""

from collections.abc import Mapping
from typing import Any

from planrail.errors import ToolError, UsageError
from planrail.journal.routine_uses import Uses
from planrail.plans import Plan, Step
from planrail.routines.definition import Definition
from planrail.tools.arguments import coerce_arguments

_STEP = "routine"
_GIVEN = "given_"
"""Keeps a parameter apart from the step's id, and from a plan's own `item`."""


def listed(routine: Definition, uses: Uses) -> dict[str, Any]:
    return {"name": routine.name, "summary": routine.summary, "parameters": routine.spec.parameters} | vars(uses)


def as_plan(routine: Definition, given: Mapping[str, Any], advice: str) -> tuple[str, Plan]:
    """Its sentence, and a plan of one step. The values are the plan's inputs, so none is read as a reference.

    `advice` ends the error for values that do not fit.
    """
    try:
        args = coerce_arguments(routine.name, routine.spec.parameters, dict(given), closed=True)
        routine.arguments(args)
    except (ToolError, ValueError) as error:
        raise UsageError(f"{str(error).rstrip('.')}. {advice}") from None
    return routine.sentence(args), _plan_of_one_call(routine.name, args)


def only_calls_a_routine(plan: Mapping[str, Any]) -> bool:
    """Whether `as_plan` made this stored plan, which then says nothing that the routine's sentence does not."""
    [step, *_] = plan.get("steps") or [{}]
    args = {name.removeprefix(_GIVEN): value for name, value in plan.get("inputs", {}).items()}
    return step.get("id") == _STEP and plan == _plan_of_one_call(step.get("tool", ""), args).to_dict()


def _plan_of_one_call(name: str, args: Mapping[str, Any]) -> Plan:
    inputs = {_GIVEN + parameter: value for parameter, value in args.items()}
    references = {parameter: f"{{{{{each}}}}}" for parameter, each in zip(args, inputs, strict=True)}
    return Plan((Step(_STEP, tool=name, args=references),), output=f"{{{{{_STEP}}}}}", inputs=inputs)
