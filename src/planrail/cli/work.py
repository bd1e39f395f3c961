"""What a command is told to do: a task, a saved plan or a routine."""

from difflib import get_close_matches
from typing import TYPE_CHECKING

from planrail.cli.inputs import task_and_plan
from planrail.errors import ToolError, UsageError
from planrail.plans import Plan, Step

if TYPE_CHECKING:
    from planrail.agent import Agent


def read_work(
    agent: "Agent", words: list[str], plan: str | None, routine: str | None, settings: list[str]
) -> tuple[str, Plan | None]:
    """The task and its plan, from a command's TASK, `--plan`, `--routine` and `--set`."""
    if routine is None:
        return task_and_plan(words, plan, settings)
    if plan or words:
        raise UsageError("--routine is the whole task. Leave out TASK and --plan, and give its values with --set.")
    return _routine_as_plan(agent, routine, settings)


def _routine_as_plan(agent: "Agent", name: str, settings: list[str]) -> tuple[str, Plan]:
    """Its sentence, and a plan of one step. The values are the plan's inputs, so none is read as a reference."""
    from planrail.tools.arguments import coerce_arguments

    if agent.routines is None:
        raise UsageError("No routines are named. Add --routines with their file or folder.")
    if name not in agent._equipment.library:
        close = get_close_matches(name, [each.name for each in agent._equipment.library], n=3)
        advice = f"Did you mean {' or '.join(close)}?" if close else "`planrail routines` lists them."
        raise UsageError(f"There is no routine {name!r} in {agent.routines}. {advice}")
    routine = agent._equipment.library[name]
    given = {}
    for setting in settings:
        parameter, equals, value = setting.partition("=")
        if not equals:
            raise UsageError(f"--set takes NAME=VALUE, not {setting!r}. The routine is {routine.signature}.")
        given[parameter.strip()] = value
    try:
        args = coerce_arguments(name, routine.spec.parameters, given, closed=True)
        routine.arguments(args)
    except (ToolError, ValueError) as error:
        raise UsageError(f"{str(error).rstrip('.')}. Give each value with --set NAME=VALUE.") from None
    inputs = {f"value{number}": value for number, value in enumerate(args.values(), 1)}
    references = {parameter: f"{{{{{each}}}}}" for parameter, each in zip(args, inputs, strict=True)}
    step = Step("routine", tool=name, args=references)
    return routine.sentence(args), Plan((step,), output="{{routine}}", inputs=inputs)
