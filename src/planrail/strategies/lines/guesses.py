"""Arguments of a write that are real values in the wrong place. Each becomes a question."""

from dataclasses import replace

from planrail._json import as_text
from planrail.language.words import fold
from planrail.plans import REFERENCE, Plan, Step, reference_to
from planrail.strategies.lines.givens import Givens
from planrail.strategies.lines.signatures import Parameter, Signature, may_give
from planrail.strategies.lines.wording import question_for


def ask_instead(plan: Plan, step: Step, tool: Signature, parameter: Parameter, chinese: bool) -> Plan:
    """The plan with one argument of one step taken from the user."""
    question = Step(f"{step.id}_{parameter.name}", ask=question_for(tool, parameter, chinese))
    steps = list(plan.steps)
    position = [each.id for each in steps].index(step.id)
    args = {**(steps[position].args or {}), parameter.key: reference_to(question.id)}
    steps[position : position + 1] = [question, replace(steps[position], args=args)]
    return replace(plan, steps=tuple(steps))


def question_guesses(plan: Plan, givens: Givens) -> Plan:
    tools = {tool.spec.name: tool for tool in givens.tools}
    for step in plan.steps:
        if (tool := tools.get(step.tool or "")) and tool.writes:
            for parameter in (parameter for parameter in tool.parameters if parameter.required):
                if _is_reused(step, tool, parameter, givens) or _is_foreign(plan, step, parameter, tools):
                    plan = ask_instead(plan, step, tool, parameter, givens.chinese)
    return plan


def _is_reused(step: Step, tool: Signature, parameter: Parameter, givens: Givens) -> bool:
    """Whether something that was said once fills this argument and an earlier one too."""
    args = step.args or {}
    value = fold(as_text(args[parameter.key]))
    if parameter.kind not in ("name", "number", "code") or REFERENCE.search(value):
        return False
    earlier = [p for p in tool.parameters[: tool.parameters.index(parameter)] if p.kind in ("name", "number", "code")]
    return any(fold(as_text(args[p.key])) == value for p in earlier) and fold(" ".join(givens.texts)).count(value) == 1


def _is_foreign(plan: Plan, step: Step, parameter: Parameter, tools: dict[str, Signature]) -> bool:
    """Whether an address or a time comes from a lookup that says nothing of giving one."""
    value = (step.args or {})[parameter.key]
    match = REFERENCE.fullmatch(value) if isinstance(value, str) else None
    source = match and next((tools.get(each.tool or "") for each in plan.steps if each.id == match[1]), None)
    if not match or not source or parameter.kind in ("name", "prose"):
        return False
    about = match[2] or f"{source.name} {source.summary}"
    return not may_give(parameter.kind, about) or (source.holds == "clock" and parameter.kind == "moment")
