"""The plan that would repeat a run: its own, or else one step for each of its calls."""

from dataclasses import replace

from planrail._json import dumps, map_strings
from planrail.export.templates import Templates
from planrail.journal.view import CallView, PlanView, RunView
from planrail.plans import ITEM, Plan, Step, referenced

_HOUSEKEEPING = ("ask_user", "read_result", "find_tools", "update_todos")


def own_calls(view: RunView) -> list[CallView]:
    """The calls that gave a result, without those that another call made or that only served the model."""
    return [
        call
        for call in view.calls.values()
        if call.state == "done"
        and call.tool not in _HOUSEKEEPING
        and not any(call.key[:index] in view.calls for index, mark in enumerate(call.key) if mark == "/")
    ]


def derive_plan(view: RunView, calls: list[CallView], templates: Templates) -> Plan:
    """`templates` collects the inputs and the cautions that are found on the way."""
    planned = _governing_plan(view, calls)
    return _from_plan(planned, view, calls, templates) if planned else _from_calls(calls, templates)


def _governing_plan(view: RunView, calls: list[CallView]) -> PlanView | None:
    """The plan that did all the run's work, if there is one."""
    plans = [plan for plan in view.plans.values() if plan.versions]
    for plan in plans:
        if "@" in view.started.strategy and not view.subtasks:  # A read after the plan only mended the answer.
            calls = [call for call in calls if call.effect != "read" or call.seq < plan.versions[0].seq]
        scopes = tuple(f"{step.scope}/" for step in plan.steps.values() if step.scope)
        nests_others = all(other is plan or other.id.startswith((*scopes, f"{plan.id}/")) for other in plans)
        holds_calls = all(call.key.startswith((*scopes, f"{plan.id}/")) for call in calls)
        if nests_others and holds_calls:
            return plan
    return None


def _from_plan(planned: PlanView, view: RunView, calls: list[CallView], templates: Templates) -> Plan:
    plan = Plan.parse(planned.plan)
    if view.started.plan and len(planned.versions) == 1:
        return plan
    # A replan may leave out what had finished; run afresh, those steps are needed again.
    current = {step.id for step in plan.steps}
    finished = [step.step for name, step in planned.steps.items() if name not in current and step.state == "done"]
    earlier = Plan.parse(finished).steps
    written = [*earlier, *plan.steps]
    names = {step.id for step in written}
    templates.taken |= names | set(plan.inputs)
    if any(step.for_each is not None for step in written):
        templates.taken.add(ITEM)
    steps = []
    for step in written:
        scope = planned.steps[step.id].scope if step.id in planned.steps else ""
        made = [call for call in calls if scope and call.key.startswith(f"{scope}/")]
        call = made[0] if len(made) == 1 and made[0].tool == step.tool and step.for_each is None else None
        steps.append(_bind(replace(step, after=tuple(name for name in step.after if name in names)), call, templates))
        if call:
            templates.results[call.key] = (step.id, call.value)
    steps = [replace(step, description=templates.prose(step.description, results=False)) for step in steps]
    output = map_strings(plan.output, lambda text: templates.prose(text, results=False))
    return Plan(tuple(steps), plan.goal, output, plan.inputs)


def _bind(step: Step, call: CallView | None, templates: Templates) -> Step:
    """A planned step with inputs for the user's values, and with the arguments that worked."""
    step = replace(
        step,
        expr=step.expr and templates.expression(step.expr),
        when=step.when and templates.expression(step.when),
        expect=step.expect and templates.expression(step.expect),
    )
    if isinstance(step.for_each, list):
        step = replace(step, for_each=templates.arguments({"items": step.for_each}, (), written=True)["items"])
    if step.args is None:
        args = templates.arguments(call.args, call.sources) if call else {}
        return replace(step, args=args) if call and args.keys() == call.args.keys() else step
    args = step.args
    if call:  # The model or the user may have corrected a value that the plan gave.
        args = {name: args[name] if referenced(args.get(name)) else value for name, value in call.args.items()}
    return replace(step, args=args | templates.arguments(args, call.sources if call else (), written=True))


def _from_calls(calls: list[CallView], templates: Templates) -> Plan:
    steps: list[Step] = []
    since_change: list[str] = []
    last_change: list[str] = []
    for call in calls:
        if call.reused in templates.results:
            templates.results[call.key] = templates.results[call.reused]
            continue
        step = _step_for(call, templates, [step.id for step in steps])
        # Reads may overlap, but nothing moves across a call that may change the world.
        before = last_change if call.effect == "read" else [*last_change, *since_change]
        after = dict.fromkeys(name for name in [*step.after, *before] if name not in step.uses)
        steps.append(replace(step, after=tuple(after)))
        templates.results[call.key] = (step.id, call.value)
        if call.effect == "read":
            since_change.append(step.id)
        else:
            last_change, since_change = [step.id], []
        if call.effect == "write" and len(steps) > 1:
            templates.cautions.append(f"{step.id} always runs. If it should depend on a result, add a 'when'.")
    return Plan(tuple(steps))


def _step_for(call: CallView, templates: Templates, earlier: list[str]) -> Step:
    name = templates.new_name(call.tool)
    args = templates.arguments(call.args, call.sources)
    if not (open_names := [parameter for parameter in call.args if parameter not in args]):
        return Step(name, tool=call.tool, args=args)
    templates.cautions.append(f"The model works out the arguments of {name}. Give it 'args' to run without.")
    description = f"Work out {', '.join(open_names)} from the request and the earlier results."
    given = f" The other arguments: {dumps(args)}" if args else ""
    return Step(name, tool=call.tool, description=description + given, after=tuple(earlier))
