"""A run as a file that can be run again."""

from collections.abc import Iterable
from dataclasses import replace

from planrail._json import as_text
from planrail._text import printable
from planrail.errors import UsageError
from planrail.events import Event
from planrail.export.deriving import derive_plan, own_calls
from planrail.export.reading import FORMAT_VERSION
from planrail.export.templates import Templates
from planrail.export.yaml_dialect import write_yaml
from planrail.journal.view import RunView
from planrail.plans import referenced


def export_plan(events: Iterable[Event]) -> str:
    """A run's plan, or else its calls, as a YAML file. Values from the user's words become named inputs.

    Raises `UsageError` for a run with no plan and no call.
    """
    view = RunView.fold(events)
    replies = [view.answers.get(name) for name, question in view.asked.items() if question.kind == "value"]
    request = "\n".join([view.started.task, *(reply for reply in replies if isinstance(reply, str))])
    calls = own_calls(view)
    parameters = {as_text(value): name for call in reversed(calls) for name, value in call.args.items()}
    templates = Templates(request, parameters)
    plan = derive_plan(view, calls, templates)
    if not plan.steps:
        raise UsageError(f"Run {view.id} has no plan and no call that succeeded, so there is nothing to export.")
    if view.status != "completed":
        templates.cautions.append(f"The run did not complete: its status was '{view.status}'.")
    goal = plan.goal if view.started.plan and plan.goal else templates.prose(view.started.task, results=False)
    inputs = {**plan.inputs, **templates.inputs}
    body = write_yaml({"version": FORMAT_VERSION, **replace(plan, goal=goal, inputs=inputs).to_dict()})
    header = [f"Exported from run {view.id}.", "Run it with: planrail run --plan THIS_FILE --set NAME=VALUE"]
    header += [f"Check: {caution}" for caution in dict.fromkeys(templates.cautions)]
    return _comment("\n".join(header)) + body + ("" if plan.output is not None else _suggested_output(view, templates))


def _suggested_output(view: RunView, templates: Templates) -> str:
    """The answer as a template. It stays a comment, because a "yes, in stock" would outlive the stock."""
    answer = view.result.output if view.result else None
    template = templates.prose(answer) if isinstance(answer, str) and len(answer) < 2000 else ""
    if not set(referenced(template)) - set(templates.inputs):
        return ""
    advice = "The model words the answer. To run with no model, check that this holds for any input and uncomment it:"
    return _comment(f"{advice}\n{write_yaml({'output': template})}")


def _comment(text: str) -> str:
    return "".join(f"# {line}".rstrip() + "\n" for line in printable(text).splitlines())
